package quorum

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A shard's turns are in its own log, so that no leader depends on how recent
// its node's definitions are.

func (l *leader) Turn(generation uint64, cancel <-chan struct{}) (queue.Turn, error) {
	if turn, err := l.appliedTurn(); err != nil || turn.Generation >= generation {
		return turn, err
	}
	l.commanding.Lock()
	defer l.commanding.Unlock()
	l.admitting.Lock()
	l.generation = max(l.generation, generation)
	applied := l.command(ledger.Command{Turn: generation})
	l.admitting.Unlock()
	if err := l.await(applied, cancel); err != nil {
		return queue.Turn{}, err
	}
	return l.appliedTurn()
}

func (l *leader) appliedTurn() (turn queue.Turn, err error) {
	l.store.Lock()
	defer l.store.Unlock()
	turn.Generation, turn.Earlier, err = l.store.Turn()
	select {
	case <-l.resigned: // the replica may have been emptied since
		return queue.Turn{}, errResigned
	default:
		return turn, err
	}
}

// refuseStale adds to refused the messages that an earlier ring routed, and
// has done tell that from a full queue. It needs admitting.
func (l *leader) refuseStale(messages []queue.Message, refused []int, done func([]int, error)) ([]int, func([]int, error)) {
	var stale []int
	for i := range messages {
		if g := messages[i].Stamp.Generation; g != 0 && uint64(g) < l.generation {
			stale = append(stale, i)
		}
	}
	if stale == nil {
		return refused, done
	}
	return slices.Compact(slices.Sorted(slices.Values(append(refused, stale...)))), func(refused []int, err error) {
		if slices.Contains(refused, stale[0]) { // unless it was stored when it was first sent
			err = queue.ErrResharded
		}
		done(refused, err)
	}
}

// holdsBack needs admitting.
func (l *leader) holdsBack(s queue.Stamp) bool { return s.Moved && uint64(s.Generation) > l.generation }
