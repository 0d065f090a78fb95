package multiraft

import (
	"bytes"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

// What the ordinary groups of a loop send to one connection in a round goes as one
// outFrame, a kindMessages. So it costs one wake-up and one write here, and one task
// for the peer's loop. A peer of release 0.1 gets a kindRaft for each message.

// fullFrame is the size at which a frame is sent without waiting for the end of the round.
const fullFrame = 1 << 20

// outFrame is a kindMessages under construction. It is the loop's own.
type outFrame struct {
	pipe    *transport.Pipe
	encoded []byte
	// conn is nil on a control connection. attached are the bundles to go before the frame, and attachedSize theirs.
	conn         *dataPipe
	attached     bundle.Table
	attachedSize int
}

func takesFrames(pipe *transport.Pipe) bool {
	return feature.Set(pipe.Peer().Features).Has(feature.Bundles)
}

// fitsInFrame reports whether appendMessage has room for all that m says.
func fitsInFrame(m *pb.Message) bool { return len(m.Entries) == 0 || m.GetType() == pb.MsgApp }

// frameFor returns the round's frame for a connection.
func (l *loop) frameFor(pipe *transport.Pipe) *outFrame {
	at := slices.IndexFunc(l.frames, func(f *outFrame) bool { return f.pipe == pipe || f.pipe == nil })
	if at < 0 {
		at = len(l.frames)
		l.frames = append(l.frames, new(outFrame))
	}
	l.frames[at].pipe = pipe
	return l.frames[at]
}

// backlog returns what a connection has yet to take, with this round's frame.
func (l *loop) backlog(pipe *transport.Pipe) int {
	f := l.frameFor(pipe)
	return pipe.Queued() + len(f.encoded) + f.attachedSize
}

// sendFrames ends the round's sending.
func (l *loop) sendFrames() {
	for _, f := range l.frames {
		f.send()
		f.pipe = nil
		f.conn = nil
	}
}

func (f *outFrame) send() {
	switch {
	case len(f.encoded) == 0:
		return
	case len(f.attached) > 0:
		f.conn.sendAttached(f.attached, f.encoded)
	default:
		f.pipe.Send(kindMessages, f.encoded)
	}
	clear(f.attached)
	f.attached = f.attached[:0]
	f.attachedSize = 0
	f.encoded = f.encoded[:0]
	if cap(f.encoded) > 2*fullFrame {
		f.encoded = nil
	}
}

func appendMessage(dst []byte, group uint64, m *pb.Message) []byte {
	dst = varint.Append(dst, group, uint64(m.GetType()), m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit())
	dst = varint.Append(dst, varint.Bool(m.GetReject()), m.GetRejectHint())
	dst = varint.AppendBytes(dst, m.Context)
	dst = varint.Append(dst, uint64(len(m.Entries)))
	for _, entry := range m.Entries {
		dst = varint.Append(dst, entry.GetTerm(), uint64(entry.GetType()))
		dst = varint.AppendBytes(dst, entry.Data)
	}
	return dst
}

// inbound is a peer's message for one group. It holds the values that its fields
// point to, which would otherwise take an allocation each.
type inbound struct {
	pb.Message
	group   uint64
	bundles bundle.Table // of its entries

	kind                                               pb.MessageType
	from, to, term, logTerm, index, commit, rejectHint uint64
	reject                                             bool
}

type inboundEntry struct {
	pb.Entry
	index, term uint64
	kind        pb.EntryType
}

// readMessage reverses appendMessage, and keeps nothing of its input.
func readMessage(in *varint.Reader, from, to uint64) *inbound {
	m := &inbound{from: from, to: to}
	m.group = in.Uint()
	m.kind = pb.MessageType(in.Uint())
	m.term = in.Uint()
	m.logTerm = in.Uint()
	m.index = in.Uint()
	m.commit = in.Uint()
	m.reject = in.Bool()
	m.rejectHint = in.Uint()
	if context := in.Bytes(); len(context) > 0 {
		m.Context = bytes.Clone(context)
	}
	m.Type = &m.kind
	m.From = &m.from
	m.To = &m.to
	m.Term = &m.term
	m.LogTerm = &m.logTerm
	m.Index = &m.index
	m.Commit = &m.commit
	m.Reject = &m.reject
	m.RejectHint = &m.rejectHint

	const leastEntry = 3
	count := in.Count(leastEntry)
	if count == 0 {
		return m
	}
	m.Entries = make([]*pb.Entry, count)
	for i := range m.Entries {
		entry := &inboundEntry{index: m.index + 1 + uint64(i)}
		entry.term = in.Uint()
		entry.kind = pb.EntryType(in.Uint())
		entry.Data = bytes.Clone(in.Bytes())
		entry.Index = &entry.index
		entry.Term = &entry.term
		entry.Type = &entry.kind
		m.Entries[i] = &entry.Entry
	}
	return m
}
