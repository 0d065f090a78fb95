package broker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	moveBatch = 1000
	// moveGrace is how long a batch that is under way may take after a cancel.
	moveGrace = 2 * time.Second
)

// move takes messages out of a queue a batch at a time, and commits each like a
// client's transaction: they leave only once they are safe elsewhere.
type move struct {
	session *Session
	request MoveRequest
	source  *Queue
	cancel  context.CancelFunc
	// status is guarded by moves.mu.
	status MoveStatus
}

func (m *move) prepare() (err error) {
	r := &m.request
	s := m.session
	switch {
	case r.Action != MoveToQueue && r.Action != MoveReplay && r.Action != MoveDiscard:
		return errorf(Invalid, "the action must be %s, %s or %s, not '%s'", MoveToQueue, MoveReplay, MoveDiscard, r.Action)
	case (r.Action == MoveToQueue) != (r.Destination != ""):
		return errorf(Invalid, "a move needs a destination, and no other action takes one")
	case r.Destination == r.Queue && r.Queue != "":
		return errorf(Invalid, "the destination is the queue itself")
	case r.Limit < 0 || r.Rate < 0:
		return errorf(Invalid, "the limit and the rate cannot be negative")
	}
	m.source, err = s.queueFor(access.Read, r.Queue)
	if err != nil {
		return err
	}
	if err = m.permit(); err == nil && r.Action == MoveToQueue {
		_, err = m.destination(r.Destination)
	}
	held := m.source.Status()
	m.status = MoveStatus{
		MoveRequest: *r, ID: RandomName("move-"), VHost: s.vhostName, User: s.User(), State: MoveRunning, Started: time.Now(), Total: held.Ready + held.Unacked,
	}
	return err
}

// permit asks for the rights of a client that consumes, and publishes by the queue's name.
func (m *move) permit() error {
	s := m.session
	err := s.may(access.Read, m.source.resource())
	if err == nil && m.request.Action != MoveDiscard {
		err = s.may(access.Write, exchangeIn(s.vhostName, ""))
	}
	return err
}

func (m *move) destination(name string) (*Queue, error) {
	m.session.broker.mu.RLock()
	defer m.session.broker.mu.RUnlock()
	q, err := m.session.findQueue(name)
	if err == nil {
		err = q.refuseIfHolder()
	}
	return q, err
}

func (m *move) run(life context.Context) error {
	r := &m.request
	search := queue.Search{Filter: r.Filter, ReadyOnly: true, Take: !r.DryRun, BodyLimit: queue.Unlimited}
	if r.DryRun || r.Action == MoveDiscard {
		search.BodyLimit = 0
	}
	overdue, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(life, func() { time.AfterFunc(moveGrace, giveUp) })()
	publisher := m.session.NewTransaction(overdue.Done(), nil)
	lostBefore := m.source.Status().Dropped.Of(drops.Damaged)

	for moved, start := int64(0), time.Now(); r.Limit == 0 || moved < r.Limit; {
		batch := int64(moveBatch)
		due := start
		if r.Rate > 0 && !r.DryRun {
			batch = min(batch, r.Rate/20+1)
			due = start.Add(time.Duration(float64(moved) / float64(r.Rate) * float64(time.Second)))
		}
		if r.Limit > 0 {
			batch = min(batch, r.Limit-moved)
		}
		select {
		case <-time.After(time.Until(due)):
		case <-life.Done():
		}
		if !r.DryRun && r.Action != MoveDiscard {
			m.awaitNoAlarm(life)
		}
		if err := cmp.Or(life.Err(), m.permit()); err != nil {
			return err
		}
		search.Limit = int(batch)
		page, done, err := m.step(life, publisher, search)
		if err != nil {
			return err
		}
		if page.Next == nil {
			break
		}
		moved += done
		search.From = page.Next
		search.Ends = page.Ends
	}
	return m.damage(lostBefore)
}

// step moves one page, and returns it without its messages.
func (m *move) step(life context.Context, p *Publisher, search queue.Search) (page queue.Page, moved int64, err error) {
	b := m.session.broker
	// Only the search tells the page's size, so it is paid for as if it were the largest.
	charge := forward.Charge{Pool: b.config.Memory.Transfers}
	largest := forward.PageBytes
	if search.BodyLimit != 0 {
		largest += b.config.Limits.MaxMessageSize
	}
	if err := charge.Await(life, m.costOf(search.Limit, largest)); err != nil {
		return page, 0, err
	}
	defer charge.Release()
	page, err = m.source.queue.Search(search)
	if err != nil {
		return page, 0, m.source.explain(err)
	}
	messages := page.Messages
	size := 0
	page.Messages = nil
	for i := range messages {
		size += len(messages[i].Properties) + len(messages[i].Body)
	}
	charge.Lower(m.costOf(len(messages), size))
	moved, skipped, err := m.send(p, messages)
	b.moves.update(m, func(s *MoveStatus) {
		s.Scanned += page.Passed
		s.Moved += moved
		s.Skipped += skipped
		s.Damaged += page.Damaged
	})
	return page, moved, err
}

