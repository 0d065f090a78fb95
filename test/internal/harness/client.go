package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Name returns a name that no other test uses, on any broker.
func Name() string { return "siltmq-test-" + rand.Text() }

// Client is an amqp091-go connection with one channel in confirm mode. Its own
// methods fail the test on an error.
type Client struct {
	*amqp.Channel
	Conn *amqp.Connection
	t    testing.TB
}

// Connect opens a connection that lasts until the end of the test.
func Connect(t testing.TB, url string) *Client {
	t.Helper()
	conn, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := amqp.DefaultDial(Patience)(network, address)
		if err == nil {
			// The library would wait for ever for a reply that does not come.
			watchdog := time.AfterFunc(6*Patience, func() { _ = socket.Close() })
			t.Cleanup(func() { watchdog.Stop() })
		}
		return socket, err
	}})
	Check(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) }) // the test may have ended it
	return (&Client{Conn: conn, t: t}).Sibling()
}

// Sibling opens another channel on the same connection.
func (c *Client) Sibling() *Client {
	c.t.Helper()
	ch, err := c.Conn.Channel()
	Check(c.t, err)
	Check(c.t, ch.Confirm(false))
	return &Client{Channel: ch, Conn: c.Conn, t: c.t}
}

// DurableQueue declares a durable queue and binds it to the exchanges with an
// empty key.
func (c *Client) DurableQueue(name string, exchanges ...string) {
	c.t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, nil)
	Check(c.t, err)
	for _, exchange := range exchanges {
		Check(c.t, c.QueueBind(name, "", exchange, false, nil))
	}
}

// Persistent returns a persistent message.
func Persistent(body []byte) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
}

// Send publishes messages and waits for their confirms.
func (c *Client) Send(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		var err error
		confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, m)
		Check(c.t, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for i, confirm := range confirms {
		if acked, err := confirm.WaitContext(ctx); !acked {
			c.t.Fatalf("message %d of %d was not confirmed (%v; channel closed: %t)", i+1, len(messages), err, c.IsClosed())
		}
	}
}

// SendText is Send for persistent messages with these bodies.
func (c *Client) SendText(exchange, key string, bodies ...string) {
	c.t.Helper()
	var messages []amqp.Publishing
	for _, body := range bodies {
		messages = append(messages, Persistent([]byte(body)))
	}
	c.Send(exchange, key, messages...)
}

// Subscribe starts a consumer that must acknowledge. Prefetch 0 is unlimited.
func (c *Client) Subscribe(queue string, prefetch int) <-chan amqp.Delivery {
	c.t.Helper()
	Check(c.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "", false, false, false, false, nil)
	Check(c.t, err)
	return deliveries
}

// Take gets a message that must be waiting, and leaves it unacknowledged.
func (c *Client) Take(queue string) amqp.Delivery {
	c.t.Helper()
	d, found, err := c.Get(queue, false)
	Check(c.t, err)
	if !found {
		c.t.Fatalf("queue %s is empty", queue)
	}
	return d
}

// Label returns the body of d, followed by * if it is flagged as redelivered.
func Label(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// Drain empties the queue and returns the Label of each message.
func (c *Client) Drain(queue string) (labels []string) {
	c.t.Helper()
	for {
		d, found, err := c.Get(queue, true)
		Check(c.t, err)
		if !found {
			return labels
		}
		labels = append(labels, Label(d))
	}
}

// WantDrained empties the queue, which must hold messages with just these labels.
func (c *Client) WantDrained(queue string, want ...string) {
	c.t.Helper()
	if got := c.Drain(queue); !slices.Equal(got, want) {
		c.t.Fatalf("queue %s held %q, want %q", queue, got, want)
	}
}

// AwaitCounts waits until the queue has so many ready messages and consumers.
func (c *Client) AwaitCounts(queue string, ready, consumers int) {
	c.t.Helper()
	Eventually(c.t, func() error {
		q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
		Check(c.t, err)
		if q.Messages != ready || q.Consumers != consumers {
			return fmt.Errorf("queue %s has %d ready and %d consumers, want %d and %d", queue, q.Messages, q.Consumers, ready, consumers)
		}
		return nil
	})
}

// HasQueue reports whether the queue exists, whoever owns it.
func (c *Client) HasQueue(name string) bool {
	c.t.Helper()
	return c.exists(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
}

// HasExchange reports whether the exchange exists.
func (c *Client) HasExchange(name string) bool {
	c.t.Helper()
	return c.exists(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil)
	})
}

func (c *Client) exists(declare func(*amqp.Channel) error) bool {
	c.t.Helper()
	ch := c.Sibling().Channel
	err := declare(ch)
	if code := Code(err); code == amqp.NotFound || code == amqp.ResourceLocked {
		return code == amqp.ResourceLocked
	}
	Check(c.t, errors.Join(err, ch.Close()))
	return true
}

// Code returns the reply code in err, or 0.
func Code(err error) int {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e != nil {
		return e.Code
	}
	return 0
}
