//go:build upgrade

package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	burst    = 8
	pause    = 50 * time.Millisecond
	bodySize = 200
	prefetch = 50
)

// usage says when a target's queues are consumed.
type usage int

const (
	// A backlog waits until the end, so it shows just what was stored, with no
	// redelivery to hide a duplicate behind.
	backlog usage = iota
	// A live target has a consumer on every node throughout.
	live
)

// load publishes to every target through every node, and tells its audit what
// was confirmed and what arrived. Its goroutines end with their connections.
type load struct {
	t          *testing.T
	audit      *audit
	targets    map[usage][]target
	publishers []*publisher
	// late are the targets that got one burst and have no publisher.
	late []target

	stopping   atomic.Bool
	publishing sync.WaitGroup
}

// publisher is one channel that publishes to one target.
type publisher struct {
	node   *harness.Broker
	to     target
	usage  usage
	stream *stream
	// doomed says that its node is about to go, and homeDown that its queue's is.
	doomed, homeDown atomic.Bool
}

func newLoad(t *testing.T) *load {
	l := &load{t: t, audit: newAudit(), targets: map[usage][]target{}}
	t.Cleanup(func() { l.stopping.Store(true) })
	return l
}

func (l *load) add(to target, u usage) { l.targets[u] = append(l.targets[u], to) }

// connect starts the publishers and consumers of a node that has just started.
func (l *load) connect(node *harness.Broker) {
	l.t.Helper()
	client := harness.Connect(l.t, node.URL)
	for u, targets := range l.targets {
		for _, to := range targets {
			if to.home != nil {
				l.awaitHome(client, to)
			}
			p := &publisher{node: node, to: to, usage: u, stream: l.audit.newStream(to.exchange + " through " + node.Name)}
			l.publishers = append(l.publishers, p)
			channel := client.Sibling().Channel
			l.publishing.Go(func() { l.publish(p, channel) })
			if u == live {
				l.consume(client, to, u)
			}
		}
	}
	l.endOutage(node)
}

// awaitHome waits until the client's node is in touch with a classic queue's.
func (l *load) awaitHome(client *harness.Client, to target) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		if !client.HasQueue(to.queues[0]) {
			return fmt.Errorf("%s cannot be reached", to.queues[0])
		}
		return nil
	})
}

// expectOutage comes before a node is stopped or killed.
func (l *load) expectOutage(node *harness.Broker) {
	for _, p := range l.publishers {
		if p.node == node {
			p.doomed.Store(true)
		}
		if p.to.home == node {
			p.homeDown.Store(true)
		}
	}
}

// endOutage waits until the node's classic queues take messages through the
// other nodes again. After that a nack is a fault once more.
func (l *load) endOutage(node *harness.Broker) {
	l.t.Helper()
	var returning []*publisher
	for _, p := range l.publishers {
		if p.to.home == node && !p.doomed.Load() {
			returning = append(returning, p)
		}
	}
	l.awaitConfirms(returning)
	for _, p := range returning {
		p.homeDown.Store(false)
	}
}

func (l *load) publish(p *publisher, channel *amqp.Channel) {
	for ; !l.stopping.Load(); time.Sleep(pause) {
		err := l.sendBurst(p.stream, channel, p.to)
		switch {
		case err == nil:
		case p.doomed.Load():
			return
		case errors.Is(err, errNacked) && p.homeDown.Load():
		default:
			l.audit.fault("%s: %v", p.stream.name, err)
			return
		}
	}
}

var errNacked = errors.New("a message was nacked")

