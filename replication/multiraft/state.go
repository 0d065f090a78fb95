package multiraft

import (
	"errors"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// stateMachine is the state that a group's entries change. The engine knows it
// only by this interface, and by the traits in its Spec.
type stateMachine interface {
	// ready reports whether the loop may apply the entries up to index.
	ready(index uint64) bool
	// prepare does whatever must wait for the disk before committed entries can be
	// applied. It runs off the loop. After an error it has changed nothing.
	prepare(entries []raftlog.Entry) error
	// send returns the next chunk of a snapshot. At a damaged record it returns a
	// *ledger.MendingError, and the chunk and the cursor are still valid.
	send(dst []byte, at *snapshotCursor) ([]byte, error)
	// receive takes a chunk from send.
	receive(chunk []byte, at *snapshotCursor) error
}

// snapshotCursor is how far a snapshot has got.
type snapshotCursor struct {
	// next and end are sequence numbers of bodies.
	next, end uint64
	done      bool
	// plain says that the receiver must get only what release 0.1 can read.
	plain bool
}

func newStateMachine(l *ledger.Ledger, spec *Spec) stateMachine {
	if spec.Opaque != nil {
		return &stateOutside{state: spec.Opaque}
	}
	return stateInLog{ledger: l, replica: spec.Replica}
}

// stateInLog is a state that the ledger keeps with the Raft log, and changes as it applies that.
type stateInLog struct {
	ledger  *ledger.Ledger
	replica *ledger.Replica
}

// ready is always true. Applying stops short by itself if it needs an index page.
func (stateInLog) ready(uint64) bool { return true }

func (s stateInLog) prepare([]raftlog.Entry) error {
	if !s.replica.AwaitPage() {
		return errStopping
	}
	return nil
}

// errStopping says that the store has failed or is closed, which has been reported already.
var errStopping = errors.New("the node is stopping")

func (s stateInLog) send(dst []byte, at *snapshotCursor) (chunk []byte, err error) {
	if at.next < at.end {
		dst, at.next, err = s.ledger.Send(s.replica, dst, at.next, at.end, chunkSize, at.plain)
	}
	at.done = at.next >= at.end
	return dst, err
}

func (s stateInLog) receive(chunk []byte, at *snapshotCursor) (err error) {
	at.next, err = s.ledger.Receive(s.replica, at.next, chunk)
	return err
}

// stateOutside is an Opaque. It gets its entries before the ledger counts them as applied.
type stateOutside struct {
	state Opaque
	// prepared is the last entry that it has been given.
	prepared atomic.Uint64
}

func (s *stateOutside) ready(index uint64) bool { return index <= s.prepared.Load() }

func (s *stateOutside) prepare(entries []raftlog.Entry) error {
	converted := make([]ledger.Entry, len(entries))
	last := s.prepared.Load()
	for i, e := range entries {
		converted[i] = ledger.Entry(e)
		last = max(last, e.Index)
	}
	if err := s.state.Apply(converted); err != nil {
		return err
	}
	s.prepared.Store(last)
	return nil
}

func (s *stateOutside) send(_ []byte, at *snapshotCursor) ([]byte, error) {
	at.done = true
	return s.state.Snapshot(), nil
}

func (s *stateOutside) receive(chunk []byte, _ *snapshotCursor) error { return s.state.Restore(chunk) }
