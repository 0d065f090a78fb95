package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
	"github.com/siltmq/siltmq/replication/quorum"
	"github.com/siltmq/siltmq/replication/transport"
)

// firstID is the founder's, and that of a node that runs alone.
const firstID = 1

// Config is what a node brings to its cluster.
type Config struct {
	Name string
	// Network is nil on a node that runs alone.
	Network transport.Network
	// Peers has the addresses of some or all members by name, this node among them.
	Peers map[string]string
	// Listen is where to listen, if not at this node's address.
	Listen string
	// IdentityFile on FS records the membership.
	FS           disk.FS
	IdentityFile string

	Definitions meta.Replica
	Ledger      *ledger.Ledger
	Classic     *classic.Type
	Logger      *slog.Logger
	// NeedsMajority has Start wait until definitions can be changed.
	NeedsMajority bool
	// Dismissed, if set, is told once that the cluster has dropped this node,
	// which has closed its part and must stop. It must not block.
	Dismissed func(error)
	// Superseded, if set, is told the id of any other cluster whose member calls. It reports
	// whether a restore is to make this node one of them. It is no part of the stable API.
	Superseded func(cluster string) bool
	// Release is this node's version, for the other members to show.
	Release string
	// RaftLoops is how many goroutines run the Raft groups. Zero chooses by the cores.
	RaftLoops int
	// Withhold has the node advertise no feature, as release 0.1 does. It is for tests of upgrades.
	Withhold bool
}

// Cluster is one node's part in a cluster.
type Cluster struct {
	config   Config
	log      *slog.Logger
	network  *network
	node     *transport.Node
	identity atomic.Pointer[identity]
	roster   atomic.Pointer[roster]
	// serving says that the engine and all that follows it are there.
	serving atomic.Bool
	broker  atomic.Pointer[broker.Broker]

	engine      *multiraft.Engine
	server      *remote.Server
	gateway     *remote.Gateway
	quorum      *quorum.Type
	definitions *definitions
	gossip      transport.Dialer
	replies     transport.Dialer
	leases      *leases
	unlogged    *unlogged
	jobs        jobs
	// changes wakes those in await after a change to the leases, the definitions or the connections.
	changes notifier
	// transientsDeleted says that the queues that ended with the last run, or while
	// the node was away, are gone. Only returnToService changes it.
	transientsDeleted bool
	// lostQueues says that one of those was deleted while the node was Abandoned, and its clients are yet to be closed.
	lostQueues atomic.Bool
	// slow says that the disk or the Raft loop has lately stood still for a while.
	slow atomic.Bool
	// stuck says that they still do, after too many of the watchdog's rounds, which stalledRounds counts.
	stuck         atomic.Bool
	stalledRounds atomic.Int64

	// broadcasting keeps this node's states in order on their way to the peers. It
	// guards released, which says that this run has given up its lease for good.
	broadcasting sync.Mutex
	released     bool

	// dismissal is nil while the node is a member. amending is held across a change of the identity.
	dismissal atomic.Pointer[dismissal]
	amending  sync.Mutex

	// changing holds a token across a change of the roster, which may wait for a majority.
	changing chan struct{}

	mu       sync.Mutex
	peers    map[uint64]*peer
	watchers []func()
	// alarmPipes holds the connection that each node's alarms last came on.
	alarmPipes map[string]*transport.Pipe
	offers     map[uint64]*remote.Offer // of the classic queues here

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	closing sync.Once
}

