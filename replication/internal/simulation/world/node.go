//go:build simulation

package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/amqp"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/bubblesync"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
	"github.com/siltmq/siltmq/replication/cluster"
	"github.com/siltmq/siltmq/replication/federation"
	"github.com/siltmq/siltmq/replication/shard"
	"github.com/siltmq/siltmq/replication/shovel"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	messagesDir = "messages"
	// user is the login of all clients, and its password.
	user = "guest"
)

var errDown = errors.New("the node is down")

// image is all that a node has stored.
type image struct {
	disk        *fakedisk.Disk
	definitions *meta.Memory
}

// node is one run of one node, from its start until it stops or dies.
type node struct {
	*world
	name      string
	startedAt moment
	// withholds makes it behave towards its peers as release 0.1 does.
	withholds bool
	process   *bubblesync.Process
	storage   *storage
	// clockOffset is how far its wall clock is ahead.
	clockOffset atomic.Int64
	// minoritySince is the moment since which it has had no majority, or zero.
	minoritySince atomic.Int64
	// forgotten nodes may fail, and stopping ones may refuse clients.
	forgotten, stopping atomic.Bool

	// A dead node still shuts down, but nothing that it does counts any more. diskLeft is what does.
	dead     atomic.Bool
	died     chan struct{}
	dying    sync.Once
	diskLeft *fakedisk.Disk
	cancel   context.CancelFunc
	ended    chan struct{}

	// serving is set while the rest is there. Calls of ask read-lock asking.
	serving atomic.Bool
	asking  bubblesync.RWMutex
	ledger  *ledger.Ledger
	broker  *broker.Broker
}

// boot starts a node in place of any earlier run.
func (a *actor) boot(name string, stored image, withholds bool) *node {
	n := &node{
		world:     a.world,
		name:      name,
		startedAt: a.now(),
		withholds: withholds,
		process:   bubblesync.NewProcess(name),
		died:      make(chan struct{}),
		ended:     make(chan struct{}),
	}
	n.storage = newStorage(n, stored, rand.New(rand.NewPCG(a.random.Uint64(), 0)))
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	a.locked(func() {
		a.nodes = append(slices.DeleteFunc(a.nodes, func(old *node) bool { return old.name == name }), n)
		slices.SortFunc(a.nodes, func(x, y *node) int { return cmp.Compare(x.name, y.name) })
	})
	peers := pausableNetwork{Network: a.net.Host(name), process: n.process}
	clients := pausableNetwork{Network: a.clientNet.Host(name), process: n.process}
	a.runs.Add(1)
	n.process.Go(func() {
		defer n.runs.Done()
		defer close(n.ended)
		n.failed(n.run(ctx, peers, clients))
	})
	return n
}

// failed takes what would make a real node exit.
func (n *node) failed(err error) {
	expected := errors.Is(err, context.Canceled) || n.dead.Load() || n.forgotten.Load()
	if err != nil && !expected {
		n.violate(faultSubject, n.now(), "node %s exits: %v", n.name, err)
	}
}

// run wires the node as package node does, and takes it down in the same order.
func (n *node) run(ctx context.Context, peers, clients transport.Network) (err error) {
	log := slog.New(nodeLog{node: n})
	n.ledger, err = ledger.Open(messagesDir, ledger.Options{
		Store: msgstore.Options{FS: n.storage.disk, SegmentSize: n.segmentSize(), Spares: int(n.mix.seed % 3), KeepFree: n.diskLimit(), Logger: log},
		// Low limits have even short backlogs read from disk.
		IndexLimits: qindex.Limits{OwnFiles: 1, Inline: int(n.mix.seed % 2), SharedFileSize: 8 << 10},
		Clock:       func() time.Time { return time.Now().Add(time.Duration(n.clockOffset.Load())) },
	})
	if err != nil {
		return err
	}
	defer func() {
		n.locked(func() {
			for reason, count := range n.ledger.Drops().Total() {
				n.harm.dropped[reason] += count
			}
		})
		n.failed(n.ledger.Close())
	}()
	if err := n.seedDefinitions(); err != nil {
		return err
	}
	classics := classic.New(n.ledger, log)
	defer classics.Close()
	config := cluster.Config{
		Name: n.name, Network: peers, Peers: map[string]string{}, FS: n.storage.disk, IdentityFile: "membership",
		Definitions: n.storage, Ledger: n.ledger, Classic: classics, Logger: log, Withhold: n.withholds,
		RaftLoops: n.mix.loops,
		Dismissed: func(reason error) {
			n.failed(reason)
			n.cancel()
		},
	}
	for i := range n.mix.nodes {
		config.Peers[nodeName(i)] = nodeName(i) + ":25672"
	}
	member, err := cluster.Start(ctx, config)
	if err != nil {
		return err
	}
	core := broker.Config{Logger: log}
	if n.mix.seed%2 == 0 { // so little that dead letters wait for it
		core.Memory.Transfers = budget.NewPool("transfers", 16<<10)
	}
	if n.mix.watches() {
		core.Audit = audit.Open(n.storage.disk, "audit", n.name, nil, log)
		defer core.Audit.Close()
		core.EventVHost = "/"
	}
	member.Plug(&core)
	n.broker, err = broker.New(core)
	if err != nil {
		member.Close()
		return err
	}
	defer n.broker.Close()
	member.Serve(n.broker)
	defer shard.New(n.broker, member, log).Close()
	defer member.Close()

	defer n.startScrub(log)()

	n.broker.DeclareEventExchange()
	n.broker.SetTracing("/", n.mix.traces())
	shovels := shovel.New(n.broker, nil, log)
	federated := federation.New(n.broker, log)
	defer n.stopServing()
	server := amqp.NewServer(n.broker, amqp.Config{Sync: "always", Logger: log})
	defer server.Close()
	shovels.Start(server)
	defer shovels.Close()
	federated.Start(server)
	defer federated.Close()
	defer member.Leave()
	listener, err := clients.Listen(n.name + ":5672")
	if err != nil {
		return err
	}
	server.Serve(listener)
	n.serving.Store(true)
	return n.watchDisk(ctx)
}