// sendBurst publishes the stream's next messages and waits for their answers.
func (l *load) sendBurst(s *stream, channel *amqp.Channel, to target) (err error) {
	var numbers [burst]uint64
	var confirms [burst]*amqp.DeferredConfirmation
	for i := range burst {
		numbers[i] = s.nextNumber()
		message := harness.Persistent(harness.Body(numbers[i], bodySize))
		confirms[i], err = channel.PublishWithDeferredConfirm(to.exchange, fmt.Sprint("key", i), false, false, message)
		if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	for i, confirm := range confirms {
		acked, waitErr := confirm.WaitContext(ctx)
		switch {
		case acked:
			l.audit.confirm(numbers[i])
		case waitErr != nil:
			err = fmt.Errorf("waiting for a confirm: %w", waitErr)
		case channel.IsClosed():
			err = amqp.ErrClosed
		default:
			err = errNacked
		}
	}
	return err
}

// sendOnce sends a burst through each client, to be looked for at the end.
func (l *load) sendOnce(to target, clients []*harness.Client) {
	l.t.Helper()
	l.late = append(l.late, to)
	for i, client := range clients {
		s := l.audit.newStream(fmt.Sprintf("%s through n%d", to.exchange, i+1))
		if err := l.sendBurst(s, client.Channel, to); err != nil {
			l.t.Fatalf("%s: %v", s.name, err)
		}
	}
}

// consume runs a consumer on each of the target's queues. One that is cancelled
// or cut off just ends: the audit notices if no other takes over.
func (l *load) consume(client *harness.Client, to target, u usage) {
	l.t.Helper()
	for _, queue := range to.queues {
		deliveries := client.Sibling().Subscribe(queue, prefetch)
		go func() {
			for d := range deliveries {
				l.audit.deliver(to.exchange, queue, &d, u == live)
				if d.Ack(false) != nil {
					return
				}
			}
		}()
	}
}

// awaitConfirms waits until each publisher has had a burst confirmed that it had not yet begun.
func (l *load) awaitConfirms(publishers []*publisher) {
	l.t.Helper()
	wanted := map[*stream]int{}
	for _, p := range publishers {
		wanted[p.stream] = l.audit.confirmedOf(p.stream) + 2*burst
	}
	l.await(func() error {
		for s, want := range wanted {
			if got := l.audit.confirmedOf(s); got < want {
				return fmt.Errorf("confirms for %s have stopped at %d", s.name, got)
			}
		}
		return nil
	})
}

// awaitProgress waits until all that should be served now has had new messages
// confirmed and, where there are consumers, delivered.
func (l *load) awaitProgress() {
	l.t.Helper()
	var served []*publisher
	for _, p := range l.publishers {
		if !p.doomed.Load() && !p.homeDown.Load() {
			served = append(served, p)
		}
	}
	l.awaitConfirms(served)
	counts := map[*stream]int{}
	for _, p := range served {
		if p.usage == live {
			counts[p.stream] = l.audit.confirmedOf(p.stream)
		}
	}
	for s, count := range counts {
		l.await(func() error { return l.audit.missing(s, count) })
	}
}

// await is harness.Eventually, but it fails at once on a fault.
func (l *load) await(condition func() error) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		check(l.t, l.audit.firstFault())
		return condition()
	})
}

// finish ends the publishing, consumes the backlogs through node, and wants
// every confirmed message to have arrived.
func (l *load) finish(node *harness.Broker) {
	l.t.Helper()
	l.stopping.Store(true)
	l.publishing.Wait()
	client := harness.Connect(l.t, node.URL)
	stored := append(l.targets[backlog], l.late...)
	for _, to := range stored {
		l.consume(client, to, backlog)
	}
	total := 0
	for _, s := range l.audit.streams {
		count := l.audit.confirmedOf(s)
		l.await(func() error { return l.audit.missing(s, count) })
		total += count
	}
	// A duplicate could still be waiting behind the last confirmed message.
	for _, to := range stored {
		for _, queue := range to.queues {
			client.AwaitCounts(queue, 0, 1)
		}
	}
	check(l.t, l.audit.firstFault())
	l.t.Logf("all %d confirmed messages of %d publishers arrived in order", total, len(l.audit.streams))
}
