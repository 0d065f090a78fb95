package broker

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
)

// paceWait is the longest that one batch waits for an outlet to catch up.
const paceWait = 100 * time.Millisecond

// outlet publishes messages of the broker's own, in order: events, or the firehose's
// copies. Their makers may hold a queue's lock, and must not depend on the queues
// that these go to. So the messages wait here, for a goroutine that exists while
// there are any. Past a bound they are dropped and counted.
type outlet struct {
	broker *Broker
	reason drops.Reason
	// limit is the bytes that may wait or be under way.
	limit int
	// obeysAlarms has it wait like a client's publishes.
	obeysAlarms bool

	mu      sync.Mutex
	waiting []ownMessage
	bytes   int
	sending bool
	// relieved is closed when a round of sending ends. It is nil unless pace waits for that.
	relieved chan struct{}
	// stalled says that pace has waited in vain in this round.
	stalled bool
}

type ownMessage struct {
	vhost string
	Publishing
}

// size counts what holds the message too.
func (m *ownMessage) size() int { return 256 + len(m.RoutingKey) + len(m.Properties) + len(m.Body) }

// add never blocks. It copies the body only if there is room.
func (o *outlet) add(m ownMessage) {
	o.mu.Lock()
	fits := o.bytes+m.size() <= o.limit
	if fits {
		m.Body = slices.Clone(m.Body)
		o.waiting = append(o.waiting, m)
		o.bytes += m.size()
		if !o.sending {
			o.sending = true
			o.broker.later(0, o.sendAll)
		}
	}
	o.mu.Unlock()
	if !fits {
		o.drop(m.vhost, 1)
	}
}

func (o *outlet) drop(vhost string, count int) {
	o.broker.config.Drops.Record(drops.NoQueue, o.reason, int64(count), func() []any { return []any{"vhost", vhost} })
}

// pace slows a caller that holds no lock down to the outlet's rate, as long as that has one.
func (o *outlet) pace() {
	o.mu.Lock()
	if o.bytes <= o.limit/2 || o.stalled {
		o.mu.Unlock()
		return
	}
	if o.relieved == nil {
		o.relieved = make(chan struct{})
	}
	relieved := o.relieved
	o.mu.Unlock()
	select {
	case <-relieved:
	case <-time.After(paceWait):
		o.mu.Lock()
		defer o.mu.Unlock()
		o.stalled = o.relieved == relieved
	}
}

func (o *outlet) sendAll() {
	sent := 0
	for {
		messages := o.nextRound(sent)
		if messages == nil {
			return
		}
		sent = 0
		byVHost := map[string][]Publishing{}
		for i := range messages {
			m := &messages[i]
			sent += m.size()
			byVHost[m.vhost] = append(byVHost[m.vhost], m.Publishing)
		}
		for vhost, list := range byVHost {
			o.drop(vhost, o.send(vhost, list))
		}
	}
}

// nextRound gives back the bytes of the last, and returns nil if the goroutine is to end.
func (o *outlet) nextRound(sent int) (messages []ownMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bytes -= sent
	o.stalled = false
	if o.relieved != nil {
		close(o.relieved)
		o.relieved = nil
	}
	messages, o.waiting = o.waiting, nil
	o.sending = messages != nil
	return messages
}

// outletBatchMemory bounds one write, however many queues the messages go to.
const outletBatchMemory = 4 << 20

// send returns how many of the messages it gave up.
func (o *outlet) send(vhost string, messages []Publishing) (failed int) {
	b := o.broker
	session, err := b.ConnectTrusted(vhost, nil)
	if err != nil {
		return 0 // the vhost is gone, with all that listened
	}
	defer session.Close()
	p := session.NewPublisher(b.closing, nil)
	p.untraced = true
	for len(messages) > 0 && o.awaitService() {
		taken, err := p.AddPart(messages, outletBatchMemory)
		messages = messages[taken:]
		if err != nil && !errors.Is(err, errNoLease) {
			messages = messages[1:]
			failed++
		}
		outcome := make(chan int, 1)
		p.Send(func(refused []int, err error) {
			if err != nil {
				outcome <- taken
			} else {
				outcome <- len(refused)
			}
		})
		select {
		case n := <-outcome:
			failed += n
		case <-b.closing:
		}
	}
	return failed
}

// awaitService waits for a lease, and for the end of any alarm that the outlet obeys. It returns false if the Broker closes first.
func (o *outlet) awaitService() bool {
	b := o.broker
	for {
		select {
		case <-b.closing:
			return false
		default:
		}
		alarm := b.Alarm()
		if alarm == nil || !o.obeysAlarms && !slices.Contains(alarm.Resources, Lease) {
			return true
		}
		select {
		case <-alarm.Changed:
		case <-b.closing:
		}
	}
}
