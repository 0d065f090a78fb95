package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

var (
	errBadChunk    = errors.New("the messages of a joint transfer cannot be decoded")
	errKeepsFormat = errors.New("the data directory cannot take shared payloads yet")
)

// JointReceiver stores the chunks of one joint transfer (joint.go).
type JointReceiver struct {
	ledger *Ledger
	sinks  []sink

	// These are the chunk's that is being stored. uses counts the names of each payload.
	names []name
	uses  []int
	named []*sink
}

// sink is a stretch that is being received. Its From follows the last message that was named.
type sink struct {
	Stretch
	// ended says that it has not held at some point, after which there would be a gap.
	ended bool
	// isNamed says that the chunk has messages for it. next is then the first number
	// that its lane lacks, and stored those from there on.
	isNamed bool
	next    uint64
	stored  []qindex.Item
}

type name struct {
	sink     *sink
	seq, tag uint64
	payload  bundle.Ref
}

// ReceiveJointly starts to take stretches, which are in the same order as the sender's.
func (l *Ledger) ReceiveJointly(stretches []Stretch) *JointReceiver {
	j := &JointReceiver{ledger: l, sinks: make([]sink, len(stretches))}
	for i, s := range stretches {
		j.sinks[i].Stretch = s
	}
	return j
}

// Receive stores the next chunk. After an error it must get no more.
func (j *JointReceiver) Receive(chunk []byte) error {
	l := j.ledger
	size, ok := j.decode(chunk)
	if !ok {
		return errBadChunk
	}
	if !l.AllowsNewFormat() {
		return errKeepsFormat
	}
	l.store.Throttle(l.closing)
	t := l.Begin()
	for _, s := range j.named {
		size += LogSize(nil, s.replica.log.Progress.Membership)
	}
	err := t.Reserve(size)
	if err == nil {
		err = j.store(t)
	}
	_, failure := t.Commit()
	return errors.Join(err, failure)
}

// decode checks a chunk, and bounds the log space that its messages take.
func (j *JointReceiver) decode(chunk []byte) (size int, ok bool) {
	in := varint.NewReader(chunk)
	names := varint.NewReader(in.Bytes())
	b, err := bundle.Decode(in.Rest())
	if in.Failed() || err != nil {
		return 0, false
	}
	for _, s := range j.named {
		s.isNamed = false
		s.stored = nil
	}
	j.named = j.named[:0]
	j.names = j.names[:0]
	j.uses = make([]int, b.Len())
	for len(names.Rest()) > 0 {
		slot := names.Uint()
		seq := names.Uint()
		tag := names.Uint()
		place := names.Uint()
		if names.Failed() || slot >= uint64(len(j.sinks)) || place >= uint64(b.Len()) {
			return 0, false
		}
		s := &j.sinks[slot]
		payload := bundle.Ref{Bundle: b, Index: int(place)}
		if seq < s.From || seq >= min(s.To, maxSeq) || payload.Shared() == nil {
			return 0, false
		}
		s.From = seq + 1
		if !s.isNamed {
			s.isNamed = true
			j.named = append(j.named, s)
		}
		j.names = append(j.names, name{sink: s, seq: seq, tag: tag, payload: payload})
		size += msgstore.AliasSize(1)
		if j.uses[place] == 0 {
			size += msgstore.RecordSize(len(payload.Payload())+envelope.MaxGrowth, 0) + msgstore.RecordSize(len(payload.Origin()), 0)
		}
		j.uses[place]++
	}
	return size, true
}

// store writes the messages that are still lacked, and only then lets anyone read them.
func (j *JointReceiver) store(t *Tx) error {
	for _, s := range j.named {
		s.begin(t)
	}
	for _, n := range j.names {
		s := n.sink
		if s.ended || n.seq < s.next {
			continue
		}
		r := s.replica
		ref := msgstore.Ref{Owner: uint64(r.lane.owner), Seq: n.seq, Tag: n.tag}
		item := qindex.Item{Seq: n.seq}
		if j.uses[n.payload.Index] > 1 {
			r.sharedBelow = max(r.sharedBelow, n.seq+1)
			item.Entry = t.appendAlias(records.KindCaughtUp, ref, n.payload)
		} else {
			sequence := n.payload.Sequence()
			item.Entry = t.appendBody(records.KindCaughtUp, ref, &sequence, n.payload.Payload())
		}
		s.stored = append(s.stored, item)
	}
	if _, err := t.writer.Flush(); err != nil {
		return err
	}
	for _, s := range j.named {
		if err := s.index(t); err != nil {
			t.ledger.fail(err)
			return err
		}
	}
	return nil
}

// begin logs the replica's progress, since replay must have applied as much as it has.
func (s *sink) begin(t *Tx) {
	s.ended = s.ended || !s.holds()
	if s.ended {
		return
	}
	r := s.replica
	t.SetProgress(r, r.log.Progress)
	r.queue.Lock()
	defer r.queue.Unlock()
	s.next = r.lane.Next()
}

func (s *sink) index(t *Tx) error {
	if len(s.stored) == 0 {
		return nil
	}
	r := s.replica
	q := r.queue
	q.Lock()
	defer q.Unlock()
	defer q.account()
	q.touch(r.lane)
	for _, item := range s.stored {
		if err := r.lane.SkipTo(item.Seq, t.release); err != nil {
			return err
		}
		r.lane.Append(item.Entry)
	}
	return nil
}
