package harness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// bystanderPause is the time between a confirm and the next publish. It keeps
// the probe's own load small, and is the most by which it underrates a stall.
const bystanderPause = 2 * time.Millisecond

// Bystander is a client that has nothing to do with what a test does to the
// broker. It publishes one persistent message at a time to a durable queue of
// its own, and times each confirm.
type Bystander struct {
	t    testing.TB
	stop func()

	// These are the goroutine's until stop returns.
	worst time.Duration
	err   error
}

// StartBystander returns once the first message is confirmed.
func StartBystander(t testing.TB, url string) *Bystander {
	t.Helper()
	c := Connect(t, url)
	name := "bystander-" + Name()
	// The limit keeps a long run from building a backlog.
	_, err := c.QueueDeclare(name, true, false, false, false, amqp.Table{"x-max-length": 10})
	Check(t, err)
	c.SendText("", name, "first")

	b := &Bystander{t: t}
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	b.stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	t.Cleanup(b.stop)
	go func() {
		defer close(stopped)
		for b.err == nil {
			b.err = b.probe(c, name)
			select {
			case <-stopping:
				return
			case <-time.After(bystanderPause):
			}
		}
	}()
	return b
}

func (b *Bystander) probe(c *Client, queue string) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	began := time.Now()
	confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, Persistent([]byte("probe")))
	if err != nil {
		return err
	}
	acked, err := confirm.WaitContext(ctx)
	b.worst = max(b.worst, time.Since(began))
	if err != nil {
		return fmt.Errorf("no confirm within %v", Patience)
	}
	if !acked {
		return errors.New("a message was refused, or the connection closed")
	}
	return nil
}

// Stop waits for the confirm that is outstanding, and returns the longest wait
// for one. It fails the test if a message was not confirmed.
func (b *Bystander) Stop() (worst time.Duration) {
	b.t.Helper()
	b.stop()
	if b.err != nil {
		b.t.Fatalf("the bystander was not served: %v", b.err)
	}
	return b.worst
}
