package broker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// deletionRetry is the pause before a queue whose time is up is tried again.
const deletionRetry = time.Second

// condition is what must be true of a queue at the moment that it is deleted.
type condition struct {
	Unused bool `json:"unused,omitempty"`
	Empty  bool `json:"empty,omitempty"`
	// drained extends Empty to the messages that are unsettled.
	drained bool
	// due, if set, must return true as well.
	due func() bool
	// autoDelete is set if the reason is that the last consumer has left.
	autoDelete bool
}

var lastConsumerLeft = condition{Unused: true, autoDelete: true}

func (c condition) isDue() bool { return c.due == nil || c.due() }

// seal checks the condition, and keeps it true until unseal for as long as the
// queue stays where it is and this node stays in touch with it.
func (q *Queue) seal(c condition) (unseal func(), err error) {
	unseal, err = q.queue.Seal(c.Unused, c.Empty)
	if err != nil {
		return nil, err
	}
	if !c.isDue() || c.autoDelete && q.isAwaitingConsumer() {
		err = queue.ErrInUse
	} else if c.drained {
		err = q.checkDrained()
	}
	if err != nil {
		unseal()
		return nil, err
	}
	return unseal, nil
}

func (q *Queue) checkDrained() error {
	status, err := q.currentStatus()
	if err == nil && status.Ready+status.Unacked > 0 {
		return queue.ErrNotEmpty
	}
	return err
}

// SealEmpty keeps a queue that has no message, ready or unsettled, from getting
// any until unseal, or until its leader changes. ChangeIfDrained outlasts that too.
func (q *Queue) SealEmpty() (unseal func(), err error) {
	return q.seal(condition{Empty: true, drained: true})
}

func sealAll(queues []*Queue, c condition) (unsealAll func(), err error) {
	var seals []func()
	unsealAll = func() {
		for _, unseal := range seals {
			unseal()
		}
	}
	for _, q := range queues {
		unseal, err := q.seal(c)
		if err != nil {
			unsealAll()
			return nil, err
		}
		seals = append(seals, unseal)
	}
	return unsealAll, nil
}

// changeIf makes a change that takes effect only while the condition holds for
// all the queues. change submits the guards that it is given before its own commands.
func (b *Broker) changeIf(queues []*Queue, c condition, change func(guards []meta.Command) error) error {
	unseal, err := sealAll(queues, c)
	if err != nil {
		return err
	}
	conditional := c.Unused || c.Empty
	if conditional && slices.ContainsFunc(queues, (*Queue).needsMark) {
		if b.replicated.Conditional() {
			defer unseal()
			return b.changeUnderMarks(queues, c, change)
		}
		if c.Empty { // a seal alone may lapse, and the deletion would then take confirmed messages
			unseal()
			return errNoMarks
		}
	}
	err = change(nil)
	b.whenDecided(err, unseal)
	return err
}

// ChangeIfDrained is Change, if the queues have no message, ready or unsettled,
// at the moment that it takes effect. Otherwise it fails with queue.ErrNotEmpty.
func (s *Session) ChangeIfDrained(queues []*Queue, commands ...meta.Command) error {
	return s.broker.changeIf(queues, condition{Empty: true, drained: true}, func(guards []meta.Command) error {
		return s.Change(append(guards, commands...)...)
	})
}

// delete returns the number of messages that were ready.
func (q *Queue) delete(by audit.Actor, c condition) (count int64, err error) {
	cause := ""
	if by == audit.Broker {
		cause = q.causeOfEnd(c)
	}
	deleted, err := q.submitIf(c, by, cause, meta.Delete(q.def))
	if err != nil || !deleted {
		return 0, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastCount, nil
}

// submitIf submits a command that takes effect only while the condition holds.
func (q *Queue) submitIf(c condition, by audit.Actor, cause string, command meta.Command) (changed bool, err error) {
	err = q.broker.changeIf([]*Queue{q}, c, func(guards []meta.Command) error {
		results, err := q.broker.change(by, cause, append(guards, command)...)
		if err != nil {
			return err
		}
		changed = results[len(guards)].Changed
		return refusal(results[len(guards)].Err)
	})
	return changed, err
}

// causeOfEnd says why a queue goes by itself, on a condition.
func (q *Queue) causeOfEnd(c condition) string {
	switch {
	case c.Unused && c.due != nil:
		return "it expired"
	case c.Unused:
		return "its last consumer left"
	case q.def.Owner != 0:
		return "its connection closed"
	}
	return ""
}

// deleteAfterLastConsumer follows the end of this node's last consumer of an auto-delete queue.
func (q *Queue) deleteAfterLastConsumer() {
	if _, isRemote := q.queue.(queue.Remote); !isRemote {
		q.deleteOnItsOwn(lastConsumerLeft)
		return
	}
	// Only the queue's own node tries again. If that node is down, the consumer
	// did not leave but was cut off, and a durable queue must outlast the restart.
	if q.broker.holdsLease() && !q.isDeleted() {
		_, _ = q.delete(audit.Broker, lastConsumerLeft)
	}
}

// deleteInBackground is deleteOnItsOwn for a caller that must not wait.
func (q *Queue) deleteInBackground(c condition) {
	q.broker.inBackground(func() { q.deleteOnItsOwn(c) })
}

// deleteOnItsOwn deletes a queue whose time is up. No client is there to try
// again after a failure, so it does that itself, until the queue is gone or in use.
func (q *Queue) deleteOnItsOwn(c condition) {
	if q.isDeleted() || !c.isDue() {
		return
	}
	err := errNoLease
	if q.broker.holdsLease() {
		_, err = q.delete(audit.Broker, c)
	}
	if err == nil || errors.Is(err, queue.ErrInUse) || errors.Is(err, queue.ErrDeleted) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.failedDeletions) == 0 {
		q.broker.later(deletionRetry, q.retryDeletions)
	}
	if q.failedDeletions == nil {
		q.failedDeletions = map[deletionKind]condition{}
		q.broker.log.Warn("could not delete a queue yet", "vhost", q.def.VHost, "queue", q.def.Name, "error", err)
	}
	q.failedDeletions[deletionKind{unused: c.Unused, timed: c.due != nil}] = c
}

// deletionKind tells apart the reasons for which a queue goes by itself.
type deletionKind struct{ unused, timed bool }

func (q *Queue) retryDeletions() {
	q.mu.Lock()
	failed := slices.Collect(maps.Values(q.failedDeletions))
	clear(q.failedDeletions)
	q.mu.Unlock()
	for _, c := range failed {
		q.deleteInBackground(c)
	}
}

// isDeleted reports whether the queue is gone as far as clients can tell.
func (q *Queue) isDeleted() bool { return q.isHidden() || q.hasEnded() }

func (q *Queue) hasEnded() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ended
}
