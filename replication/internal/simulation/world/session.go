//go:build simulation

package world

import (
	"cmp"
	"context"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// A session is an AMQP connection with one channel. It records what it sees.
type session struct {
	*world
	node    *node
	conn    *client.Conn
	channel *client.Channel
	// news is signalled after each confirm, delivery or cancellation.
	news chan struct{}

	// Guarded by world.mu.
	// unconfirmed holds the messages after tag number answeredTags. Answered ones are nil.
	unconfirmed  []*message
	answeredTags uint64
	queue        string // that it consumes
	history      *history
	inbox        []*delivery
	cancelled    bool
	// evicted says that the broker or a crash ended it, not its client.
	evicted bool
}

// connect returns nil if the node does not take the connection.
func (w *world) connect(n *node, vhost string) *session {
	ctx := context.Background()
	socket, err := w.clientNet.Host("clients").Dial(ctx, n.name+":5672")
	if err != nil {
		return nil
	}
	// The address may be a later run's by now.
	s := &session{world: w, node: w.member(n.name), news: make(chan struct{}, 1)}
	s.conn, err = client.Dial(ctx, "amqp://"+n.name+client.VHostPath(vhost), client.Config{Socket: socket, Heartbeat: time.Minute})
	if err != nil {
		return nil
	}
	s.channel, err = s.conn.Channel(ctx, client.Handler{Deliver: s.onDeliver, Confirm: s.onConfirm, Return: s.onReturn, Cancel: s.onCancel, EndOfRead: s.signal})
	if err != nil {
		_ = s.conn.Close(ctx) // it is broken already
		return nil
	}
	return s
}

// connectWith returns a session on which the requests have succeeded, or nil.
func (a *actor) connectWith(n *node, vhost string, requests ...wire.Method) *session {
	s := a.connect(n, vhost)
	if s == nil {
		return nil
	}
	if err := s.call(requests...); err != nil {
		a.note("%s refuses: %v", n.name, err)
		s.close()
		return nil
	}
	return s
}

func (s *session) close() {
	wasAlive := s.alive()
	err := s.conn.Close(context.Background())
	s.locked(func() { s.evicted = !wasAlive || err != nil })
}

func (s *session) alive() bool { return s.channel.Err() == nil }

// subscribed reports whether its consumer still is.
func (s *session) subscribed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.cancelled && s.alive()
}

func (s *session) signal() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// until waits for a condition, which runs under world.mu. It returns false if the channel ends first.
func (s *session) until(condition func() bool) bool {
	for {
		var holds bool
		s.locked(func() { holds = condition() })
		if holds {
			return true
		}
		select {
		case <-s.news:
		case <-s.channel.Done():
			return false
		}
	}
}

// call makes requests up to the first that fails, which ends the channel.
func (s *session) call(requests ...wire.Method) error {
	for _, request := range requests {
		if _, err := s.channel.Call(context.Background(), request); err != nil {
			return err
		}
	}
	return nil
}

// publish sends messages in one write, as mandatory.
func (s *session) publish(messages ...*message) {
	batch := s.channel.NewBatch()
	s.mu.Lock()
	for _, m := range messages {
		m.session = s
		m.sent = s.now()
		for _, twin := range m.twins {
			twin.session = s
			twin.sent = m.sent
		}
		s.unconfirmed = append(s.unconfirmed, m)
		if err := batch.Publish([]byte(m.exchange), []byte(m.key), true, m.properties.Append(nil), m.body()); err != nil {
			m.violated("cannot be sent: %v", err)
		}
	}
	s.mu.Unlock()
	_ = batch.Flush() // a failure ends the channel
}

// awaitConfirms reports whether all that was published has its answer.
func (s *session) awaitConfirms() bool {
	return s.until(func() bool { return len(s.unconfirmed) == 0 })
}

func (s *session) onConfirm(tag uint64, multiple, ack bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := int(tag - s.answeredTags - 1)
	if last < 0 || last >= len(s.unconfirmed) || s.unconfirmed[last] == nil {
		s.violate(faultSubject, s.now(), "%s answered tag %d, which it was not owed", s.node.name, tag)
	}
	for i, m := range s.unconfirmed[:last+1] {
		covered := multiple || i == last
		if m == nil || !covered {
			continue
		}
		s.unconfirmed[i] = nil
		if !ack {
			m.answer(refused)
		} else if m.outcome != returned {
			m.answer(confirmed)
		}
	}
	for len(s.unconfirmed) > 0 && s.unconfirmed[0] == nil {
		s.unconfirmed = s.unconfirmed[1:]
		s.answeredTags++
	}
}

func (s *session) onReturn(_ *wire.BasicReturn, _, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.messageOf(body)
	if m == nil || m.session != s {
		s.violate(faultSubject, s.now(), "%s returned a message that was not published there", s.node.name)
	}
	m.answer(returned)
}

// consume subscribes to the session's one queue.
func (s *session) consume(h *history, queue string, prefetch int) error {
	s.locked(func() {
		s.history = h
		s.queue = queue
		s.cancelled = false
	})
	return s.call(&wire.BasicQos{PrefetchCount: uint16(prefetch)}, &wire.BasicConsume{Queue: queue, ConsumerTag: consumerTag})
}

const consumerTag = "only"

func (s *session) onDeliver(raw *client.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &delivery{at: s.now(), to: s, queue: s.queue, tag: raw.Tag, redelivered: raw.Redelivered}
	var properties wire.Properties
	if err := properties.Parse(raw.Properties); err != nil {
		s.violate(s.history.subject, d.at, "%s delivered bad properties: %v", s.queue, err)
	}
	if field, found := wire.FindField(properties.Headers, "x-last-death-reason"); found {
		d.death = string(field.Value)
	}
	s.history.deliver(d, raw.Body)
	s.inbox = append(s.inbox, d)
}

func (s *session) onCancel(string) { s.locked(func() { s.cancelled = true }) }

// A verdict is what a consumer does with a delivery.
type verdict int

const (
	ack verdict = iota
	keep
	requeue
	reject
)

func ackAll(*delivery) verdict { return ack }

// settle goes through the deliveries that the session holds, in order.
func (s *session) settle(decide func(*delivery) verdict) {
	if !s.alive() {
		return
	}
	batch := s.channel.NewBatch()
	var kept []*delivery
	s.mu.Lock()
	for _, d := range s.inbox {
		switch m := d.message; decide(d) {
		case ack:
			m.acked = cmp.Or(m.acked, s.now())
			batch.Ack(d.tag, false)
		case keep:
			kept = append(kept, d)
		case requeue:
			batch.Nack(d.tag, false, true)
		case reject:
			m.rejected = cmp.Or(m.rejected, s.now())
			batch.Nack(d.tag, false, false)
		}
	}
	s.inbox = kept
	s.mu.Unlock()
	_ = batch.Flush() // a failure ends the channel
}