// Start returns once the node is a member and has the cluster's definitions, or ctx ends.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{
		config:     config,
		log:        config.Logger,
		changing:   make(chan struct{}, 1),
		peers:      map[uint64]*peer{},
		alarmPipes: map[string]*transport.Pipe{},
		offers:     map[uint64]*remote.Offer{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.identity.Store(&identity{Name: config.Name})
	c.roster.Store(new(roster))
	release := context.AfterFunc(ctx, c.end)
	err := c.start(ctx)
	if !release() {
		err = ctx.Err()
	}
	if err != nil {
		c.Close()
		return nil, cmp.Or(c.errDismissed(), err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if c.config.Network == nil {
		return c.startAlone()
	}
	log := c.config.Ledger.Replica(c.config.Ledger.Queue(definitionsGroup, true))
	founding, err := c.becomeMember(ctx, log)
	if err != nil {
		return err
	}
	if err := c.raiseFormat(); err != nil && !disk.IsFull(err) {
		return err
	}
	started := time.Now()
	clock := func() time.Duration { return time.Since(started) }
	c.leases = newLeases(c.Self(), c.config.Definitions.Applied(), c.roster.Load(), clock, c.changes.notify)
	c.unlogged = newUnlogged(c)
	c.leases.setFollowsAll(c.unlogged.afterApply())
	c.startServices()
	c.server.RequireLease(func(cancel <-chan struct{}) bool { return c.await(c.leases.held, cancel, yieldAfter) })
	c.gossip = transport.Dialer{Node: c.node, Service: gossipService, Run: c.runGossip}
	c.replies = transport.Dialer{Node: c.node, Service: gossipService, Run: c.runReplies}
	c.node.Handle(relayService, c.serveRelay)
	c.node.Handle(gossipService, c.serveGossip)
	c.node.Handle(unloggedService, c.unlogged.serve)
	c.engine.Watch(c.notifyWatchers)
	c.running.Go(c.logPeers)
	c.adopt(c.roster.Load())
	// Last, since the log may hold a newer roster, which is adopted on another goroutine.
	c.definitions = openDefinitions(c, log, founding)
	c.node.Handle(recoveryService, c.serveRecovery)
	c.startInquiries()
	c.serving.Store(true)
	c.repeat(tickPeriod, c.requestGrants)
	c.startDirectRetries()
	return c.catchUp()
}

// startServices makes the parts that a node needs for its quorum queues, with or without peers.
func (c *Cluster) startServices() {
	id := c.Self()
	nameOf := func(id uint64) string { return c.roster.Load().byID(id).Name }
	c.engine = multiraft.New(multiraft.Config{ID: id, Ledger: c.config.Ledger, Node: c.node, Logger: c.log, Loops: c.config.RaftLoops})
	c.engine.NameNodesBy(nameOf)
	c.engine.SendOriginsIf(c.allowsOrigins)
	c.config.Ledger.KeepPastIf(c.allowsOrigins)
	c.server = remote.NewServer(c.node)
	c.gateway = remote.NewGateway(id, c.server, c.node, nameOf)
	c.quorum = quorum.New(quorum.Config{
		Self:       id,
		IsCurrent:  func() bool { return c.node != nil && c.leases.held() },
		Ledger:     c.config.Ledger,
		Engine:     c.engine,
		Classic:    c.config.Classic,
		Server:     c.server,
		Gateway:    c.gateway,
		Logger:     c.log,
		LastNodeID: func() uint64 { return c.roster.Load().LastID },
		Nodes: func() (nodes []quorum.Node) {
			for _, m := range c.roster.Load().Members {
				nodes = append(nodes, quorum.Node{ID: m.ID, Name: m.Name, Drained: m.Drained || m.Away})
			}
			return nodes
		},
	})
}

// Plug fills in the parts of the core's configuration that the cluster provides.
func (c *Cluster) Plug(config *broker.Config) {
	c.gateway.LimitTransit(config.Memory.Transit)
	config.Definitions = c.config.Definitions
	config.Drops = c.config.Ledger.Drops()
	config.AllowsOrigins = c.allowsOrigins
	config.Types = map[string]queue.Type{broker.ClassicType: c.config.Classic, broker.QuorumType: c.quorum}
	if c.node != nil {
		config.Definitions = c.definitions
		config.Cluster = c
		config.Types[broker.ClassicType] = &classicType{c}
	}
}

// Serve starts the work that needs the core, which was made from a plugged configuration.
func (c *Cluster) Serve(b *broker.Broker) {
	c.broker.Store(b)
	if c.node != nil {
		c.startMaintenance(b)
	} else {
		c.startWatchdog()
	}
}

// Handle serves a further service to the other members.
func (c *Cluster) Handle(service string, serve func(net.Conn)) {
	c.node.Handle(service, func(conn net.Conn, _ transport.Hello) { serve(conn) })
}

// Dial connects to a further service of a member.
func (c *Cluster) Dial(ctx context.Context, name, service string) (net.Conn, error) {
	m := c.roster.Load().byName(name)
	conn, _, err := c.node.Dial(ctx, c.addressOf(m), service, m.ID)
	return conn, err
}
