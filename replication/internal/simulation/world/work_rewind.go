//go:build simulation

package world

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// rewinding is the workload whose queues have a past. past.go has what is expected of that.
const rewinding = "rewind"

func (m mix) rewinds() bool {
	return slices.ContainsFunc(m.workloads, func(w workload) bool { return w.name == rewinding })
}

// A rewinder is the operator of one queue, and its only consumer. It looks at the
// queue, does one thing to it, looks again through the same node, and compares.
type rewinder struct {
	*actor
	*pastModel
	// copies is the queue that it rewinds into.
	copies string
}

// startRewind has messages leave their queues in every way, and brings them back. The queues share the bodies.
func startRewind(a *actor) {
	models := make([]*pastModel, 1+a.random.IntN(3))
	histories := make([]*history, len(models))
	for i := range models {
		name := fmt.Sprint(a.subject, ".", i)
		histories[i] = a.newHistory()
		window := oneOf(a.random, 0, 4*time.Second, time.Hour, time.Hour)
		a.setWindow(name, "^"+name+"$", window)
		if i == 0 { // so that no message is returned
			histories[i].replicated = true
			a.request("/", quorumQueue(name, nil))
		} else {
			a.keepDeclared(a.eitherQueue(histories[i], name, nil))
		}
		a.request("/", quorumQueue(name+".copies", nil))
		models[i] = &pastModel{history: histories[i], queue: name, window: window, fates: map[*message]*fate{}}
	}
	a.locked(func() {
		alone := make([]func(*message) bool, len(histories))
		for i, h := range histories {
			alone[i] = h.mayRefuse
		}
		expectFanout(histories)
		for i, model := range models {
			model.expectPast(alone[i])
		}
	})
	compose := func(a *actor) *message { return a.newMessageForAll(models) }
	a.startPublishers(1, "/", compose)
	for _, model := range models {
		a.spawn(&a.producers, func(a *actor) {
			r := rewinder{actor: a, pastModel: model, copies: model.queue + ".copies"}
			r.run()
		})
	}
	a.atEnd("the pasts to be given up", func() error { return a.giveUpPasts(models) })
}

func (a *actor) setWindow(name, pattern string, window time.Duration) {
	policy := meta.Policy{
		VHost: "/", Name: name, Operator: true, Pattern: pattern, ApplyTo: "queues",
		Definition: fmt.Appendf(nil, `{"rewind-window": %d}`, window.Milliseconds()),
	}
	a.administer(fmt.Sprint("giving ", pattern, " a window of ", window), func(b *broker.Broker) error { return b.Put(policy) })
}

// newMessageForAll returns a message that may have a time to live, and a header to filter by.
func (a *actor) newMessageForAll(models []*pastModel) *message {
	m := a.newMessage(models[0].history, "", models[0].queue)
	var others []any
	for _, model := range models[1:] {
		others = append(others, model.queue)
		a.addTwin(m, model.history, model.queue)
	}
	m.properties.Flags |= wire.FlagHeaders
	m.properties.Headers = wire.AppendField(nil, "CC", others)
	if isOdd(m) {
		m.properties.Headers = wire.AppendField(m.properties.Headers, oddHeader, true)
	}
	if a.oneIn(8) {
		wait := a.between(time.Millisecond, 3*time.Second).Truncate(time.Millisecond)
		m.properties.Flags |= wire.FlagExpiration
		m.properties.Expiration = strconv.AppendInt(nil, wait.Milliseconds(), 10)
		a.locked(func() {
			for _, twin := range append([]*message{m}, m.twins...) {
				twin.wait = wait
			}
		})
	}
	return m
}

const oddHeader = "odd"

func isOdd(m *message) bool { return m.id%2 == 1 }

