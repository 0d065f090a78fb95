package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// generatedPrefix starts the names that the broker gives to queues.
const generatedPrefix = "amq.gen-"

// RandomName returns prefix followed by characters that no other name has.
func RandomName(prefix string) string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return prefix + base64.RawURLEncoding.EncodeToString(id[:])
}

// Declared is the answer to a declaration.
type Declared struct {
	Name    string
	Created bool
	queue.Status
}

// CheckQueue returns the status of a queue that exists.
func (s *Session) CheckQueue(name string) (Declared, error) {
	if strings.HasPrefix(name, replyQueue) {
		return s.broker.checkReplyQueue(s.vhostName, name)
	}
	s.broker.mu.RLock()
	q, err := s.findQueue(name)
	s.broker.mu.RUnlock()
	if err != nil {
		return Declared{}, err
	}
	return q.declared(false)
}

// DeclareQueue creates a queue in the session's vhost, or checks that the
// existing one is equivalent. An empty name asks for a new, random one. Only
// def's Name, Durable, AutoDelete and Arguments count.
func (s *Session) DeclareQueue(def meta.Queue, exclusive bool) (Declared, error) {
	if strings.HasPrefix(def.Name, replyQueue) {
		return s.broker.checkReplyQueue(s.vhostName, def.Name)
	}
	s.broker.declared.Add(1)
	reserved := strings.HasPrefix(def.Name, reservedPrefix)
	def.ID = 0
	def.VHost = s.vhostName
	def.Owner = 0
	def.Deletion = nil
	if def.Name == "" {
		def.Name = RandomName(generatedPrefix)
	}
	if exclusive {
		def.Owner = s.id
		def.Durable = false
	}
	if s.limitsQueues() {
		s.vhost.declaring.Lock()
		defer s.vhost.declaring.Unlock()
	}
	if err := s.broker.awaitLease(nil); err != nil {
		return Declared{}, err
	}
	created := false
	for {
		q, err := s.vetQueue(&def, 0, reserved)
		if err != nil {
			return Declared{}, err
		}
		if q != nil {
			if exclusive {
				q.belongTo(s)
			}
			if created {
				return q.declared(true)
			}
			declared, err := q.redeclared()
			if errors.Is(err, errWasMarked) {
				continue
			}
			return declared, err
		}
		if created { // and deleted again by someone else
			return Declared{Name: def.Name, Created: true}, nil
		}
		result, err := s.broker.submit(s.actor, meta.Put(s.broker.place(def)))
		if err != nil {
			if exclusive { // the queue may still be made, after its owner has gone
				s.broker.whenDecided(err, func() { s.deleteIfOwned(def.Name) })
			}
			return Declared{}, err
		}
		created = result.Changed
	}
}

// deleteIfOwned deletes an exclusive queue whose declaration failed, if it was made all the same.
func (s *Session) deleteIfOwned(name string) {
	q := s.broker.Queue(s.vhostName, name)
	if q == nil || q.def.Owner != s.id {
		return
	}
	q.deleteOnItsOwn(condition{due: func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.owner == nil // or else it was declared again, and goes with the session
	}})
}

func (s *Session) limitsQueues() bool {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	limit, set := s.vhost.limits[maxQueuesLimit]
	return set && limit >= 0
}

// vetQueue completes def, and returns the equivalent queue that exists, or nil
// if def may be created along with so many others.
func (s *Session) vetQueue(def *meta.Queue, others int, reserved bool) (*Queue, error) {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	v := s.vhost
	it := queueIn(def.VHost, def.Name)
	if s.broker.vhosts[def.VHost] != v {
		return nil, errorf(NotFound, "no vhost '%s'", def.VHost)
	}
	if err := s.permit(access.Configure, it); err != nil {
		return nil, err
	}
	def.Type = s.broker.typeOf(def, v.def.DefaultQueueType)
	if q := v.queues[def.Name]; q != nil {
		if q.def.Owner != def.Owner {
			return nil, lockedError(it)
		}
		return q, s.broker.equivalentQueue(q.def, *def)
	}
	if reserved {
		return nil, errorf(Refused, "queue name '%s' contains reserved prefix 'amq.*'", def.Name)
	}
	if err := s.broker.checkQueue(def); err != nil {
		return nil, err
	}
	return nil, s.admitQueue(def, others)
}

