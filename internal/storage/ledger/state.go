package ledger

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// The ledger's state in a checkpoint is a run of owners, each with its bytes. An
// incremental checkpoint adds to it, and what comes later replaces what came before.

// storedLane is the encoded state of a lane and of its replica. Either may be empty.
type storedLane struct {
	owner          Owner
	index, replica []byte
}

// append writes the index even if it is empty, since that voids all that came before of the lane.
func (l *storedLane) append(dst []byte) []byte {
	dst = appendBytes(varint.Append(dst, uint64(l.owner)), l.index)
	if len(l.replica) > 0 {
		dst = appendBytes(varint.Append(dst, uint64(l.owner|replicaState)), l.replica)
	}
	return dst
}

// readState returns the lanes that stand at the end of a state, by owner, and the table of copies.
func readState(state []byte) (lanes []storedLane, copies []byte, ok bool) {
	places := map[Owner]int{}
	in := varint.NewReader(state)
	for len(in.Rest()) > 0 {
		owner := Owner(in.Uint())
		encoded := in.Bytes()
		if owner == copiesState {
			copies = encoded
			continue
		}
		at, known := places[owner&^replicaState]
		if !known {
			at = len(lanes)
			places[owner&^replicaState] = at
			lanes = append(lanes, storedLane{owner: owner &^ replicaState})
		}
		if owner&replicaState != 0 {
			lanes[at].replica = encoded
		} else {
			lanes[at].index = encoded
			lanes[at].replica = nil
		}
	}
	lanes = slices.DeleteFunc(lanes, func(l storedLane) bool { return len(l.index)+len(l.replica) == 0 })
	slices.SortFunc(lanes, func(a, b storedLane) int { return cmp.Compare(a.owner, b.owner) })
	return lanes, copies, !in.Failed()
}
