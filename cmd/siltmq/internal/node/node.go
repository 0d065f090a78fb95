// Package node wires the store, the core and the front ends into one broker,
// and takes them down again in the opposite order.
//
// Each alarm, the trimming of memory and the disk's probe have a goroutine, as has each
// HTTP listener, TLS handshake and set of reloaded files; Run waits for them. Each HTTP listener
// has a lock with which a stop waits for its running requests. The other locks are leaves.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/scrub"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/cluster"
	"github.com/siltmq/siltmq/replication/clusterbackup"
	"github.com/siltmq/siltmq/replication/shard"
	"github.com/siltmq/siltmq/replication/transport"
)

// Version is the release, which the linker may set.
var Version = "0.2.0-dev"

// never is how the core and the front end spell a timeout that is off.
const never = -1

// node is a running broker.
type node struct {
	config config.Config
	log    *slog.Logger
	dir    datadir.Dir

	definitions meta.Replica
	cluster     *cluster.Cluster
	stage       *clusterbackup.Stage
	secrets     transport.Keyring
	secretFiles *reloader
	ledger      *ledger.Ledger
	scrubber    *scrub.Scrubber
	broker      *broker.Broker
	joins       chan config.Peers
	dismissed   chan error
	links       []linkKind
	totalMemory int64
	memory      budget.Memory
	descriptors *budget.Descriptors
	spill       *budget.Spill
	softLimit   *softLimit

	clientListeners []clientListener
	httpListeners   []httpListener
	gates           []*gate
	tlsServers      []*tlsServer

	phase     atomic.Int32
	diskProbe diskProbe
	// lastSpace is what the disk gauge last read, for when the disk hangs.
	lastSpace atomic.Pointer[msgstore.Space]

	// stops undoes the start, last first.
	stops []func() error
}

// runOnce is Run until the node calls restart, which must then end ctx.
func runOnce(ctx context.Context, cfg config.Config, log *slog.Logger, reload <-chan os.Signal, restart func()) error {
	n, err := launch(ctx, cfg, log, restart)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	seed, dismissal := n.awaitShutdown(ctx, reload)
	if err := errors.Join(dismissal, n.close()); err != nil {
		return n.withAdvice(err)
	}
	if seed == nil {
		log.Info("stopped")
		return nil
	}
	if err := n.wipeForJoin(); err != nil {
		log.Error("not joining the other cluster", "error", err)
	} else {
		maps.Copy(seed, cfg.ClusterPeers)
		cfg.ClusterPeers = seed
	}
	return Run(ctx, cfg, log, reload)
}

// awaitShutdown returns the member whose cluster is to be joined, or how the node
// was dropped from its own, if that is why it stops.
func (n *node) awaitShutdown(ctx context.Context, reload <-chan os.Signal) (seed config.Peers, dismissal error) {
	for {
		select {
		case seed = <-n.joins:
			n.log.Info("restarting to join another cluster")
			time.Sleep(answerTime)
			return seed, nil
		case dismissal = <-n.dismissed:
			n.log.Error("this node is no longer a member of its cluster; stopping")
			return nil, dismissal
		case <-reload:
			n.reloadCertificates()
			n.reloadSecrets()
		case <-ctx.Done():
			n.log.Info("stopping")
			return nil, nil
		case <-n.ledger.Store().Failed():
			n.log.Error("the store has failed, so nothing more can be confirmed; stopping", "error", n.ledger.Store().Err())
			return nil, nil
		}
	}
}

// launch opens the data directory and begins to serve. ctx ends only a wait for the cluster.
func launch(ctx context.Context, cfg config.Config, log *slog.Logger, restart func()) (*node, error) {
	n := &node{config: cfg, log: log, dir: datadir.Dir(cfg.DataDir), joins: make(chan config.Peers, 1), dismissed: make(chan error, 1)}
	n.diskProbe.epoch = time.Now()
	if err := n.start(ctx, restart); err != nil {
		_ = n.close() // it could only add noise to the cause
		return nil, n.withAdvice(err)
	}
	return n, nil
}

// close disconnects the clients, checkpoints and unlocks the data directory.
func (n *node) close() (err error) {
	n.phase.Store(stopping)
	for _, stop := range slices.Backward(n.stops) {
		err = errors.Join(err, stop())
	}
	n.stops = nil
	return err
}

func (n *node) onClose(stop func()) {
	n.stops = append(n.stops, func() error {
		stop()
		return nil
	})
}

