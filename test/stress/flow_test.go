//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// flow is a flowShape's messages and queues, and the record of what became of them.
type flow struct {
	flowShape
	id     int
	name   string // also that of its exchange
	stages [][]*queue
	byName map[string]*queue

	mu       sync.Mutex
	messages []message
}

type message struct {
	size, key, priority int
	expiration, delay   int // in milliseconds; 0 is none
	publisher           int

	// These change under the flow's lock.
	fate   fate
	sentAt time.Time
	burst  int // the first message of its burst
}

// fate is what a message's publisher knows.
type fate string

const (
	unsent     fate = ""
	unanswered fate = "unanswered"
	confirmed  fate = "confirmed" // or committed
	nacked     fate = "nacked"    // some queues may have it all the same
	rolledBack fate = "rolled back"
)

// distant is an expiration that no run reaches.
const distant = 3_600_000

type queue struct {
	*stageShape
	name   string
	stage  int
	key    int // in the first stage
	quorum bool

	// These change under the flow's lock.
	got    map[copyID]receipt
	newest map[lane]int // the last message that came for the first time
	// A kill can repeat a dead letter. duplicates counts the copies that were
	// settled twice since the kill, and so were in the queue twice.
	settledSinceKill map[copyID]bool
	duplicates       int
}

func (q *queue) countSettled(id copyID) {
	if q.settledSinceKill == nil {
		q.settledSinceKill = map[copyID]bool{}
	}
	if q.settledSinceKill[id] {
		q.duplicates++
	}
	q.settledSinceKill[id] = true
}

// copyID tells apart the copies of a message that meet in a queue, by the first
// and the last queue that they died in.
type copyID struct {
	message     int
	first, last *queue
}

// receipt is what a consumer did with a copy.
type receipt uint8

const (
	unseen receipt = iota
	held
	acked
	rejected
)

// lane is a set of messages whose order a queue keeps.
type lane struct{ publisher, priority int }

func newFlow(id int, s flowShape, d dice) *flow {
	f := &flow{flowShape: s, id: id, name: fmt.Sprint("f", id), byName: map[string]*queue{}}
	for stage := range s.Stages {
		var queues []*queue
		for i := range s.queuesIn(stage) {
			q := &queue{stageShape: &s.Stages[stage], name: fmt.Sprintf("%s.s%d.q%d", f.name, stage, i), stage: stage, key: i % s.Keys}
			q.quorum = q.QuorumEvery > 0 && i%q.QuorumEvery == 0
			q.got, q.newest = map[copyID]receipt{}, map[lane]int{}
			queues = append(queues, q)
			f.byName[q.name] = q
		}
		f.stages = append(f.stages, queues)
	}
	f.messages = make([]message, s.Messages)
	for i := range f.messages {
		m := &f.messages[i]
		m.size, m.key, m.publisher = d.between(s.MinSize, s.MaxSize), d.IntN(s.Keys), i%s.Publishers
		m.priority, m.expiration = d.IntN(s.Priorities+1), s.Expiration
		if s.Shuffled {
			m.expiration = pick(d, 0, distant+d.IntN(distant), d.between(1, s.Expiration), d.between(1, s.Expiration))
		}
		if s.Delay > 0 {
			m.delay = d.between(1, s.Delay)
		}
	}
	return f
}

// number is unique among all flows, and starts the message's body.
func (f *flow) number(message int) uint64 { return uint64(f.id)<<32 | uint64(message) }

func (f *flow) exchangeOf(stage int) string {
	if stage == 0 {
		return f.name
	}
	return fmt.Sprintf("%s.s%d", f.name, stage)
}

// definitions returns a definitions file that declares the flows.
func definitions(flows []*flow) harness.Object {
	var exchanges, queues, bindings []harness.Object
	for _, f := range flows {
		for stage, members := range f.stages {
			exchange := harness.Object{"vhost": "/", "name": f.exchangeOf(stage), "type": "direct", "durable": true}
			if stage > 0 {
				exchange["type"] = "fanout"
			} else if f.Delay > 0 {
				exchange["type"], exchange["arguments"] = "x-delayed-message", harness.Object{"x-delayed-type": "direct"}
			}
			exchanges = append(exchanges, exchange)
			for _, q := range members {
				queues = append(queues, harness.Object{"vhost": "/", "name": q.name, "durable": true, "arguments": f.argumentsOf(q)})
				bindings = append(bindings, harness.Object{
					"vhost": "/", "source": f.exchangeOf(stage), "destination": q.name, "destination_type": "queue", "routing_key": strconv.Itoa(q.key),
				})
			}
		}
	}
	return harness.Object{"exchanges": exchanges, "queues": queues, "bindings": bindings}
}

func (f *flow) argumentsOf(q *queue) harness.Object {
	arguments := harness.Object{}
	for name, value := range map[string]int{
		"x-max-priority": q.priorities(), "x-message-ttl": q.TTL, "x-max-length": q.MaxLength, "x-max-length-bytes": q.MaxBytes,
	} {
		if value > 0 {
			arguments[name] = value
		}
	}
	if q.quorum {
		arguments["x-queue-type"] = "quorum"
	}
	if q.limited() {
		arguments["x-overflow"] = q.Overflow
	}
	if f.deadLetters(q) {
		arguments["x-dead-letter-exchange"] = f.exchangeOf(q.stage + 1)
	}
	return arguments
}

func (f *flow) deadLetters(q *queue) bool { return q.stage+1 < len(f.stages) }

func (q *queue) priorities() int {
	if q.quorum {
		return 0
	}
	return q.MaxPriority
}

// describe needs the flow's lock.
func (f *flow) describe(c copyID) string {
	m := &f.messages[c.message]
	text := fmt.Sprintf("message %d (%s, %d bytes, expiration %d, delay %d)", c.message, m.fate, m.size, m.expiration, m.delay)
	if c.first != nil {
		text += fmt.Sprintf(" that died first in %s and last in %s", c.first.name, c.last.name)
	}
	return text
}