// giveUpPasts leaves a short window to run out. Only what is kept for long is told to go.
func (a *actor) giveUpPasts(models []*pastModel) error {
	for _, model := range models {
		if model.window > patience {
			model.window = 0
			a.setWindow(model.queue, "^"+model.queue+"$", 0)
		}
	}
	return a.onEach(func(n *node) error {
		for _, model := range models {
			q := n.broker.Queue("/", model.queue)
			if q == nil {
				continue
			}
			if q.Status().Kept.Purge.At != 0 {
				n.giveWay(1 << 40)
			}
			if kept, _ := q.KeptHere(); kept > 0 {
				return fmt.Errorf("%s keeps %d messages", model.queue, kept)
			}
		}
		return nil
	})
}

func (r *rewinder) run() {
	for r.pause(retryPause) {
		n := r.anyNode()
		before, err := r.look(n)
		for err == nil && !r.oneIn(8) && r.pause(time.Second) {
			before, err = r.step(n, before)
		}
		r.note("%s is left alone on %s: %v", r.queue, n.name, answer(err))
	}
	r.finish()
}

// step does one thing, and returns how the queue looks afterwards.
func (r *rewinder) step(n *node, before *view) (*view, error) {
	switch r.random.IntN(10) {
	case 0:
		r.announce(n)
		if err := r.purging(func() error { return r.purge(n, r.queue) }); err != nil {
			return nil, err
		}
	case 1, 2:
		return r.purgeAndUndo(n, before)
	case 3, 4, 5:
		r.consume(n)
	case 6:
		return r.rewindIntoCopies(n, before)
	default:
		return r.rewind(n, before, r.drawRewind())
	}
	return r.look(n)
}

// finish brings back all that is kept, and then consumes all.
func (r *rewinder) finish() {
	for r.exists(r.queue) {
		n := r.anyNode()
		v, err := r.look(n)
		if err == nil {
			_, err = r.rewind(n, v, broker.MoveRequest{})
		}
		if err == nil || r.excusesAll() {
			break
		}
		r.sleep(retryPause)
	}
	r.request("/", &wire.QueuePurge{Queue: r.copies})
	r.startConsumers(1, consumer{history: r.history, queue: r.queue, decide: func(_ *actor, d *delivery) verdict {
		return r.settling(d, ack)
	}})
}

// excusesAll reports whether the queue may hold damaged messages that no rewind gets past.
func (r *rewinder) excusesAll() (damaged bool) {
	r.locked(func() { damaged = slices.ContainsFunc(r.history.messages, r.isDamaged) })
	return damaged
}

func (r *rewinder) purge(n *node, name string) error {
	s := r.connectWith(n, "/", &wire.QueuePurge{Queue: name})
	r.note("%s is purged through %s: %v", name, n.name, s != nil)
	if s == nil {
		return errors.New("the purge failed")
	}
	s.close()
	return nil
}

// consume settles some messages, in any order and in every way.
func (r *rewinder) consume(n *node) {
	s := r.connect(n, "/")
	if s == nil {
		return
	}
	defer s.close()
	if s.consume(r.history, r.queue, oneOf(r.random, 5, 30, 200)) != nil {
		return
	}
	for range 1 + r.random.IntN(3) {
		r.sleep(500 * time.Millisecond)
		s.settle(func(d *delivery) verdict {
			return r.settling(d, oneOf(r.random, ack, ack, ack, ack, ack, reject, keep, requeue))
		})
	}
}

func (r *rewinder) purgeAndUndo(n *node, before *view) (*view, error) {
	var purge queue.UndoablePurge
	r.announce(n)
	began := r.now()
	err := r.purging(func() (err error) {
		purge, err = asUser(n, func(s *broker.Session) (queue.UndoablePurge, error) { return s.PurgeQueueUndoably(r.queue) })
		return err
	})
	r.note("%s is purged undoably through %s: %+v, %v", r.queue, n.name, purge, answer(err))
	if err != nil {
		return nil, err
	}
	r.requireAllUpgraded("a purge was made undoable")
	r.sleep(oneOf(r.random, 0, time.Second, 6*time.Second))
	undo := rewindRun{request: broker.MoveRequest{Past: queue.Past{Purge: purge.At}}}
	if err := r.move(n, &undo); err != nil {
		return nil, err
	}
	after, err := r.look(n)
	if err == nil {
		r.locked(func() { r.checkUndo(before, after, began) })
		r.count("rewind: purges undone", 1)
	}
	return after, err
}

