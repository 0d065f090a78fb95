package shard

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if broker.KindOf(err) != broker.Invalid || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

// fakeType stands in for quorum queues. Its queues store nothing, and a test sets their counts.
type fakeType struct {
	mu     sync.Mutex
	shards map[string]*fakeShard
}

func (*fakeType) Traits() queue.Traits {
	return queue.Traits{Replicated: true, Arguments: []queue.Argument{{Name: "x-quorum-initial-group-size"}}}
}

func (*fakeType) Start() {}

func (*fakeType) Apply(_ *queue.Batch, done func([]int, error)) { done(nil, nil) }

func (f *fakeType) Open(def meta.Queue, _ queue.Settings, _ queue.Host) (queue.Queue, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shards[def.Name] = &fakeShard{typ: f}
	return f.shards[def.Name], nil
}

func (f *fakeType) shard(name string) *fakeShard {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.shards[name]
}

// fakeShard has the methods that a handover calls. Any other panics.
type fakeShard struct {
	queue.Queue
	typ   *fakeType
	epoch atomic.Uint64
	// ready counts all its messages, and earlier those from before its epoch.
	ready, earlier atomic.Int64
	leaderless     atomic.Bool
}

func (q *fakeShard) Type() queue.Type                 { return q.typ }
func (q *fakeShard) Configure(queue.Settings)         {}
func (q *fakeShard) Status() queue.Status             { return queue.Status{Ready: q.ready.Load()} }
func (q *fakeShard) Delete() int64                    { return q.ready.Load() }
func (q *fakeShard) Entrance(queue.Stamp) queue.Queue { return q }

func (q *fakeShard) Seal(_, ifEmpty bool) (func(), error) {
	if ifEmpty && q.ready.Load() > 0 {
		return nil, queue.ErrNotEmpty
	}
	return func() {}, nil
}

func (q *fakeShard) Turn(epoch uint64) (queue.Turn, error) {
	if q.leaderless.Load() {
		return queue.Turn{}, queue.ErrUnavailable
	}
	q.epoch.Store(epoch)
	return queue.Turn{Generation: epoch, Earlier: q.earlier.Load()}, nil
}

// fakeCluster has this node, "a", and a peer, "b", which answers with this node's own service.
type fakeCluster struct {
	broker.Cluster
	runs, peerIsDown, peerIsMute atomic.Bool
	// asked counts the calls of Runs.
	asked   atomic.Int64
	changed func()
	serve   func(net.Conn)
}

func (c *fakeCluster) Self() uint64         { return 1 }
func (c *fakeCluster) Watch(changed func()) { c.changed = changed }

func (c *fakeCluster) Nodes() []broker.Node {
	return []broker.Node{{ID: 1, Name: "a", Running: true}, {ID: 2, Name: "b", Running: !c.peerIsDown.Load()}}
}

func (c *fakeCluster) Runs(string) bool {
	c.asked.Add(1)
	return c.runs.Load()
}

func (c *fakeCluster) setRuns(runs bool) {
	c.runs.Store(runs)
	c.changed()
}

func (c *fakeCluster) Handle(_ string, serve func(net.Conn)) { c.serve = serve }

func (c *fakeCluster) Dial(context.Context, string, string) (net.Conn, error) {
	if c.peerIsMute.Load() {
		return nil, errors.New("no answer")
	}
	near, far := net.Pipe()
	go c.serve(far)
	return near, nil
}

// node is a broker in memory with the sharded queue "q" in vhost "/".
type node struct {
	*Shards
	*fakeType
	t       *testing.T
	cluster *fakeCluster
	session *broker.Session
}

func startNode(t *testing.T, shards int) *node {
	n := &node{t: t, fakeType: &fakeType{shards: map[string]*fakeShard{}}, cluster: new(fakeCluster)}
	n.cluster.runs.Store(true)
	definitions := meta.NewMemory()
	_, err := definitions.Submit(meta.Put(meta.VHost{Name: "/"}))
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	b, err := broker.New(broker.Config{
		Definitions: definitions,
		Cluster:     n.cluster,
		Types:       map[string]queue.Type{broker.QuorumType: n.fakeType},
		Logger:      log,
	})
	must(t, err)
	n.Shards = New(b, n.cluster, log)
	n.session, err = b.ConnectTrusted("/", nil)
	must(t, err)
	t.Cleanup(func() {
		n.session.Close()
		n.Close()
		b.Close()
	})
	_, err = n.Create(n.session, "q", broker.ShardSpec{Shards: shards})
	must(t, err)
	return n
}

func (n *node) resize(shards int) {
	n.t.Helper()
	must(n.t, n.Resize(n.session, "q", shards, 0))
}
