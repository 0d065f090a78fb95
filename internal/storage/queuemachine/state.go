package queuemachine

import (
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Barrier is where the queue's latest epoch began. A message that was stored as
// held back reaches no consumer until an epoch begins after it.
type Barrier struct {
	Epoch uint64
	// Seq is that of the first message of the epoch.
	Seq uint64
}

// State is all that a Machine knows beside its Order.
type State struct {
	Barrier  Barrier
	Sessions raftlog.Sessions
}

// Append encodes s.
func (s *State) Append(dst []byte) []byte {
	return s.Sessions.Append(varint.Append(dst, s.Barrier.Epoch, s.Barrier.Seq))
}

// ReadState reverses Append.
func ReadState(in *varint.Reader) State {
	return State{Barrier: Barrier{Epoch: in.Uint(), Seq: in.Uint()}, Sessions: raftlog.ReadSessions(in)}
}

// Outline is a snapshot of a replica without its messages.
type Outline struct {
	// NextSeq follows the messages that the replica has applied.
	NextSeq uint64
	State
	// Settled has all that is gone below NextSeq, and the counts of deliveries.
	Settled Command
}

// Append encodes o.
func (o *Outline) Append(dst []byte) []byte {
	dst = varint.Append(dst, o.NextSeq)
	dst = o.State.Append(dst)
	return o.Settled.Append(dst)
}

// DecodeOutline reverses Append.
func DecodeOutline(encoded []byte) (o Outline, ok bool) {
	in := varint.NewReader(encoded)
	o.NextSeq = in.Uint()
	o.State = ReadState(&in)
	o.Settled, ok = DecodeCommand(in.Rest())
	return o, ok && !in.Failed()
}