func (r *rewinder) drawRewind() (request broker.MoveRequest) {
	if r.oneIn(2) && !r.mix.has("clock-step") { // which misdates arrivals
		request.Past.Since = time.Now().Add(-r.between(0, 15*time.Second)).UnixMilli()
	}
	if r.oneIn(4) {
		request.Past.Why = new(oneOf(r.random, leaving.Acknowledged, leaving.Rejected, leaving.Expired, leaving.Purged))
	}
	if r.oneIn(3) {
		request.Filter.Header = oddHeader
	}
	request.Rate = oneOf[int64](r.random, 0, 30, 200) // a slow one takes many steps, for faults to fall between
	return request
}

// rewind is one in place, at times with a consumer at work.
func (r *rewinder) rewind(n *node, before *view, request broker.MoveRequest) (*view, error) {
	run := rewindRun{request: request}
	consumed := make(chan struct{})
	beside := rewinder{actor: r.fork(r.subject), pastModel: r.pastModel}
	consumes := r.oneIn(3)
	go func() {
		defer close(consumed)
		if consumes {
			beside.consume(n)
		}
	}()
	err := r.move(n, &run)
	<-consumed
	if err != nil {
		return nil, err
	}
	after, err := r.look(n)
	if err == nil {
		r.locked(func() { r.checkRewind(before, after, &run) })
	}
	return after, err
}

func (r *rewinder) rewindIntoCopies(n *node, before *view) (*view, error) {
	if err := r.purge(n, r.copies); err != nil {
		return nil, err
	}
	run := rewindRun{request: r.drawRewind()}
	run.request.Destination = r.copies
	if err := r.move(n, &run); err != nil {
		return nil, err
	}
	copies, err := r.browse(n, r.copies, nil)
	if err != nil {
		return nil, err
	}
	after, err := r.look(n)
	if err == nil {
		r.locked(func() { r.checkCopies(before, after, copies, &run) })
	}
	return after, err
}

// move runs a rewind to its end, and fails unless that is a success.
func (r *rewinder) move(n *node, run *rewindRun) error {
	run.request.Action = broker.MoveRewind
	run.request.Queue = r.queue
	run.began = r.now()
	r.announce(n)
	status, err := asUser(n, func(s *broker.Session) (broker.MoveStatus, error) {
		status, err := s.StartMove(run.request)
		for err == nil && status.State == broker.MoveRunning && !n.stopping.Load() && !n.dead.Load() {
			time.Sleep(20 * time.Millisecond)
			all := n.broker.Moves()
			status = all[slices.IndexFunc(all, func(m broker.MoveStatus) bool { return m.ID == status.ID })]
		}
		return status, err
	})
	if err == nil && status.State != broker.MoveDone {
		err = errors.New(cmp.Or(status.Error, string(status.State)))
	}
	r.note("%s is rewound through %s since %.3f (%v): %d moved, %v", r.queue, n.name, run.began.Seconds(), run, status.Moved, answer(err))
	if hasNoPast(err) {
		return nil
	}
	if err != nil {
		r.count("rewind: rewinds that failed", 1)
		r.locked(func() { r.unsure = true })
	}
	return err
}

// asUser runs f inside a node, as its HTTP API would.
func asUser[T any](n *node, f func(*broker.Session) (T, error)) (T, error) {
	return inspect(n, nil, func() (none T, err error) {
		s, err := n.broker.ConnectTrusted("/", nil)
		if err != nil {
			return none, err
		}
		defer s.Close()
		return f(s)
	})
}
