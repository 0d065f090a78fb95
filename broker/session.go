package broker

import (
	"crypto/tls"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Client is a front end's side of a Session.
type Client interface {
	// Evict asks the front end to close the session. It must not block.
	Evict(reason string)
	Info() ClientInfo
}

// ClientInfo describes a connection to those who watch.
type ClientInfo struct {
	Protocol, Mechanism string
	Local, Peer         net.Addr
	// TLS is nil on a plain connection.
	TLS                  *tls.ConnectionState
	Properties           wire.Table
	ConnectedAt          time.Time
	Heartbeat            time.Duration
	FrameMax, ChannelMax int

	Blocked                  bool
	ReceivedBytes, SentBytes int64
}

// Name returns what the management API calls the connection.
func (i *ClientInfo) Name() string { return fmt.Sprintf("%v -> %v", i.Peer, i.Local) }

// Session is one principal's use of one vhost. Its methods check that principal's
// permissions as they stand at each call, and are safe for concurrent use.
type Session struct {
	broker    *Broker
	id        uint64
	principal access.Principal
	vhost     *vhost
	vhostName string
	client    Client
	actor     audit.Actor
	// expiry evicts the client when its principal expires. Broker.sessionsMu guards it.
	expiry *time.Timer
	// evicted says that the audit knows of the session's forced close.
	evicted atomic.Bool

	mu        sync.Mutex
	exclusive map[*Queue]struct{}
	channels  map[*Channel]struct{}
}

// lastSessionID starts anywhere, since exclusive queues of many nodes and runs
// are told apart by it.
var lastSessionID atomic.Uint64

func init() { lastSessionID.Store(rand.Uint64() >> 1) }

// Connect opens a session for a built-in user whom Login or Identify accepted. With
// a nil client it serves one request: it is not listed, and counts towards no limit.
func (b *Broker) Connect(user, vhost string, client Client) (*Session, error) {
	return b.ConnectAs(b.users.Principal(user), vhost, client)
}

// ConnectTrusted opens a session of the node's own, which may do anything.
func (b *Broker) ConnectTrusted(vhost string, client Client) (*Session, error) {
	return b.ConnectAs(access.Trusted(), vhost, client)
}

// ConnectAs is Connect for what Authenticate returned. The client is evicted
// when the principal expires. It is no part of the stable API.
func (b *Broker) ConnectAs(p access.Principal, vhost string, client Client) (*Session, error) {
	s, err := b.admit(p, vhost, client)
	if err == nil {
		s.announceConnection("connection.created")
	} else if client != nil {
		b.recordRefusal(p.Name, vhost, client, err)
	}
	return s, err
}

func (b *Broker) admit(p access.Principal, vhost string, client Client) (*Session, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := &Session{
		broker:    b,
		id:        lastSessionID.Add(1),
		principal: p,
		vhost:     b.vhosts[vhost],
		vhostName: vhost,
		client:    client,
	}
	s.actor = s.findActor()
	switch {
	case s.vhost == nil:
		return nil, errorf(NotAllowed, "vhost %s not found", vhost)
	case !p.MayEnter(vhost):
		return nil, errorf(NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, p.Name)
	case p.HasExpired(time.Now()):
		return nil, withKind(NotAllowed, access.ExpiredError(p.Name))
	case client == nil:
		return s, nil
	}
	b.sessionsMu.Lock()
	defer b.sessionsMu.Unlock()
	if err := b.admitConnection(s); err != nil {
		return nil, err
	}
	b.sessions[s] = struct{}{}
	b.totals.ConnectionsOpened++
	if !p.Expires.IsZero() {
		s.expiry = b.later(time.Until(p.Expires), func() { s.Evict(audit.Broker, access.ExpiredError(p.Name).Error()) })
	}
	return s, nil
}

// Close deletes the session's exclusive queues. Its channels must be closed first.
func (s *Session) Close() {
	b := s.broker
	s.mu.Lock()
	exclusive := slices.Collect(maps.Keys(s.exclusive))
	s.mu.Unlock()
	for _, q := range exclusive {
		q.deleteOnItsOwn(condition{})
	}
	s.announceConnection("connection.closed")
	b.sessionsMu.Lock()
	defer b.sessionsMu.Unlock()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if _, listed := b.sessions[s]; listed {
		delete(b.sessions, s)
		b.totals.ConnectionsClosed++
		b.usage.addConnection(s, -1)
	}
}

// ID is the Owner of the session's exclusive queues.
func (s *Session) ID() uint64 { return s.id }

// User returns the user's name.
func (s *Session) User() string { return s.principal.Name }

// origin returns the encoded origin of the session's messages, without their arrival.
func (s *Session) origin() []byte {
	origin := envelope.Origin{User: s.User()}
	if s.client != nil {
		info := s.client.Info()
		origin.Connection = info.Name()
	}
	return origin.Append(nil)
}

// VHost returns the vhost's name.
func (s *Session) VHost() string { return s.vhostName }

// Client returns what was given to Connect.
func (s *Session) Client() Client { return s.client }

// Sessions lists the sessions that have a Client.
func (b *Broker) Sessions() []*Session {
	b.sessionsMu.Lock()
	defer b.sessionsMu.Unlock()
	return slices.Collect(maps.Keys(b.sessions))
}

// eviction is the end of the sessions that relied on a deleted user or vhost.
type eviction struct {
	reason  string
	affects func(*Session) bool
}

func (b *Broker) evict(e eviction) {
	for _, s := range b.Sessions() {
		if e.affects(s) {
			s.Evict(audit.Broker, e.reason)
		}
	}
}