func (n *node) withAdvice(err error) error {
	if errors.Is(err, msgstore.ErrDamaged) {
		return fmt.Errorf("%w; run \"siltmq inspect repair %s\"", err, n.dir)
	}
	return err
}

func (n *node) start(ctx context.Context, restart func()) error {
	lock, err := n.dir.Claim(disk.OS)
	if err != nil {
		return err
	}
	n.stops = append(n.stops, lock.Close)
	if err := n.findTotalMemory(); err != nil {
		return fmt.Errorf("cannot tell how much memory there is; set total_memory: %w", err)
	}
	n.budgetMemory()
	if err := n.budgetDescriptors(); err != nil {
		return err
	}
	// The ports come before recovery, so that a taken one is reported at once.
	if err := n.listenAMQP(); err != nil {
		return err
	}
	if err := n.listenHTTP(); err != nil {
		return err
	}
	n.serveProbes()
	if n.stage, err = clusterbackup.OpenStage(n.dir, n.log, restart); err != nil {
		return err
	}
	if err := n.restoreBackup(); err != nil {
		return err
	}
	if err := n.openStorage(); err != nil {
		return err
	}
	if err := n.openBroker(ctx); err != nil {
		return err
	}
	if err := n.registerLinks(); err != nil {
		return err
	}
	if err := n.importDefinitions(); err != nil {
		return fmt.Errorf("cannot import definitions: %w", err)
	}
	n.broker.DeclareEventExchange()
	n.warnOfUnusedSettings()
	n.spill = &budget.Spill{FS: disk.OS, Dir: string(n.dir), Descriptors: n.descriptors.Spill, TakeRoom: n.ledger.Store().TakeRoom}
	n.watch(n.diskGauge())
	n.watch(n.memoryGauge())
	n.trimMemory()
	n.startDiskProbe()
	n.startScrub()

	// The ports are open already, so a client that comes now waits only until they are served.
	n.phase.Store(serving)
	n.serveManagement()
	n.startLinks(linkEndpoint{Server: n.serveAMQP(), sockets: n.descriptors.Links})
	n.onClose(n.cluster.Leave)
	return nil
}

func (n *node) openBroker(ctx context.Context) (err error) {
	cfg := &n.config
	trail := audit.Open(disk.OS, n.dir.Audit(), cfg.NodeName, n.ledger.Store().TakeKeptRoom, n.log)
	n.onClose(trail.Close)
	classics := classic.New(n.ledger, n.log)
	n.onClose(classics.Close)
	if err := n.joinCluster(ctx, classics); err != nil {
		return err
	}
	if err := n.recheckClaims(); err != nil {
		n.cluster.Close()
		return err
	}
	core := broker.Config{LoopbackUsers: cfg.LoopbackUsers, Logger: n.log, Memory: n.memory, Limits: broker.Limits{
		MaxMessageSize: int(cfg.MaxMessageSize), MaxConnections: cfg.MaxConnections, MaxChannels: cfg.MaxChannels,
		ConsumerTimeout: cmp.Or(cfg.ConsumerTimeout, never),
	}}
	core.Audit = trail
	core.EventVHost = cfg.EventExchangeVHost()
	core.NodeName = cfg.NodeName
	n.cluster.Plug(&core)
	n.broker, err = broker.New(core)
	if err == nil {
		n.onClose(n.broker.Close)
		n.cluster.Serve(n.broker)
		n.onClose(shard.New(n.broker, n.cluster, n.log).Close)
	}
	n.onClose(n.cluster.Close) // first, since the core's timers and handovers may wait for other nodes
	return err
}

func (n *node) warnOfUnusedSettings() {
	cfg := &n.config
	if len(cfg.Ignored) > 0 {
		n.log.Warn("these RabbitMQ keys have no meaning here", "keys", strings.Join(cfg.Ignored, " "))
	}
	for _, unused := range cfg.Unused {
		n.log.Warn("this RabbitMQ key has no effect", "reason", unused)
	}
	if len(cfg.Overriding) > 0 {
		n.log.Warn("these variables override the file", "variables", strings.Join(cfg.Overriding, " "))
	}
	if t := cfg.Seed.QueueType; t != broker.ClassicType && t != broker.QuorumType {
		n.log.Warn("this node lacks the default queue type, so such queues will be classic", "type", cfg.Seed.QueueType)
	}
}
