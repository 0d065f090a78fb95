package broker

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// rig is a broker with the vhost "/", whose queues only note what they are sent.
type rig struct {
	*Broker
	t     testing.TB
	admin *Session
	// reached has the name of a queue for each message that it got.
	reached []string
}

type rigQueue struct {
	queue.Queue
	rig  *rig
	name string
}

func (r *rig) Open(def meta.Queue, _ queue.Settings, _ queue.Host) (queue.Queue, error) {
	return &rigQueue{rig: r, name: def.Name}, nil
}

func (r *rig) Start() {}

func (r *rig) Apply(batch *queue.Batch, done func([]int, error)) {
	for _, m := range batch.Messages {
		for _, q := range m.Queues {
			r.reached = append(r.reached, q.(*rigQueue).name)
		}
	}
	done(nil, nil)
}

func (q *rigQueue) Type() queue.Type               { return q.rig }
func (q *rigQueue) Configure(queue.Settings)       {}
func (q *rigQueue) Status() queue.Status           { return queue.Status{} }
func (q *rigQueue) Seal(_, _ bool) (func(), error) { return func() {}, nil }
func (q *rigQueue) Delete() int64                  { return 0 }

func newRig(t testing.TB, config Config) *rig {
	r := &rig{t: t}
	if config.Definitions == nil {
		config.Definitions = meta.NewMemory()
	}
	config.Types = map[string]queue.Type{meta.FallbackQueueType: r}
	var err error
	r.Broker, err = New(config)
	r.ok(err)
	t.Cleanup(r.Close)
	r.put(meta.VHost{Name: "/"})
	r.admin, err = r.ConnectTrusted("/", nil)
	r.ok(err)
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) put(objects ...meta.Object) {
	r.t.Helper()
	for _, o := range objects {
		r.ok(r.Put(o))
	}
}

func (r *rig) remove(o meta.Object) {
	r.t.Helper()
	_, err := r.Remove(o)
	r.ok(err)
}

// publish sends one message through p.
func publish(p *Publisher, exchange, key string, properties wire.Properties) error {
	_, err := p.Add([]Publishing{{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: properties.Append(nil)}})
	if err == nil {
		p.Send(func(_ []int, outcome error) { err = outcome })
	}
	return err
}
