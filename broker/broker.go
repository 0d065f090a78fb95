package broker

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// MembersParameter is the global parameter in which a cluster lists its nodes.
const MembersParameter = meta.MembersParameter

// Defaults of Limits.
const (
	DefaultMaxMessageSize  = 16 << 20
	DefaultConsumerTimeout = 30 * time.Minute
)

// Config is what a Broker is made of.
type Config struct {
	// Definitions must not have been started. The caller closes it, after the Broker.
	Definitions meta.Log
	// Types holds the queue types by name, and must have ClassicType. A type that
	// differs from a plain queue says how, as a queue.Describer.
	Types  map[string]queue.Type
	Limits Limits
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// Cluster is nil on a node that runs alone.
	Cluster Cluster
	Logger  *slog.Logger
	// The rest must be left zero outside this module. They are no part of the stable API.
	Memory budget.Memory
	Drops  *drops.Recorder
	// Sources are asked in order about a login that the built-in users refuse.
	Sources []access.Source
	// AllowsOrigins, if set, is asked for each batch whether its messages may record their origin.
	AllowsOrigins func() bool
	// Audit, if set, records who changes what. EventVHost, if set as well, has the event exchange.
	Audit      *audit.Trail
	EventVHost string
	NodeName   string
}

// Limits bound what clients may use of a node.
type Limits struct {
	// MaxMessageSize is the largest body, in bytes. Zero means the default.
	MaxMessageSize int
	// MaxConnections and MaxChannels count the whole node. Zero means no limit.
	MaxConnections, MaxChannels int
	// ConsumerTimeout is how long a delivery may stay unacknowledged. Zero
	// means the default, and a negative value for ever.
	ConsumerTimeout time.Duration
}

// Broker is one node's core.
type Broker struct {
	config  Config
	log     *slog.Logger
	started time.Time
	// types holds the traits of config.Types.
	types *policy.Types
	// components validate parameters. Neither map changes once front ends run.
	components map[string]func(meta.Parameter) error
	links      map[string]Links
	shards     Shards
	// replicated is nil unless other nodes share the definitions.
	replicated replicatedLog
	// ownsDrops says that config.Drops was made here, and is closed here.
	ownsDrops bool
	logins    access.Authenticator

	// readers lets publishers read the tables without mu.
	readers readers

	mu     sync.RWMutex
	vhosts map[string]*vhost
	// users changes under mu like the other tables, and may be read without it.
	users access.Users
	// version counts the changes to the tables, so that caches know their age.
	version   uint64
	observers []func([]meta.Change)
	// The rest of this group belongs to the updates. applying is kept only in test builds.
	applying  atomic.Bool
	openError error // the first queue that could not be opened

	// replies holds each *replyConsumer by its address.
	replies sync.Map

	sessionsMu sync.Mutex
	sessions   map[*Session]struct{}
	usage      usage
	// totals has the counts of the channels that are closed, and lacks those of the next two.
	totals Totals
	// routed and declared need no lock.
	routed, declared atomic.Int64

	// watcher is the one Changed that queues and exchanges tell, since each has one flag.
	watcher atomic.Pointer[Changed]

	alarms     alarms
	moves      *move.Registry
	background backgroundChanges
	// freeingDeletion is set while a deleted queue gives way for the disk.
	freeingDeletion atomic.Bool
	events          eventExchange
	firehose        outlet

	// running is read-locked by work in the background, so that Close can wait for it.
	running sync.RWMutex
	// closing is closed as Close begins, for work that would otherwise keep it waiting, and closed after that work.
	closing, closed chan struct{}
	beginClosing    func()
}

// New loads the definitions and opens their queues.
func New(config Config) (*Broker, error) {
	limits := &config.Limits
	limits.MaxMessageSize = cmp.Or(limits.MaxMessageSize, DefaultMaxMessageSize)
	limits.ConsumerTimeout = cmp.Or(limits.ConsumerTimeout, DefaultConsumerTimeout)
	b := &Broker{
		config:     config,
		log:        config.Logger,
		started:    time.Now(),
		types:      policy.NewTypes(config.Types),
		components: map[string]func(meta.Parameter) error{VHostLimitsComponent: checkVHostLimits},
		links:      map[string]Links{},
		vhosts:     map[string]*vhost{},
		sessions:   map[*Session]struct{}{},
		usage:      newUsage(),
		closed:     make(chan struct{}),
	}
	b.closing = make(chan struct{})
	b.beginClosing = sync.OnceFunc(func() { close(b.closing) })
	b.events.outlet = outlet{broker: b, reason: drops.EventBacklog, limit: maxEventBacklog}
	b.firehose = outlet{broker: b, reason: drops.TraceBacklog, limit: maxTraceBacklog, obeysAlarms: true}
	b.readers.left = make(chan struct{}, 1)
	b.logins = access.Authenticator{Users: &b.users, Sources: config.Sources, LoopbackUsers: config.LoopbackUsers}
	if b.log == nil {
		b.log = slog.New(slog.DiscardHandler)
	}
	b.moves = move.NewRegistry(b.log)
	if config.Drops == nil {
		b.config.Drops = drops.NewRecorder(b.log)
		b.ownsDrops = true
	}
	b.replicated, _ = config.Definitions.(replicatedLog)
	startError := config.Definitions.Start(b.apply)
	if err := cmp.Or(startError, b.openError); err != nil {
		b.Close()
		return nil, err
	}
	for _, t := range config.Types {
		t.Start()
	}
	return b, nil
}

// Close stops the core's moves and timers. The front ends have closed their sessions before.
func (b *Broker) Close() {
	b.moves.Close()
	b.beginClosing()
	b.running.Lock()
	defer b.running.Unlock()
	if !b.isClosed() {
		close(b.closed)
	}
	if b.ownsDrops {
		b.config.Drops.Close()
	}
}

// later runs work after a pause, unless the Broker has closed by then.
func (b *Broker) later(pause time.Duration, work func()) *time.Timer {
	return time.AfterFunc(pause, func() { b.unlessClosed(work) })
}

// unlessClosed runs work that Close must wait for, or prevent.
func (b *Broker) unlessClosed(work func()) {
	b.running.RLock()
	defer b.running.RUnlock()
	if !b.isClosed() {
		work()
	}
}

func (b *Broker) isClosed() bool {
	select {
	case <-b.closed:
		return true
	default:
		return false
	}
}

// Limits returns the limits in force.
func (b *Broker) Limits() Limits { return b.config.Limits }

// Observe has changed called after every later change of definitions, in
// order. It runs while other changes wait, so it must not make any.
func (b *Broker) Observe(changed func([]meta.Change)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.observers = append(b.observers, changed)
}

// View calls read with the definitions. read must not call the Broker.
func (b *Broker) View(read func(*meta.State)) { b.config.Definitions.View(read) }

// submit returns the result of command. Any others follow it in the same write.
func (b *Broker) submit(by audit.Actor, command meta.Command, others ...meta.Command) (meta.Result, error) {
	results, err := b.change(by, "", append([]meta.Command{command}, others...)...)
	if err != nil {
		return meta.Result{}, err
	}
	return results[0], refusal(results[0].Err)
}

// ClusterNameParameter is the global parameter that holds the cluster's name.
const ClusterNameParameter = meta.ClusterNameParameter

// ClusterName returns the name by which other brokers know this one.
func (b *Broker) ClusterName() (name string) {
	b.View(func(s *meta.State) {
		p, _ := s.Parameter("", "", ClusterNameParameter)
		_ = json.Unmarshal(p.Value, &name) // anything but a string leaves it empty
	})
	return name
}