// costOf returns the memory for moving count messages of size bytes in all, each to one queue.
func (m *move) costOf(count, size int) int64 {
	copies := 1
	if m.source.Remote() != nil {
		copies += remoteCopies
	}
	// A replay's destinations are not known yet.
	to, _ := m.destination(m.request.Destination)
	if m.request.Action == MoveReplay || to != nil && to.Remote() != nil {
		copies += remoteCopies
	}
	return int64(copies*size + count*(2*messageCost+referenceCost))
}

// damage returns an error if the move passed over damaged messages, or if its
// queue lost more than lostBefore, as it may when its index is rebuilt.
func (m *move) damage(lostBefore int64) error {
	lost := max(m.source.Status().Dropped.Of(drops.Damaged)-lostBefore, 0)
	var unread int64
	m.session.broker.moves.update(m, func(s *MoveStatus) {
		unread = s.Damaged
		s.Damaged = max(unread, lost)
	})
	switch {
	case unread > 0:
		return fmt.Errorf("%v has damaged messages, which stay in it: %d; 'siltmq inspect verify' finds the damage", m.source.resource(), unread)
	case lost > 0:
		return fmt.Errorf("%v lost damaged messages meanwhile: %d; the node's log has the details", m.source.resource(), lost)
	}
	return nil
}

func (m *move) awaitNoAlarm(life context.Context) {
	for alarm := m.session.broker.Alarm(); alarm != nil && life.Err() == nil; alarm = m.session.broker.Alarm() {
		select {
		case <-alarm.Changed:
		case <-life.Done():
		}
	}
}

// send commits once for each destination, so that a full one duplicates nothing
// in another. What it does not move goes back as if it had never been taken.
func (m *move) send(p *Publisher, messages []queue.Found) (moved, skipped int64, err error) {
	var names []string
	groups := map[string][]*queue.Found{}
	for i := range messages {
		name := m.request.Destination
		if m.request.Action == MoveReplay {
			name = restoreOrigin(&messages[i].Content)
		}
		if groups[name] == nil {
			names = append(names, name)
		}
		groups[name] = append(groups[name], &messages[i])
	}
	var staying []uint64
	for _, name := range names {
		var to *Queue
		var refusal error
		if m.request.Action != MoveDiscard {
			to, refusal = m.destination(name)
		}
		group := groups[name]
		switch {
		case err != nil:
		case refusal != nil && m.request.Action == MoveReplay:
			skipped += int64(len(group))
		case refusal != nil:
			err = refusal
		default:
			if err = m.commit(p, to, group); err == nil {
				moved += int64(len(group))
				continue
			}
		}
		staying = append(staying, idsOf(group)...)
	}
	if len(staying) > 0 && !m.request.DryRun {
		p.Settle(&Source{queue: m.source}, queue.Unseen, staying)
		p.Send(func([]int, error) {}) // if the queue is out of reach, that returns them too
	}
	return moved, skipped, err
}

func idsOf(messages []*queue.Found) []uint64 {
	ids := make([]uint64, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	return ids
}

// commit takes a nil destination for none.
func (m *move) commit(p *Publisher, to *Queue, messages []*queue.Found) error {
	if m.request.DryRun {
		return nil
	}
	if to != nil {
		targets := p.out.addTargets([]target{{Queue: to}})
		for _, found := range messages {
			message := resend(found.Content)
			message.HiddenKeys, _ = splitRemainder(message.HiddenKeys)
			// A quorum queue kept it on disk, whatever its delivery mode.
			message.Queues = targets
			message.Persistent = message.Persistent || m.source.traits.AlwaysPersistent
			p.out.Messages = append(p.out.Messages, message)
		}
	}
	p.Settle(&Source{queue: m.source}, queue.Ack, idsOf(messages))
	err := p.Commit()
	if to == nil && err == nil {
		m.source.countDiscarded(int64(len(messages)))
	}
	if to != nil && KindOf(err) == Invalid {
		return fmt.Errorf("%v is full and refuses publishes", to.resource())
	} else if to != nil && err != nil {
		return fmt.Errorf("moving to %v: %w", to.resource(), err)
	}
	return err
}