// admitQueue checks that the user may have def's dead-letter exchange, and that the
// vhost has room for it and so many others. It needs Broker.mu.
func (s *Session) admitQueue(def *meta.Queue, others int) error {
	if exchange, set := def.Arguments[policy.ArgDeadLetterExchange].(string); set {
		if err := s.permitForwarding(queueIn(def.VHost, def.Name), exchange); err != nil {
			return err
		}
	}
	if limit, full := limitReached(s.vhost.limits, maxQueuesLimit, len(s.vhost.queues)+others); full {
		return errorf(Invalid, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", def.Name, def.VHost, limit)
	}
	return nil
}

func lockedError(it resource) error {
	return errorf(Locked, "cannot obtain exclusive access to locked %v. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", it)
}

func (s *Session) permitExclusive(q *Queue) error {
	if q.def.Owner != 0 && q.def.Owner != s.id && !s.principal.IsTrusted() {
		return lockedError(q.resource())
	}
	return nil
}

// findQueue needs Broker.mu.
func (s *Session) findQueue(name string) (*Queue, error) {
	q := s.vhost.queues[name]
	if q == nil {
		return nil, queueIn(s.vhostName, name).missing()
	}
	return q, s.permitExclusive(q)
}

// queueFor returns a queue on which the user has a right.
func (s *Session) queueFor(right access.Right, name string) (*Queue, error) {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	if err := s.permit(right, queueIn(s.vhostName, name)); err != nil {
		return nil, err
	}
	return s.findQueue(name)
}

// queueToConsume returns a queue whose messages the user may receive. Without a
// lease that is only one that lives here: this node's idea of any other may be
// of a queue that was deleted long ago.
func (s *Session) queueToConsume(name string) (*Queue, error) {
	leased := s.broker.holdsLease()
	q, err := s.queueFor(access.Read, name)
	if !leased && (err != nil || q.Remote() != nil) {
		if s.broker.awaitLease(nil) != nil {
			return nil, cmp.Or(err, errorf(NotFound, "%v is unavailable: %v", queueIn(s.vhostName, name), errNoLease))
		}
		q, err = s.queueFor(access.Read, name)
	}
	if err == nil {
		err = q.refuseIfDelayQueue()
	}
	return q, err
}

// PurgeQueue discards a queue's ready messages and returns their number.
func (s *Session) PurgeQueue(name string) (int64, error) {
	q, err := s.queueFor(access.Read, name)
	if err != nil {
		return 0, err
	}
	count, err := q.queue.Purge()
	s.recordPurge(q, queue.UndoablePurge{Size: count}, err)
	return count, q.explain(err)
}

// DeleteQueue deletes a queue and returns the number of messages that were
// ready in it. One that is missing is no error.
func (s *Session) DeleteQueue(name string, ifUnused, ifEmpty bool) (int64, error) {
	q, err := s.queueToDelete(name)
	if KindOf(err) == NotFound {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	count, err := q.delete(s.actor, condition{Unused: ifUnused, Empty: ifEmpty})
	return count, q.explain(err)
}

// queueToDelete returns a queue that the user may delete.
func (s *Session) queueToDelete(name string) (*Queue, error) {
	if err := s.broker.awaitLease(nil); err != nil {
		return nil, err
	}
	q, err := s.queueFor(access.Configure, name)
	if err != nil {
		return nil, err
	}
	return q, q.refuseIfDelayQueue()
}

// explain turns the contract's errors into Errors that name q.
func (q *Queue) explain(err error) error {
	switch {
	case errors.Is(err, queue.ErrDeleted):
		return q.resource().missing()
	case errors.Is(err, queue.ErrUnavailable):
		return errorf(NotFound, "%v %v", q.resource(), queue.ErrUnavailable)
	case errors.Is(err, queue.ErrInUse), errors.Is(err, queue.ErrNotEmpty):
		return errorf(Invalid, "%v %v", q.resource(), err)
	case errors.Is(err, queue.ErrExclusive):
		return errorf(Refused, "%v %v", q.resource(), err)
	}
	return err
}
