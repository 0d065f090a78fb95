package cluster_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const keysPerPublisher = 50

// orders publishes numbered events of many keys to a sharded queue, and has
// workers check that each key's are first processed in order.
type orders struct {
	t        *testing.T
	name     string
	stopping atomic.Bool
	running  sync.WaitGroup
	// workTime makes the workers fall behind, so that a resize meets a backlog.
	workTime atomic.Int64

	mu                   sync.Mutex
	confirmed, processed map[string]int // the number of events, by key
	workers              map[string]map[string]bool
	faults               []string
}

func newOrders(t *testing.T, name string) *orders {
	o := &orders{t: t, name: name, confirmed: map[string]int{}, processed: map[string]int{}, workers: map[string]map[string]bool{}}
	t.Cleanup(func() { o.stopping.Store(true) })
	return o
}

func (o *orders) fault(format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.faults = append(o.faults, fmt.Sprintf(format, args...))
}

// publish sends rounds of events for keys of its own, through the nodes in turn.
// With one node it does not wait for each round's confirms.
func (o *orders) publish(prefix string, nodes ...*harness.Broker) {
	var clients []*harness.Client
	for _, node := range nodes {
		clients = append(clients, connect(o.t, node))
	}
	depth := 4
	if len(nodes) > 1 {
		depth = 1
	}
	o.running.Go(func() {
		for event := 0; !o.stopping.Load(); time.Sleep(5 * time.Millisecond) {
			var confirms []*amqp.DeferredConfirmation
			for end := event + depth; event < end; event++ {
				for k := range keysPerPublisher {
					confirm, err := clients[event%len(clients)].PublishWithDeferredConfirm(o.name, fmt.Sprint(prefix, k), false, false, harness.Persistent(harness.Body(uint64(event), 64)))
					if err != nil {
						o.fault("publisher %s: %v", prefix, err)
						return
					}
					confirms = append(confirms, confirm)
				}
			}
			for _, confirm := range confirms {
				if !confirm.Wait() {
					o.fault("publisher %s had a message refused before event %d", prefix, event)
					return
				}
			}
			o.mu.Lock()
			for k := range keysPerPublisher {
				o.confirmed[fmt.Sprint(prefix, k)] = event
			}
			o.mu.Unlock()
		}
	})
}

// work consumes a shard through a node, until either goes.
func (o *orders) work(node *harness.Broker, shard int) {
	queue := fmt.Sprint(o.name, ".", shard)
	deliveries := connect(o.t, node).Subscribe(queue, 20)
	go func() {
		for d := range deliveries {
			time.Sleep(time.Duration(o.workTime.Load()))
			o.process(queue, &d)
			if d.Ack(false) != nil {
				return
			}
		}
	}()
}

func (o *orders) process(queue string, d *amqp.Delivery) {
	event, intact := harness.Number(d.Body)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch next := o.processed[d.RoutingKey]; {
	case !intact || int(event) > next:
		o.faults = append(o.faults, fmt.Sprintf("%s gave event %d of %s (intact: %t) where %d was next", queue, event, d.RoutingKey, intact, next))
	case int(event) == next:
		o.processed[d.RoutingKey]++
		if o.workers[d.RoutingKey] == nil {
			o.workers[d.RoutingKey] = map[string]bool{}
		}
		o.workers[d.RoutingKey][queue] = true
	}
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// await waits until done, which runs under the lock, and fails on any fault.
func (o *orders) await(done func(confirmed, processed int) bool) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if len(o.faults) > 0 {
			o.t.Fatalf("%d faults, first: %s", len(o.faults), o.faults[0])
		}
		if confirmed, processed := sum(o.confirmed), sum(o.processed); !done(confirmed, processed) {
			return fmt.Errorf("stuck at %d events confirmed and %d processed", confirmed, processed)
		}
		return nil
	})
}

// awaitConfirms waits until every publisher has got on.
func (o *orders) awaitConfirms() {
	o.t.Helper()
	before := map[string]int{}
	o.await(func(int, int) bool {
		all := len(o.confirmed) > 0
		for key, n := range o.confirmed {
			if before[key] == 0 {
				before[key] = n
			}
			all = all && n > before[key]+4
		}
		return all
	})
}

// buildBacklog leaves the workers slow. They crawl until the backlog is there,
// because on a busy machine the publishers are hardly faster than slow workers.
func (o *orders) buildBacklog() {
	o.t.Helper()
	o.workTime.Store(int64(20 * time.Millisecond))
	o.await(func(confirmed, processed int) bool { return confirmed > processed+4000 })
	o.workTime.Store(int64(time.Millisecond))
}

// finish checks that all was processed, and returns how many keys changed shards.
func (o *orders) finish() (moved int) {
	o.t.Helper()
	o.stopping.Store(true)
	o.workTime.Store(0)
	o.running.Wait()
	o.await(func(confirmed, processed int) bool { return confirmed == processed })
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, shards := range o.workers {
		if len(shards) > 1 {
			moved++
		}
	}
	o.t.Logf("%d events of %d keys, of which %d changed shards", sum(o.processed), len(o.processed), moved)
	return moved
}
