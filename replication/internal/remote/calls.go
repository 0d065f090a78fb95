package remote

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/varint"
)

// creditBytes is how much a Gateway may hold unread for one consumer.
const creditBytes = 1 << 20

// proxy stands for a consumer on another node. The session's lock guards it.
type proxy struct {
	queue.Consumer
	attachment *attachment
	id         uint64
	unread     int
	ended      bool
	uncounted  bool
}

func (p *proxy) Wake() { p.attachment.session.post(p.forward) }

func (p *proxy) Cancelled() {
	a := p.attachment
	a.session.tell(news{Queue: a.id, Epoch: a.epoch, Cancelled: p.id})
}

func (p *proxy) credit(read int) {
	if p != nil {
		p.unread -= read
		p.Wake()
	}
}

func (p *proxy) forward() {
	a, s := p.attachment, p.attachment.session
	if p.ended || p.unread >= creditBytes {
		return
	}
	s.encoded = varint.Append(s.encoded[:0], a.id, a.epoch, p.id)
	empty := len(s.encoded)
	more, err := p.Read(creditBytes/4, func(d *queue.Delivery) {
		s.encoded, a.owners[d.ID] = appendDelivery(s.encoded, d), p
		p.unread += contentSize(&d.Content)
	})
	if err != nil {
		s.pipe.Close()
	} else if len(s.encoded) > empty {
		s.pipe.Send(kindDeliveries, s.encoded)
	}
	if cap(s.encoded) > creditBytes {
		s.encoded = nil
	}
	if more {
		p.Wake()
	}
}

func (p *proxy) end() {
	p.ended = true
	p.Cancel()
	delete(p.attachment.consumers, p.id)
	p.attachment.host.Use(-1)
}

func (s *session) handle(c *call) {
	reply := func(a answer, err error) {
		if c.ID != 0 {
			a.ID, a.failure = c.ID, failureOf(err)
			sendJSON(s.pipe, kindAnswer, a)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.server.offer(c.Queue); o != nil && o.epoch == c.Epoch && c.Op == opAttach {
		defer o.heardFrom(s)
		if len(c.Consumers) == 0 {
			return
		}
	}
	a := s.attachment(c.Queue, c.Epoch)
	switch {
	case a == nil:
		reply(answer{}, errMoved)
	case slices.Contains([]operation{opGet, opSearch, opPurge, opSeal, opStatus, opRearrange, opTurn}, c.Op):
		s.calls.Go(func() {
			select {
			case <-a.opened:
			case <-s.pipe.Done():
				return
			}
			result, err := a.serveMended(c)
			if a.withdrawn.Load() {
				err = errMoved
			}
			reply(result, err)
		})
	default:
		reply(a.serve(c))
	}
}

// serve takes the calls whose order matters. It needs the session's lock.
func (a *attachment) serve(c *call) (result answer, err error) {
	if unseal := a.seals[c.Seal]; unseal != nil && c.Op == opUnseal {
		delete(a.seals, c.Seal)
		unseal()
	}
	for _, sub := range c.Consumers {
		p := a.consumers[sub.ID]
		switch {
		case c.Op == opAttach:
			if a.subscribe(sub) != nil {
				(&proxy{attachment: a, id: sub.ID}).Cancelled()
			}
		case c.Op == opConsume && p == nil:
			err = a.subscribe(sub)
		case p == nil:
		case c.Op == opPrefetch:
			p.SetPrefetch(sub.Prefetch)
		case c.Op == opActive && p.Active():
			result.Count = 1
		case c.Op == opCancel:
			// What the client never saw goes back first, so that the next consumer gets it in order.
			held := make(map[uint64]bool, len(sub.Held))
			for _, id := range sub.Held {
				held[id] = true
			}
			p.SetPrefetch(0)
			a.giveBack(queue.Unseen, func(id uint64, owner *proxy) bool { return owner == p && !held[id] })
			p.end()
		}
	}
	if a.withdrawn.Load() {
		err = errMoved
	}
	return result, err
}

func (a *attachment) subscribe(sub subscription) (err error) {
	var p *proxy
	var holder queue.Consumer
	if sub.ID != 0 {
		p = &proxy{attachment: a, id: sub.ID, uncounted: sub.Uncounted}
		// It gets no credit until it has its deliveries back.
		p.Consumer, err = a.backend.Consume(queue.ConsumerOptions{Sink: p, Exclusive: sub.Exclusive, Priority: sub.Priority, Window: new(queue.Window)})
		if errors.Is(err, queue.ErrDeleted) && a.term != 0 && a.withdrawn.Load() {
			return nil // it will attach to the next leader
		} else if err != nil {
			return err
		}
		a.consumers[sub.ID], holder = p, p.Consumer
		a.host.Use(1)
		defer p.SetPrefetch(sub.Prefetch)
	}
	for _, id := range a.backend.Claim(holder, sub.Held) {
		a.owners[id] = p
	}
	return nil
}

// serveSlow takes the calls that may wait.
func (a *attachment) serveSlow(c *call) (result answer, err error) {
	s := a.session
	if c.Op != opSearch && c.Op != opSeal { // looking does not put off a queue's expiry
		a.host.Use(0)
	}
	switch c.Op {
	case opSearch:
		if result.Page, err = a.backend.Search(*c.Search); c.Search.Take {
			s.mu.Lock()
			defer s.mu.Unlock()
			for _, m := range result.Page.Messages {
				a.owners[m.ID] = nil
			}
		}
	case opGet:
		s.mu.Lock()
		defer s.mu.Unlock()
		_, err = a.backend.Get(false, func(d *queue.Delivery, remaining int64) {
			r := varint.NewReader(appendDelivery(nil, d))
			result.Delivery, result.Count, a.owners[d.ID] = new(readDelivery(&r)), remaining, nil
		})
	case opPurge:
		result.Count, err = a.backend.Purge(s.pipe.Done())
	case opRearrange:
		err = a.backend.Rearrange(c.Rearrangement, s.pipe.Done())
	case opTurn:
		result.Turn, err = a.backend.Turn(c.Generation, s.pipe.Done())
	case opSeal:
		if (c.IfUnused || c.IfEmpty) && !s.awaitLease() {
			return result, queue.ErrUnavailable
		}
		var unseal func()
		if unseal, err = a.backend.Seal(c.IfUnused, c.IfEmpty); err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			a.seals[c.Seal] = unseal
		}
	}
	if c.Op == opStatus || c.Op == opSeal || c.Op == opTurn {
		result.Report = new(a.report())
	}
	return result, err
}
