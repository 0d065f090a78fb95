package records

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// The ledger's state in a checkpoint is a run of owners, each with its bytes. An
// incremental checkpoint adds to it, and what comes later replaces what came before.

// A lane's owner never has the top bit, so other state takes an owner that has it, with a low byte of its own.
const (
	// replicaState marks the owner of a Replica. It follows that of the queue's lane.
	replicaState Owner = 1 << 63
	// copiesState is the owner of the Copies. No Replica has it, since a replica's priority is zero.
	copiesState = replicaState | 0xFF
)

// Lane is the encoded state of a lane and of its replica. Either may be empty.
type Lane struct {
	Owner          Owner
	Index, Replica []byte
}

// Append writes the index even if it is empty, since that voids all that came before of the lane.
func (l *Lane) Append(state []byte) []byte {
	state = appendPart(state, l.Owner, l.Index)
	if len(l.Replica) > 0 {
		state = appendPart(state, l.Owner|replicaState, l.Replica)
	}
	return state
}

// AppendCopies adds what Copies.Encode returned to a state.
func AppendCopies(state, copies []byte) []byte { return appendPart(state, copiesState, copies) }

func appendPart(state []byte, owner Owner, encoded []byte) []byte {
	return varint.AppendBytes(varint.Append(state, uint64(owner)), encoded)
}

// DecodeState returns the lanes that stand at the end of a state, by owner, and the table of copies.
func DecodeState(state []byte) (lanes []Lane, copies Copies, ok bool) {
	var encodedCopies []byte
	places := map[Owner]int{}
	in := varint.NewReader(state)
	for len(in.Rest()) > 0 {
		part := Owner(in.Uint())
		encoded := in.Bytes()
		if part == copiesState {
			encodedCopies = encoded
			continue
		}
		if part == timelineState {
			continue
		}
		owner := part &^ replicaState
		at, known := places[owner]
		if !known {
			at = len(lanes)
			places[owner] = at
			lanes = append(lanes, Lane{Owner: owner})
		}
		if part == owner {
			lanes[at] = Lane{Owner: owner, Index: encoded}
		} else {
			lanes[at].Replica = encoded
		}
	}
	lanes = slices.DeleteFunc(lanes, func(l Lane) bool { return len(l.Index)+len(l.Replica) == 0 })
	slices.SortFunc(lanes, func(a, b Lane) int { return cmp.Compare(a.Owner, b.Owner) })
	copies, ok = decodeCopies(encodedCopies)
	return lanes, copies, ok && !in.Failed()
}

// Copies leads from the address of a damaged record to the KindCopy record that stands for it.
type Copies map[msgstore.Address]msgstore.Location

// Encode returns nothing for an empty table, which keeps the checkpoint in the first format.
func (c Copies) Encode() (encoded []byte) {
	for _, damaged := range slices.Sorted(maps.Keys(c)) {
		encoded = varint.Append(encoded, uint64(damaged), uint64(c[damaged].Addr), uint64(c[damaged].Size))
	}
	return encoded
}

func decodeCopies(encoded []byte) (Copies, bool) {
	copies := Copies{}
	in := varint.NewReader(encoded)
	for len(in.Rest()) > 0 {
		damaged := msgstore.Address(in.Uint())
		copies[damaged] = msgstore.Location{Addr: msgstore.Address(in.Uint()), Size: uint32(in.Uint())}
	}
	return copies, !in.Failed()
}

// Replica is what a checkpoint has of one.
type Replica struct {
	Log     raftlog.Log
	Machine queuemachine.State
	// Damaged says that it has lost Raft state.
	Damaged bool
	// SharedBelow follows the last message that may share its payload with another queue.
	SharedBelow uint64
}

// Encode returns the Replica of a Lane.
func (r *Replica) Encode() []byte {
	dst := r.Log.Progress.Append(nil)
	dst = varint.Append(dst, r.Log.NextSeq)
	dst = r.Machine.Append(dst)
	dst = varint.Append(dst, varint.Bool(r.Damaged), uint64(len(r.Log.Unapplied)))
	for i := range r.Log.Unapplied {
		entry := &r.Log.Unapplied[i]
		dst = varint.Append(dst, entry.Term, uint64(entry.Type))
		dst = varint.AppendBytes(dst, entry.Data)
		dst = varint.Append(dst, uint64(len(entry.Bodies)))
		for _, body := range entry.Bodies {
			dst = varint.Append(dst, body.Addr, uint64(body.Size), uint64(body.BodySize), body.Tag())
		}
	}
	if r.SharedBelow != 0 {
		dst = varint.Append(dst, r.SharedBelow)
	}
	return dst
}

// DecodeReplica reverses Encode, for a lane that has a Replica. It keeps nothing of the input.
func (l *Lane) DecodeReplica() (r Replica, ok bool) {
	in := varint.NewReader(l.Replica)
	r.Log = raftlog.Log{Group: l.Owner.Queue(), Progress: raftlog.ReadProgress(&in), NextSeq: in.Uint()}
	r.Machine = queuemachine.ReadState(&in)
	r.Damaged = in.Bool()
	for range in.Count(4) {
		entry := raftlog.Entry{Index: r.Log.LastIndex() + 1, Term: in.Uint(), Type: uint8(in.Uint()), Data: bytes.Clone(in.Bytes())}
		var bodies []qindex.Entry
		for range in.Count(4) {
			body := qindex.Entry{Addr: in.Uint(), Size: uint32(in.Uint()), BodySize: uint32(in.Uint())}
			bodies = append(bodies, body.WithTag(in.Uint()))
		}
		r.Log.Append(entry, bodies)
	}
	if len(in.Rest()) > 0 {
		r.SharedBelow = in.Uint()
	}
	return r, !in.Failed()
}
