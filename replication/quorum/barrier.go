package quorum

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// A queue's epochs are in its own log, so that no leader depends on how recent
// its node's definitions are.

// Turn implements remote.Backend. It begins an epoch, unless the queue is there already.
func (l *leader) Turn(epoch uint64, cancel <-chan struct{}) (queue.Turn, error) {
	if turn, err := l.appliedEpoch(); err != nil || turn.Generation >= epoch {
		return turn, err
	}
	l.commanding.Lock()
	defer l.commanding.Unlock()
	l.admitting.Lock()
	l.epoch = max(l.epoch, epoch)
	applied := l.command(queuemachine.Command{Epoch: epoch})
	l.admitting.Unlock()
	if err := l.await(applied, cancel); err != nil {
		return queue.Turn{}, err
	}
	return l.appliedEpoch()
}

// appliedEpoch returns how the barrier stands in the replica.
func (l *leader) appliedEpoch() (turn queue.Turn, err error) {
	l.store.Lock()
	defer l.store.Unlock()
	turn.Generation, turn.Earlier, err = l.store.Epoch()
	select {
	case <-l.resigned: // the replica may have been emptied since
		return queue.Turn{}, remote.ErrResigned
	default:
		return turn, err
	}
}

// refuseStale adds to refused the messages that were routed in an earlier epoch, and
// has done tell that from a full queue. It needs admitting.
func (l *leader) refuseStale(messages []queue.Message, refused []int, done func([]int, error)) ([]int, func([]int, error)) {
	var stale []int
	for i := range messages {
		if g := messages[i].Stamp.Generation; g != 0 && uint64(g) < l.epoch {
			stale = append(stale, i)
		}
	}
	if stale == nil {
		return refused, done
	}
	refused = append(refused, stale...)
	slices.Sort(refused)
	return slices.Compact(refused), func(refused []int, err error) {
		if slices.Contains(refused, stale[0]) { // unless it was stored when it was first sent
			err = queue.ErrStaleEpoch
		}
		done(refused, err)
	}
}

// holdsBack reports whether a message is to wait behind the barrier. It needs admitting.
func (l *leader) holdsBack(s queue.Stamp) bool { return s.Moved && uint64(s.Generation) > l.epoch }
