package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Queue is a queue's definition joined with its type's implementation, and
// with what is the same for all types: its lifetime and its dead letters.
type Queue struct {
	broker   *Broker
	vhost    *vhost
	def      meta.Queue
	queue    queue.Queue
	traits   *queue.Traits
	settings atomic.Pointer[queueSettings]
	// deletion is nil unless the queue is hidden (hidden.go). def never has one.
	deletion atomic.Pointer[meta.Deletion]
	// delaysFor is the exchange whose delay queue this is (delay.go), or nil.
	delaysFor *exchange
	// marks are those of the conditional deletions under way, by name. Only updates use them.
	marks map[string]mark
	// installed is closed once the tables have the queue, and all that came with it.
	installed chan struct{}

	mu        sync.Mutex
	owner     *Session
	consumers int
	lastUsed  time.Duration // since Broker.started
	expiry    *time.Timer
	ended     bool
	changed   watch.Flag // which needs no lock
	// unmarked is nil unless a declaration waits for the marks to go.
	unmarked chan struct{}
	// failedDeletions are those that a timer will try again.
	failedDeletions map[deletionKind]condition
	// awaitsConsumer keeps an auto-delete queue from following the consumers that its deletion cancelled.
	awaitsConsumer bool
	// freeing frees a hidden queue when its time is up.
	freeing *time.Timer
	// merging says that this node is moving a hidden queue's messages to the new holder of its name.
	merging bool
	// lastCount is the ready messages when it ended, and lastUnacked the others.
	lastCount, lastUnacked int64
}

// queueSettings is a queue's arguments and policies, resolved. Queues may share one, so it is never modified.
type queueSettings policy.Resolved

// resolve is for an update.
func (q *Queue) resolve(matched policy.Matched) *queueSettings {
	return (*queueSettings)(q.vhost.policies.Resolve(&q.def, q.traits, matched))
}

// freshSettings matches the queue against all policies. It is for an update.
func (q *Queue) freshSettings() *queueSettings {
	settings := q.resolve(q.vhost.policies.Match(q.def.Name, q.def.Type))
	if q.isHidden() {
		return settings.frozen()
	}
	return settings
}

// open is for the update that makes q, once that has all its policies.
func (q *Queue) open() error {
	def := &q.def
	t := q.broker.config.Types[def.Type]
	if t == nil {
		return fmt.Errorf("unknown queue type '%s'", def.Type)
	}
	q.traits = q.broker.types.Traits(def.Type)
	settings := &delayQueueSettings
	if _, delays := def.Delays(); !delays {
		settings = q.freshSettings()
	}
	q.settings.Store(settings)
	opened, err := t.Open(*def, settings.Settings, (*host)(q))
	if err != nil {
		return err
	}
	q.queue = opened
	if source, ok := opened.(watch.Source); ok {
		source.Watch(q.noteChange)
	}
	q.use(0)
	return nil
}

// configure applies settings that policies or marks have changed. It is for an update.
func (q *Queue) configure(settings *queueSettings) {
	settings = q.withMarks(settings)
	old := q.settings.Swap(settings)
	if old.Settings != settings.Settings {
		q.queue.Configure(settings.Settings)
	}
	if old.Expires != settings.Expires {
		q.use(0)
	}
}

func (q *Queue) resource() resource { return queueIn(q.def.VHost, q.def.Name) }

func (q *Queue) belongTo(s *Session) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended {
		return
	}
	q.owner = s
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exclusive == nil {
		s.exclusive = map[*Queue]struct{}{}
	}
	s.exclusive[q] = struct{}{}
}

// use puts off the queue's expiry, and returns its consumers after adding some.
func (q *Queue) use(consumers int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.consumers += consumers
	if consumers > 0 && !q.isHidden() {
		q.awaitsConsumer = false
	}
	q.lastUsed = time.Since(q.broker.started)
	expires := q.settings.Load().Expires
	switch {
	case expires <= 0 || q.consumers != 0 || q.ended:
	case q.expiry == nil:
		q.expiry = q.broker.later(expires, func() { q.deleteInBackground(condition{Unused: true, due: q.expired}) })
	default:
		q.expiry.Reset(expires)
	}
	return q.consumers
}

// expired is true only on the node that serves the queue, which alone hears of every use.
func (q *Queue) expired() bool {
	q.mu.Lock()
	expires := q.settings.Load().Expires
	due := expires > 0 && q.consumers == 0 && time.Since(q.broker.started)-q.lastUsed >= expires
	q.mu.Unlock()
	remote, isRemote := q.queue.(queue.Remote)
	return due && (!isRemote || remote.Here())
}

// declared answers a declaration, which counts as a use.
func (q *Queue) declared(created bool) (Declared, error) {
	q.use(0)
	status, err := q.currentStatus()
	return Declared{Name: q.def.Name, Created: created, Status: status}, q.explain(err)
}

func (q *Queue) currentStatus() (queue.Status, error) {
	if remote, ok := q.queue.(queue.Remote); ok {
		return remote.CurrentStatus()
	}
	return q.queue.Status(), nil
}

// end follows the deletion of the definition.
func (q *Queue) end() {
	unacked := q.Status().Unacked
	count := q.queue.Delete()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
	q.lastCount = count
	q.lastUnacked = unacked
	q.wakeMarkWaiters()
	q.noteChange()
	q.broker.config.Drops.Forget(q.def.ID)
	if q.expiry != nil {
		q.expiry.Stop()
	}
	q.stopFreeing()
	if s := q.owner; s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.exclusive, q)
	}
}

// host is a Queue as its implementation sees it.
type host Queue

// Use implements queue.Host.
func (h *host) Use(consumers int) {
	q := (*Queue)(h)
	remaining := q.use(consumers)
	if lastHasLeft := consumers < 0 && remaining == 0; lastHasLeft && q.def.AutoDelete {
		q.deleteInBackground(lastConsumerLeft) // the caller must not wait for the metadata log
	}
}
