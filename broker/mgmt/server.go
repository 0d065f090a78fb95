// Package mgmt is the HTTP front end: RabbitMQ's management API, the web UI
// and the routes of the metrics. Measuring is the job of broker/internal/metrics,
// and the format of definitions that of internal/core/definitions.
//
// # Invariants
//
//  1. Every route names the tag that it needs, and one that names a vhost also
//     needs a permission there. What touches messages or topology goes through
//     a broker.Session, and so obeys the user's permission patterns too.
//  2. Counts are read when asked for. Only rates and histories use earlier samples,
//     and the counts of a queue on another node are its last report.
//  3. Other nodes are asked in the caller's name, all at once and for a bounded time.
//  4. A request pays for a large body or answer before it holds that (budget.go).
//
// # Goroutines
//
// The metrics.Sampler has one, which Close stops. A request that asks other
// nodes has one for each, and waits for them.
//
// # Lock order
//
// The lock of the logins is a leaf; Server.editing comes before the core's.
package mgmt

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/health"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/scrub"
)

// Config connects a Server with the node around it.
type Config struct {
	Version, NodeName string
	Node              func() NodeStatus
	Store             func() StoreStatus
	Logger            *slog.Logger
	// Peers is used only if the broker is in a cluster.
	Peers Peers
	// Join restarts the node in the cluster of a member, given as NAME=HOST:PORT.
	Join func(ctx context.Context, seed string) error
	// Backup begins the stream and sends the node's files.
	Backup func(*backup.Sender) error
	// The rest must be left zero outside this module. They are no part of the stable API.
	Health health.Source
	Scrub  *scrub.Scrubber
	// ClusterBackups is nil on a node that runs alone.
	ClusterBackups clusterBackups
	// TargetSize is how many members the node was told to expect.
	TargetSize  int
	Descriptors *budget.Descriptors
	Memory      budget.Memory
	Spill       *budget.Spill
	// HistoryDir, if set, keeps the history of depths and rates, in room that TakeRoom grants.
	HistoryDir string
	TakeRoom   func(bytes int64) (release func(), ok bool)
}

// NodeStatus is what only the node knows of itself.
type NodeStatus struct {
	DataDir                 string
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
	Listeners               []Listener
}

// Listener is an address that the node serves.
type Listener struct {
	// Protocol is RabbitMQ's name for it: amqp, amqp/ssl, http, https or http/prometheus.
	Protocol string
	Address  string
	Port     int
	// Certificate is nil without TLS.
	Certificate *x509.Certificate
}

// Server is the handler of the management port.
type Server struct {
	broker  *broker.Broker
	config  Config
	log     *slog.Logger
	started time.Time
	routes  []route
	logins  logins
	sampler *metrics.Sampler
	origins *http.CrossOriginProtection
	// editing is held from reading a user or a vhost's limits to writing them back.
	editing sync.Mutex
	// openRoutes are those of the metrics port.
	openRoutes []route
}

// NewServer returns a Server in front of b.
func NewServer(b *broker.Broker, config Config) *Server {
	s := &Server{
		broker:  b,
		config:  config,
		log:     config.Logger,
		started: time.Now(),
		sampler: startSampler(b, config),
		origins: http.NewCrossOriginProtection(),
	}
	if config.Health == nil {
		s.config.Health = s.healthOfCore
	}
	s.routes = slices.Concat(
		s.loginRoutes(),
		s.overviewRoutes(),
		s.nodeRoutes(),
		s.healthRoutes(),
		s.connectionRoutes(),
		s.vhostRoutes(),
		s.exchangeRoutes(),
		s.queueRoutes(),
		s.replicaRoutes(),
		s.shardRoutes(),
		s.bindingRoutes(),
		s.messageRoutes(),
		s.moveRoutes(),
		s.userRoutes(),
		s.permissionRoutes(),
		s.limitRoutes(),
		s.policyRoutes(),
		s.parameterRoutes(),
		s.definitionRoutes(),
		s.linkRoutes(),
		s.storeRoutes(),
		s.scrubRoutes(),
		s.backupRoutes(),
		s.clusterBackupRoutes(),
		s.metricRoutes(),
		s.profileRoutes(),
		s.uiRoutes(),
	)
	if b.Cluster() != nil {
		config.Peers.Handle(peerService, s.answerPeer)
	}
	return s
}

// Close stops the sampler, after the listeners have been shut down.
func (s *Server) Close() { s.sampler.Close() }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.routes, false) }

// Trusted returns a handler that takes every caller for an administrator with
// all permissions. It is for a socket that only the node's owner can reach.
func (s *Server) Trusted() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.routes, true) })
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, routes []route, trusted bool) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	c := &call{Request: r, server: s, response: w, trusted: trusted}
	defer c.refund()
	result, err := s.dispatch(c, routes)
	if err != nil {
		c.fail(err)
	} else {
		c.answer(result)
	}
}
