//go:build tools

package process_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolPublishersOfLargeMessagesAreBlockedByAFullDisk(t *testing.T) {
	const publishers, size = 24, 12 << 20
	for _, memory := range []string{"256MiB", "4GiB"} {
		t.Run(memory, func(t *testing.T) {
			b, _ := onTmpfs(t, "250m", "--total-memory", memory)
			b.Start()
			c := harness.Connect(t, b.URL)
			c.DurableQueue("q")
			body := harness.Body(1, size)
			blocks, outcomes := make(chan struct{}, 1), make(chan error, publishers)
			var running sync.WaitGroup
			defer running.Wait()
			defer b.Kill() // which ends the publishers
			for range publishers {
				p := harness.Connect(t, b.URL)
				notices := p.Conn.NotifyBlocked(make(chan amqp.Blocking, 1024))
				closed := p.Conn.NotifyClose(make(chan *amqp.Error, 1))
				running.Go(func() {
					for range notices {
						select {
						case blocks <- struct{}{}:
						default:
						}
					}
				})
				running.Go(func() {
					confirm, err := p.PublishWithDeferredConfirm("", "q", false, false, harness.Persistent(body))
					if err != nil || !confirm.Wait() {
						err = errors.Join(err, fmt.Errorf("not confirmed: %w", <-closed))
					}
					outcomes <- err
				})
			}
			harness.Receive(t, blocks)
			awaitLog(t, b, "publishers are blocked.*low_on=disk")
			deliveries := c.Subscribe("q", 1)
			for confirmed, received := 0, 0; confirmed < publishers || received < publishers; {
				select {
				case err := <-outcomes:
					check(t, err)
					confirmed++
				case d, open := <-deliveries:
					if _, intact := harness.Number(d.Body); !open || !intact {
						t.Fatalf("after %d messages came one of %d bytes", received, len(d.Body))
					}
					check(t, d.Ack(false))
					received++
				case <-time.After(harness.Patience):
					t.Fatalf("stuck with %d messages confirmed and %d received", confirmed, received)
				}
			}
		})
	}
}

// A delayed message is copied before anyone can consume it, so publishers must leave room for that.
func TestToolLargeDelayedMessagesLeaveRoomToFallDue(t *testing.T) {
	const publishers, each, size = 12, 2, 15 << 20
	for _, memory := range []string{"256MiB", "4GiB"} {
		t.Run(memory, func(t *testing.T) {
			b, _ := onTmpfs(t, "300m", "--total-memory", memory)
			b.Start()
			c := harness.Connect(t, b.URL)
			declareLater(t, c, amqp.Table{})
			queueWith(t, c, "q", amqp.Table{"x-queue-type": "quorum"}, "later")
			message := harness.Persistent(harness.Body(1, size))
			message.Headers = amqp.Table{"x-delay": 2000}
			var running sync.WaitGroup
			defer running.Wait()
			defer b.Kill() // which ends the publishers
			for range publishers {
				p := harness.Connect(t, b.URL)
				running.Go(func() {
					for range each {
						_ = p.Publish("later", "", false, false, message) // a failure shows as a missing delivery
					}
				})
			}
			deliveries := c.Subscribe("q", 1)
			for range publishers * each {
				check(t, harness.Receive(t, deliveries).Ack(false))
			}
		})
	}
}
