package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	defaultDuration = 10 * time.Second
	maxConnections  = 10_000
	maxQueues       = 100_000
	maxSize         = 128 << 20
	maxWindow       = 1_000_000
	maxRate         = 1_000_000_000
	maxNameLength   = 240 // leaves room for a queue's number

	randomBody = "random"
	jsonBody   = "json"

	classicQueue = "classic"
	quorumQueue  = "quorum"
)

// Config describes a run. Start from Defaults.
type Config struct {
	URL       string // amqp:// or amqps://
	Producers int    // publishing connections; 0 drains Queue
	Consumers int    // consuming connections; 0 only publishes
	Queues    int    // each producer sends to them in turn
	Fanout    bool   // send every message to all queues instead
	Queue     string // name of the queue, or prefix of several; random if empty
	Keep      bool   // leave the queues in place

	QueueType string // of the queues it declares: "classic" or "quorum"
	Driver    string // the client: "codec", which is ours, or "amqp091"
	Body      string // "random", or "json" for text that compresses

	Size          int  // body bytes, at least 16
	Transient     bool // delivery mode 1 instead of 2
	ConfirmWindow int  // unconfirmed messages per producer; 0 turns confirms off
	Prefetch      int  // per consumer and queue; 0 is unlimited
	Rate          int  // messages a second over all producers; 0 is unlimited
	Burst         int  // messages of one producer that are due together at a Rate; 0 means 1

	// Publishing ends after Duration or Messages, whichever comes first, and
	// after 10 s if both are 0. A drain ends after Messages or, if that is 0,
	// after the backlog it found.
	Duration time.Duration
	Messages int64

	// Timeout is how long the broker may owe an answer and make no progress.
	Timeout time.Duration
}

// Defaults returns the standard workload: one producer and one consumer of
// persistent 1 KiB messages on a durable queue of a local broker.
func Defaults() Config {
	return Config{
		URL:       "amqp://127.0.0.1:5672/",
		Producers: 1, Consumers: 1, Queues: 1,
		QueueType: classicQueue, Driver: codecDriver, Body: randomBody,
		Size: 1024, ConfirmWindow: 2000, Prefetch: 2000,
		Timeout: 10 * time.Second,
	}
}

// oneOf also accepts nothing, which stands for the first choice.
func oneOf(name, value string, choices ...string) error {
	if value != "" && !slices.Contains(choices, value) {
		return fmt.Errorf("--%s must be %s, not %q", name, strings.Join(choices, " or "), value)
	}
	return nil
}

// validateEach checks what is wrong with a setting whatever the others are.
func (c Config) validateEach() error {
	for _, n := range []struct {
		name             string
		value, low, high int
	}{
		{name: "producers", value: c.Producers, low: 0, high: maxConnections},
		{name: "consumers", value: c.Consumers, low: 0, high: maxConnections},
		{name: "queues", value: c.Queues, low: 1, high: maxQueues},
		{name: "size", value: c.Size, low: stampSize, high: maxSize},
		{name: "confirm-window", value: c.ConfirmWindow, low: 0, high: maxWindow},
		{name: "prefetch", value: c.Prefetch, low: 0, high: math.MaxUint16},
		{name: "rate", value: c.Rate, low: 0, high: maxRate},
		{name: "burst", value: c.Burst, low: 0, high: maxWindow},
	} {
		if n.value < n.low || n.value > n.high {
			return fmt.Errorf("--%s must be from %d to %d, not %d", n.name, n.low, n.high, n.value)
		}
	}
	switch {
	case c.Messages < 0 || c.Messages > mask40:
		return fmt.Errorf("--messages must be from 0 to %d, not %d", int64(mask40), c.Messages)
	case c.Duration < 0:
		return errors.New("--duration must not be negative")
	case c.Timeout <= 0:
		return errors.New("--timeout must be positive")
	case len(c.Queue) > maxNameLength:
		return fmt.Errorf("--queue must be at most %d bytes", maxNameLength)
	}
	return cmp.Or(oneOf("queue-type", c.QueueType, classicQueue, quorumQueue),
		oneOf("driver", c.Driver, codecDriver, libraryDriver), oneOf("body", c.Body, randomBody, jsonBody))
}

func (c Config) validate() error {
	switch err := c.validateEach(); {
	case err != nil:
		return err
	case c.Producers == 0 && c.Consumers == 0:
		return errors.New("--producers and --consumers cannot both be 0")
	case c.Producers == 0 && c.Queue == "":
		return errors.New("--producers 0 needs --queue to name the backlog to drain")
	case c.Keep && c.Queue == "":
		return errors.New("--keep needs --queue to name the queue")
	}
	return nil
}

// overtime is how long after Duration a producer may send what was due within it.
func (c Config) overtime() time.Duration { return min(c.Duration, c.Timeout) }

// copies is how many deliveries one publish causes.
func (c Config) copies() int64 {
	if c.Fanout {
		return int64(c.Queues)
	}
	return 1
}

// stride is how far apart one producer's sequence numbers are in one queue.
func (c Config) stride() uint64 {
	if c.Fanout {
		return 1
	}
	return uint64(c.Queues)
}
