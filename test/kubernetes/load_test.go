//go:build tools && linux

package kubernetes

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	queueName = "orders"
	// The load is a burst every pace, which bounds what it stores.
	burst    = 10
	pace     = 10 * time.Millisecond
	bodySize = 256
)

// load publishes numbered messages through the clients' Service, and reconnects as an application would.
type load struct {
	t    *testing.T
	set  *statefulSet
	stop func()
	// count is the length of confirmed, which is the goroutine's own until it stops.
	count     atomic.Int64
	confirmed []uint64
	next      uint64
}

func startLoad(s *statefulSet) *load {
	client := harness.Connect(s.t, s.endpoints()[0])
	_, err := client.QueueDeclare(queueName, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(s.t, err)
	check(s.t, client.Conn.Close())

	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	l := &load{t: s.t, set: s, stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pace) {
			if urls := s.endpoints(); len(urls) > 0 {
				l.publish(ctx, urls[rand.N(len(urls))])
			}
		}
	})
	s.t.Cleanup(l.stop)
	return l
}

// publish goes on until the connection fails or ctx ends.
func (l *load) publish(ctx context.Context, url string) {
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: amqp.DefaultDial(dialTimeout), Heartbeat: time.Second})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }()
	channel, err := conn.Channel()
	if err != nil || channel.Confirm(false) != nil {
		return
	}
	for ; ctx.Err() == nil; time.Sleep(pace) {
		confirms := map[uint64]*amqp.DeferredConfirmation{}
		for range burst {
			l.next++
			confirms[l.next], err = channel.PublishWithDeferredConfirm("", queueName, false, false, harness.Persistent(harness.Body(l.next, bodySize)))
			if err != nil {
				return
			}
		}
		for number, confirm := range confirms {
			if acked, _ := confirm.WaitContext(ctx); acked {
				l.confirmed = append(l.confirmed, number)
				l.count.Add(1)
			}
		}
	}
}

// awaitProgress waits for confirms of messages that are yet to be sent.
func (l *load) awaitProgress() {
	l.t.Helper()
	want := l.count.Load() + 3*burst
	harness.Eventually(l.t, func() error {
		if got := l.count.Load(); got < want {
			return fmt.Errorf("%d messages are confirmed, want %d", got, want)
		}
		return nil
	})
}

// wantAllFrom consumes until it has had every message that the stopped load was confirmed.
func (l *load) wantAllFrom(url string) {
	missing := map[uint64]bool{}
	for _, number := range l.confirmed {
		missing[number] = true
	}
	defer func() {
		l.t.Logf("%d messages were confirmed, and %d of them are missing", len(l.confirmed), len(missing))
	}()
	deliveries := harness.Connect(l.t, url).Subscribe(queueName, 1000)
	for len(missing) > 0 {
		d := harness.Receive(l.t, deliveries)
		number, intact := harness.Number(d.Body)
		if !intact {
			l.t.Fatalf("message %d is damaged", number)
		}
		delete(missing, number)
		check(l.t, d.Ack(false))
	}
}
