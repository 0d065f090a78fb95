//go:build upgrade

package upgrade_test

import (
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// A message's number is its stream's index above its place in that stream.
const streamShift = 32

// audit compares what arrives with what was confirmed. Any goroutine may use it.
type audit struct {
	mu      sync.Mutex
	streams []*stream
	arrived map[uint64]bool
	// shardOf is the queue that each key of each exchange first arrived from.
	shardOf map[[2]string]string
	first   error
}

// stream is the messages of one publisher.
type stream struct {
	name string
	// next belongs to the publisher's goroutine, and the rest to the audit.
	next      uint64
	confirmed []uint64
	// latest is the highest number that has arrived, by queue.
	latest map[string]uint64
}

func (s *stream) nextNumber() uint64 {
	s.next++
	return s.next
}

func newAudit() *audit {
	return &audit{arrived: map[uint64]bool{}, shardOf: map[[2]string]string{}}
}

func (a *audit) newStream(name string) *stream {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := &stream{name: name, next: uint64(len(a.streams)) << streamShift, latest: map[string]uint64{}}
	a.streams = append(a.streams, s)
	return s
}

func (a *audit) confirm(number uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.streams[number>>streamShift]
	s.confirmed = append(s.confirmed, number)
}

func (a *audit) confirmedOf(s *stream) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(s.confirmed)
}

// deliver notes an arrival. With mayRepeat, it can be a redelivery.
func (a *audit) deliver(exchange, queue string, d *amqp.Delivery, mayRepeat bool) {
	if err := a.record(exchange, queue, d, mayRepeat); err != nil {
		a.fault("%s: %v", queue, err)
	}
}

func (a *audit) record(exchange, queue string, d *amqp.Delivery, mayRepeat bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	number, intact := harness.Number(d.Body)
	if !intact || number>>streamShift >= uint64(len(a.streams)) {
		return fmt.Errorf("message %#x was altered", number)
	}
	s := a.streams[number>>streamShift]
	key := [2]string{exchange, d.RoutingKey}
	switch {
	case a.arrived[number] && mayRepeat:
		return nil
	case a.arrived[number]:
		return fmt.Errorf("message %#x of %s was stored twice", number, s.name)
	case number < s.latest[queue]:
		return fmt.Errorf("message %#x of %s came after %#x", number, s.name, s.latest[queue])
	case a.shardOf[key] != "" && a.shardOf[key] != queue:
		return fmt.Errorf("the key %s also went to %s", d.RoutingKey, a.shardOf[key])
	}
	a.arrived[number] = true
	a.shardOf[key] = queue
	s.latest[queue] = number
	return nil
}

// missing names one of the stream's first count confirmed messages that has not arrived.
func (a *audit) missing(s *stream, count int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, number := range s.confirmed[:count] {
		if !a.arrived[number] {
			return fmt.Errorf("message %#x of %s was confirmed and has not arrived", number, s.name)
		}
	}
	return nil
}

func (a *audit) fault(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.first == nil {
		a.first = fmt.Errorf(format, args...)
	}
}

func (a *audit) firstFault() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.first
}
