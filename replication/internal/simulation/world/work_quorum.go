//go:build simulation

package world

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/simulation/queuemodel"
)

// startQuorum checks one quorum queue against a model. Its consumers, one on each
// node, use the core directly: only there does a delivery tell its place in the queue.
func startQuorum(a *actor) {
	h := a.newHistory()
	h.replicated = true
	a.request("/", quorumQueue(a.subject, nil))
	a.startPublishers(3, "/", func(a *actor) *message { return a.newMessage(h, "", a.subject) })
	for i := range a.mix.nodes {
		a.spawn(&a.consumers, func(a *actor) {
			for a.pause(retryPause) {
				n := a.member(nodeName(i))
				inside := a.fork(a.subject)
				_ = n.ask(func() error { return inside.consumeInside(n, h) }) // it fails while there is no leader
			}
		})
	}
	a.atEnd("each node's consumer to be attached, once", func() error {
		return a.onEach(func(n *node) error {
			status, err := n.status(meta.Queue{VHost: "/", Name: h.subject})
			if err == nil && status.Consumers != a.mix.nodes {
				err = fmt.Errorf("there are %d", status.Consumers)
			}
			return err
		})
	})
	a.audits = append(a.audits, h.auditAgainstModel)
}

// pollingSink needs no waking.
type pollingSink struct{ cancelled atomic.Bool }

func (*pollingSink) Wake()        {}
func (s *pollingSink) Cancelled() { s.cancelled.Store(true) }

// consumeInside holds deliveries for a while, settles them out of order, and requeues some.
func (a *actor) consumeInside(n *node, h *history) error {
	core, err := n.broker.ConnectTrusted("/", nil)
	if err != nil {
		return err
	}
	defer core.Close()
	channel, err := core.OpenChannel(1)
	if err != nil {
		return err
	}
	defer channel.Close()
	sink := new(pollingSink)
	c, err := channel.Consume(broker.Subscription{Queue: h.subject, Prefetch: 20}, sink)
	if err != nil {
		return err
	}
	defer c.Cancel()
	settler := core.NewPublisher(n.died, nil)
	to := &session{node: n}
	ending := func() bool {
		return n.dead.Load() || n.stopping.Load() || n.forgotten.Load() || a.consumers.life.Err() != nil
	}
	var unacked []*delivery
	for ; !ending(); a.sleep(600 * time.Millisecond) {
		if a.consumers.suspended.Load() {
			continue
		}
		_, err := c.Read(1<<20, func(raw *queue.Delivery) {
			a.mu.Lock()
			defer a.mu.Unlock()
			if !n.dead.Load() {
				d := &delivery{at: a.now(), to: to, queue: h.subject, redelivered: raw.Redelivered, place: raw.ID}
				h.deliver(d, raw.Body)
				unacked = append(unacked, d)
			}
		})
		if (err != nil || sink.cancelled.Load()) && !ending() {
			a.fail("the consumer on %s was ended (error: %v)", n.name, err)
		}
		before := len(unacked)
		unacked = slices.DeleteFunc(unacked, func(d *delivery) bool {
			switch shuffle(a, d) {
			case keep:
				return false
			case requeue:
				settler.Settle(&c.Source, queue.Requeue, []uint64{d.place})
			default:
				a.locked(func() { d.message.acked = cmp.Or(d.message.acked, a.now()) })
				settler.Settle(&c.Source, queue.Ack, []uint64{d.place})
			}
			return true
		})
		if len(unacked) < before {
			settler.Send(func([]int, error) {})
		}
	}
	return nil
}

// storedOrder returns the ids of the messages that were stored, in the queue's order. Each
// must have one place, behind that of its publisher's previous message.
func (h *history) storedOrder() (order []int) {
	previous := map[*session]*message{}
	byPlace := map[uint64]*message{}
	for _, m := range h.messages {
		before := previous[m.session]
		previous[m.session] = m
		if len(m.deliveries) == 0 {
			continue
		}
		place := m.deliveries[0].place
		switch {
		case slices.ContainsFunc(m.deliveries, func(d *delivery) bool { return d.place != place }):
			m.violated("is stored twice")
		case byPlace[place] != nil:
			m.violated("has the same place as %v", byPlace[place])
		case before != nil && (len(before.deliveries) == 0 || before.deliveries[0].place > place):
			m.violated("overtook %v, from the same publisher", before)
		}
		byPlace[place] = m
	}
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		order = append(order, byPlace[place].id)
	}
	return order
}

func (h *history) auditAgainstModel() {
	var operations []porcupine.Operation
	add := func(action queuemodel.Action, id int, from, to moment) {
		operations = append(operations, porcupine.Operation{Input: queuemodel.Step{Action: action, Message: id}, Call: int64(from), Return: int64(to)})
	}
	for _, m := range h.messages {
		if len(m.deliveries) == 0 {
			continue
		}
		storedBy := moment(math.MaxInt64)
		if m.outcome == confirmed {
			storedBy = m.answered
		}
		add(queuemodel.Publish, m.id, m.sent, storedBy)
		for _, d := range m.deliveries {
			action := queuemodel.Deliver
			if d.redelivered {
				action = queuemodel.Redeliver
			}
			add(action, m.id, d.at, d.at)
		}
		if m.acked != 0 {
			add(queuemodel.Ack, m.id, m.acked, m.acked)
		}
		if fresh := slices.DeleteFunc(slices.Clone(m.deliveries), func(d *delivery) bool { return d.redelivered }); len(fresh) > 1 {
			m.violated("was delivered twice without the redelivered flag") // the model would only say no
		}
	}
	end := h.now()
	add(queuemodel.FindEmpty, 0, end, end)
	if !porcupine.CheckOperations(queuemodel.New(h.storedOrder()), operations) {
		h.violate(h.subject, end, "the history is not that of an at-least-once queue")
	}
}