func (n *node) seedDefinitions() error {
	if n.storage.Joined() {
		return nil
	}
	_, err := n.storage.Submit(
		meta.Put(meta.Parameter{Name: broker.ClusterNameParameter, Value: fmt.Appendf(nil, "%q", "simulated")}),
		meta.Put(meta.VHost{Name: "/"}),
		meta.Put(meta.User{Name: user, PasswordHash: password.Hash(user), Algorithm: password.SHA256}),
		meta.Put(fullPermission(user, "/")))
	return err
}

func fullPermission(name, vhost string) meta.Permission {
	return meta.Permission{User: name, VHost: vhost, Configure: ".*", Write: ".*", Read: ".*"}
}

// segmentSize is small, so that segments are sealed, compacted and reused often.
func (w *world) segmentSize() int64 {
	if w.mix.has("flood") {
		return 2 << 20
	}
	return 64 << 10
}

func (w *world) diskLimit() int64 { return 4 * w.segmentSize() }

// watchDisk keeps the disk alarm up to date, until ctx ends or the store fails.
func (n *node) watchDisk(ctx context.Context) error {
	for {
		free, err := n.storage.disk.Free(messagesDir)
		if err != nil {
			return err
		}
		n.broker.SetAlarm(broker.Disk, free < n.diskLimit())
		if free < n.diskLimit() {
			n.giveWay(n.segmentSize())
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-n.ledger.Store().Failed():
			n.failed(n.ledger.Store().Err())
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// stopServing waits for the calls of ask, as a real node does for its HTTP requests.
func (n *node) stopServing() {
	n.asking.Lock()
	defer n.asking.Unlock()
	n.serving.Store(false)
}

// ask runs f inside the node, and waits for it unless the node dies.
func (n *node) ask(f func() error) error {
	_, err := inspect(n, nil, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// inspect is ask with a result. It may return while f still runs, if giveUp fires.
func inspect[T any](n *node, giveUp <-chan time.Time, f func() (T, error)) (none T, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	n.process.Go(func() {
		n.asking.RLock()
		defer n.asking.RUnlock()
		r := result{err: errDown}
		if n.serving.Load() {
			r.value, r.err = f()
		}
		done <- r
	})
	select {
	case r := <-done:
		if !n.dead.Load() {
			return r.value, r.err
		}
	case <-n.died:
	case <-giveUp:
		return none, errors.New("the node does not answer")
	}
	return none, errDown
}

// die ends the node at once, and may run inside any of its disk operations.
// Whatever it had told others was synced before, so that is in the image.
func (n *node) die(takeImage func(*fakedisk.Disk) *fakedisk.Disk) {
	n.dying.Do(func() {
		n.dead.Store(true)
		n.locked(func() {
			n.harm.deaths = append(n.harm.deaths, death{node: n.name, startedAt: n.startedAt, at: n.now()})
		})
		n.net.Crash(n.name)
		n.clientNet.Crash(n.name)
		n.diskLeft = takeImage(n.storage.disk)
		close(n.died)
		n.cancel()
		n.storage.heal()
		n.process.Resume()
	})
}

// remains returns what a dead node has left.
func (n *node) remains() image {
	<-n.died
	return image{disk: n.diskLeft, definitions: n.storage.Restarted()}
}
