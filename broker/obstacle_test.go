package broker

import (
	"fmt"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// obstacleRig is a broker with the queues "a" and "b", of a type that stores nothing.
type obstacleRig struct {
	t           *testing.T
	definitions *meta.Memory
	queues      map[string]*stubQueue
	// configured is told which queue is being reconfigured.
	configured func(name string)
	// offered counts the messages that were sent to any queue.
	offered int
}

type stubQueue struct {
	queue.Queue
	queue.Remote
	rig   *obstacleRig
	name  string
	host  forward.Host
	down  bool
	ready int64
}

func (r *obstacleRig) Open(def meta.Queue, _ queue.Settings, host queue.Host) (queue.Queue, error) {
	r.queues[def.Name] = &stubQueue{rig: r, name: def.Name, host: host.(forward.Host)}
	return r.queues[def.Name], nil
}

func (r *obstacleRig) Start() {}

func (r *obstacleRig) Traits() queue.Traits { return queue.Traits{KeepsDeadLetters: true} }

func (r *obstacleRig) Apply(batch *queue.Batch, done func([]int, error)) {
	r.offered += len(batch.Messages)
	done(nil, nil)
}

func (q *stubQueue) Type() queue.Type         { return q.rig }
func (q *stubQueue) Configure(queue.Settings) { q.rig.configured(q.name) }
func (q *stubQueue) Served() bool             { return !q.down }
func (q *stubQueue) Status() queue.Status     { return queue.Status{Ready: q.ready} }

func (q *stubQueue) CurrentStatus() (queue.Status, error) { return q.Status(), nil }

func newObstacleRig(t *testing.T, policy string) *obstacleRig {
	r := &obstacleRig{t: t, definitions: meta.NewMemory(), queues: map[string]*stubQueue{}}
	r.put(meta.VHost{Name: "/"})
	r.setPolicy(policy)
	for _, name := range []string{"a", "b"} {
		r.put(meta.Queue{VHost: "/", Name: name, Type: QuorumType, Durable: true})
	}
	b, err := New(Config{Definitions: r.definitions, Types: map[string]queue.Type{QuorumType: r}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return r
}

func (r *obstacleRig) put(o meta.Object) {
	if results, err := r.definitions.Submit(meta.Put(o)); err != nil || results[0].Err != nil {
		r.t.Fatal(results, err)
	}
}

// setPolicy takes the fields of a JSON object, which apply to both queues.
func (r *obstacleRig) setPolicy(fields string) {
	r.put(meta.Policy{VHost: "/", Name: "p", Pattern: ".", ApplyTo: "queues", Definition: []byte("{" + fields + "}")})
}

// obstacleOf has a message for "b" die in a queue, and returns what it waits for, if anything.
func (r *obstacleRig) obstacleOf(source string) forward.Obstacle {
	letter := queue.Letter{Content: queue.Content{RoutingKey: []byte("b"), Properties: new(wire.Properties).Append(nil)}, Reason: queue.Expired}
	round := forward.Round{Letters: []queue.Letter{letter}, Charge: new(forward.Charge)}
	if err := r.queues[source].host.Forward(&round); err != nil {
		r.t.Fatal(err)
	}
	return round.Obstacles[round.Waits[0]]
}

func TestALetterThatIsTriedInTheMidstOfAPolicyChangeIsTriedAgain(t *testing.T) {
	const policy = `"max-length": %d, "overflow": "reject-publish", "dead-letter-strategy": "at-least-once", "dead-letter-exchange": %q`
	r := newObstacleRig(t, fmt.Sprintf(policy, 10, "misspelt"))
	var met forward.Obstacle
	r.configured = func(first string) {
		r.configured = func(string) {}
		met = r.obstacleOf(map[string]string{"a": "b", "b": "a"}[first]) // which still has the old policy
	}
	r.setPolicy(fmt.Sprintf(policy, 20, ""))
	if met == nil || !met.Cleared() {
		t.Errorf("the letter waits for %+v", met)
	}
}

func TestALetterWaitsForAQueueThatIsBackOnlyIfItNeedsRoom(t *testing.T) {
	for strategy, needsRoom := range map[string]bool{"at-most-once": false, "at-least-once": true} {
		r := newObstacleRig(t, `"max-length": 1, "overflow": "reject-publish", "dead-letter-exchange": "", "dead-letter-strategy": "`+strategy+`"`)
		target := r.queues["b"]
		target.down, target.ready = true, 1
		met := r.obstacleOf("a")
		if met == nil || met.Cleared() {
			t.Fatalf("%s: the letter does not wait for a queue that is down", strategy)
		}
		target.down = false
		if met.Cleared() == needsRoom {
			t.Errorf("%s: with the queue back and full, cleared is %t", strategy, needsRoom)
		}
	}
}

func TestALetterThatStaysIsNotOfferedToAQueueThatWouldDeadLetterIt(t *testing.T) {
	r := newObstacleRig(t, `"max-length": 1, "overflow": "reject-publish-dlx", "dead-letter-exchange": "", "dead-letter-strategy": "at-least-once"`)
	r.queues["b"].ready = 1
	if met := r.obstacleOf("a"); met == nil || r.offered != 0 {
		t.Errorf("the letter was offered %d times, and waits for %+v", r.offered, met)
	}
}
