package quorum

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// rearrangeTimeout is how long a seal, or a change of replicas or leader, may take to be committed.
const rearrangeTimeout = 5 * time.Second

// leader is the remote.Backend of a quorum queue for one term of office.
type leader struct {
	*dispatch.Leader
	owner *replicated
	store *ledger.Queue
	group *multiraft.Group
	term  uint64
	offer *remote.Offer
	// resigned is closed when the term of office ends.
	resigned chan struct{}
	// commitLatency is as in queue.OwnReplica.
	commitLatency atomic.Int64

	// admitting is held from a batch's admission until it is proposed, so that
	// limits and seals see all messages that are on their way.
	admitting sync.Mutex
	// encoded is scratch space, and epoch the last that was proposed. admitting guards them.
	encoded []byte
	epoch   uint64
	// publishedAt is when messages were last proposed, in Unix milliseconds. admitting guards it.
	publishedAt int64
	declined    remote.Declined

	mu sync.Mutex
	// waiting holds the requests that are proposed and not yet applied, without their Floor.
	waiting map[raftlog.Request]proposal

	// commanding is held while the leader proposes a command of its own.
	commanding sync.Mutex
	// own numbers those purges, seals and epochs, as the requests of node zero.
	own raftlog.Request
	// shrinkingPast is closed once the last command that takes messages out of the past is
	// applied, and forgetting once the last that forgets some is. commanding guards them.
	shrinkingPast, forgetting <-chan struct{}
}

// proposal is a request on its way through the log.
type proposal struct {
	admitted qindex.Tally
	at       int64 // Unix milliseconds
	done     func([]int, error)
	// canWait lets it go with a later one.
	canWait bool
}

// countDeleted accounts for the messages that go with the queue, as its followers do not.
func (l *leader) countDeleted() {
	l.store.Lock()
	defer l.store.Unlock()
	l.owner.typ.config.Classic.Pool().CountDeleted(l.store.Ready().Count + l.store.Taken())
}

// Seal proves through the log that this replica still led when it checked the
// conditions. A deposed leader knows nothing of its successor's consumers and messages.
func (l *leader) Seal(ifUnused, ifEmpty bool) (func(), error) {
	unseal, err := l.seal(ifUnused, ifEmpty)
	if err != nil || !ifUnused && !ifEmpty {
		return unseal, err
	}
	l.commanding.Lock()
	applied := l.command(queuemachine.Command{})
	l.commanding.Unlock()
	select {
	case <-applied:
		return unseal, nil
	case <-l.resigned:
		err = remote.ErrResigned
	case <-time.After(rearrangeTimeout):
		err = queue.ErrUnavailable
	}
	unseal()
	return nil, err
}

// seal takes the queue for empty only if no messages are on their way through
// the log either, since those are about to be confirmed.
func (l *leader) seal(ifUnused, ifEmpty bool) (func(), error) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	l.mu.Lock()
	l.store.Lock()
	pending := l.pending()
	l.store.Unlock()
	l.mu.Unlock()
	if ifEmpty && pending.Count > 0 {
		return nil, queue.ErrNotEmpty
	}
	return l.Leader.Seal(ifUnused, ifEmpty)
}

// Purge implements remote.Backend.
func (l *leader) Purge(cancel <-chan struct{}) (int64, error) {
	l.commanding.Lock()
	defer l.commanding.Unlock()
	return l.purge(l.Leaving(leaving.Purged), cancel)
}

// purge needs commanding.
func (l *leader) purge(left leaving.Note, cancel <-chan struct{}) (int64, error) {
	c, count := l.PurgeCommand()
	c.Left = left
	// It is counted when it is proposed, since it may take effect although the wait fails.
	l.owner.typ.config.Ledger.Drops().Record(l.store.ID(), drops.Purged, count, nil)
	return count, l.await(l.command(c), cancel)
}

// command proposes c, and returns a channel that is closed once it is applied. It needs commanding.
func (l *leader) command(c queuemachine.Command) <-chan struct{} {
	return l.commandAdding(c, qindex.Tally{})
}

// commandAdding is command for one that adds messages to the queue. It needs admitting too, if there are any.
func (l *leader) commandAdding(c queuemachine.Command, added qindex.Tally) <-chan struct{} {
	l.own.Seq++
	c.Request = l.own
	applied := make(chan struct{})
	l.propose(c.Request, proposal{admitted: added, done: func([]int, error) { close(applied) }}, c.Data())
	return applied
}

func (l *leader) await(applied, cancel <-chan struct{}) error {
	select {
	case <-applied:
		return nil
	case <-l.resigned:
		return remote.ErrResigned
	case <-cancel:
		return queue.ErrUnavailable
	}
}
