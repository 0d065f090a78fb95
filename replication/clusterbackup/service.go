// Package clusterbackup is the nodes' side of a whole cluster's backup and restore. Any
// member coordinates one, over a connection to each of the others and a pipe to itself.
// cut.go explains how all are copied as of one moment, and restore.go how empty nodes
// become that cluster.
//
// # Invariants
//
//  1. A backup is a state that a power cut of the whole cluster could have left.
//  2. No log stands still for longer than holdLimit, whatever becomes of the coordinator.
//  3. No node switches to a restore until all have it on disk, and once one has, all do.
//  4. A restored cluster has an id of its own, so it and the old one refuse each other.
//
// # Goroutines
//
// A request has one for each member, and waits for them. The transport runs those that
// answer, of which a backup's has one more to capture the definitions.
//
// # Lock order
//
// Service.copying comes before the store's locks. Stage.mu is a leaf.
package clusterbackup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/backupset"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/cluster"
)

const (
	serviceName = "backup"
	// askLimit is how long a member may take over a question that needs no disk.
	askLimit = 5 * time.Second
	// stallLimit is how long a copy may make no progress.
	stallLimit = time.Minute
)

// Config is what a Service is made of.
type Config struct {
	Name        string
	Cluster     *cluster.Cluster
	Broker      *broker.Broker
	Definitions meta.Replica
	Stage       *Stage
	// Send begins the stream and sends this node's files. Once the Rendezvous is over,
	// and before it writes anything, it calls definitions for those that go with them.
	Send   func(to *backup.Sender, at msgstore.Rendezvous, definitions func() (meta.Log, error)) error
	Logger *slog.Logger
}

// Service is one member's part.
type Service struct {
	config Config
	// copying holds a token while this node's files are being copied.
	copying chan struct{}
}

// New has a member of a cluster answer the others.
func New(config Config) *Service {
	s := &Service{config: config, copying: make(chan struct{}, 1)}
	config.Cluster.Handle(serviceName, s.serve)
	return s
}

// order is what the coordinator says. The first on a connection has one of Backup
// and Restore, or else it asks how the node stands. The steps of a cut are empty orders.
type order struct {
	Backup  *backup.Request    `json:",omitempty"`
	Restore *backupset.Restore `json:",omitempty"`
	// Definitions asks for them, in the last step of a cut.
	Definitions bool `json:",omitempty"`
}

// reply answers an order.
type reply struct {
	Failure string `json:",omitempty"`
	// Refused says that trying again will not help.
	Refused     bool   `json:",omitempty"`
	Index       uint64 `json:",omitempty"`
	Definitions []byte `json:",omitempty"`
	standing
}

func replyOf(err error) reply {
	if err == nil {
		return reply{}
	}
	return reply{Failure: err.Error(), Refused: broker.KindOf(err) == broker.Invalid}
}

func refuse(format string, args ...any) error {
	return &broker.Error{Kind: broker.Invalid, Text: fmt.Sprintf(format, args...)}
}

func (s *Service) serve(conn net.Conn) {
	var o order
	if backupset.ReadMessage(patient{conn}, &o) != nil {
		return
	}
	var last reply
	switch {
	case o.Backup != nil:
		last = replyOf(s.sendPart(conn, *o.Backup))
	case o.Restore != nil:
		last = replyOf(s.receivePart(conn, o.Restore))
		if last.Failure != "" {
			s.config.Logger.Warn("a part of a restore was not completed", "error", last.Failure)
		}
	default:
		last.standing = s.config.Stage.standing()
	}
	_ = backupset.WriteMessage(patient{conn}, last) // the coordinator notes the silence
}

// patient gives each read and write stallLimit.
type patient struct{ conn net.Conn }

func (p patient) Read(b []byte) (int, error) {
	if err := p.conn.SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
		return 0, err
	}
	return p.conn.Read(b)
}

func (p patient) Write(b []byte) (int, error) {
	if err := p.conn.SetWriteDeadline(time.Now().Add(stallLimit)); err != nil {
		return 0, err
	}
	return p.conn.Write(b)
}

// session is the coordinator's connection to one member.
type session struct {
	node string
	conn net.Conn
	// close must be called. It waits for the other end if that is this node.
	close func()
}

// dial returns a session that lasts no longer than ctx.
func (s *Service) dial(ctx context.Context, node string) (*session, error) {
	var local sync.WaitGroup
	var conn net.Conn
	if node == s.config.Name {
		var far net.Conn
		conn, far = net.Pipe()
		local.Go(func() {
			defer far.Close()
			s.serve(far)
		})
	} else {
		var err error
		if conn, err = s.config.Cluster.Dial(ctx, node, serviceName); err != nil {
			return nil, fmt.Errorf("node %s: %w", node, err)
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &session{node: node, conn: conn, close: func() {
		stop()
		_ = conn.Close()
		local.Wait()
	}}, nil
}

// ask sends an order and returns the reply, within limit.
func (s *session) ask(o order, limit time.Duration) (reply, error) {
	err := s.conn.SetDeadline(time.Now().Add(limit))
	if err == nil {
		err = backupset.WriteMessage(s.conn, o)
	}
	if err != nil {
		return reply{}, fmt.Errorf("node %s: %w", s.node, err)
	}
	return s.hear(s.conn)
}

// hear reads a reply, and returns its failure as an error.
func (s *session) hear(from io.Reader) (r reply, err error) {
	err = backupset.ReadMessage(from, &r)
	switch {
	case errors.Is(err, io.EOF):
		return r, fmt.Errorf("node %s hung up", s.node)
	case err != nil:
		return r, fmt.Errorf("node %s: %w", s.node, err)
	case r.Refused:
		return r, refuse("node %s: %s", s.node, r.Failure)
	case r.Failure != "":
		return r, fmt.Errorf("node %s: %s", s.node, r.Failure)
	}
	return r, nil
}

// answer is how one member stands, or why that is not known.
type answer struct {
	broker.Node
	standing
	err error
}

// survey asks all members at once, and returns them by name.
func (s *Service) survey(ctx context.Context) []answer {
	nodes := s.config.Cluster.Nodes()
	slices.SortFunc(nodes, func(a, b broker.Node) int { return strings.Compare(a.Name, b.Name) })
	answers := make([]answer, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		answers[i].Node = node
		asking.Go(func() { answers[i].standing, answers[i].err = s.standingOf(ctx, node.Name) })
	}
	asking.Wait()
	return answers
}

func (s *Service) standingOf(ctx context.Context, node string) (standing, error) {
	member, err := s.dial(ctx, node)
	if err != nil {
		return standing{}, err
	}
	defer member.close()
	r, err := member.ask(order{}, askLimit)
	return r.standing, err
}

// isLink reports whether an object makes a node connect to a broker of its own accord.
func isLink(o meta.Object) bool {
	p, ok := o.(meta.Parameter)
	return ok && slices.Contains([]string{"shovel", "federation-upstream"}, p.Component)
}
