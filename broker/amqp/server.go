package amqp

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk"
)

// Defaults of Config.
const (
	DefaultChannelMax       = 2047
	DefaultFrameMax         = 128 << 10
	DefaultHeartbeat        = 60 * time.Second
	DefaultHandshakeTimeout = 10 * time.Second
)

// Config tunes a Server. Zero values mean the defaults.
type Config struct {
	// Version is told to clients.
	Version string
	// Sync is told to them too: "always" if a confirm follows a sync, or "never".
	Sync string
	// ChannelMax, FrameMax and Heartbeat are proposed to clients. A negative
	// Heartbeat proposes none.
	ChannelMax, FrameMax int
	Heartbeat            time.Duration
	// HandshakeTimeout is how long a client has to open its connection.
	HandshakeTimeout time.Duration
	// SpillDir takes half-received messages when they are too many for memory.
	SpillDir string
	Logger   *slog.Logger
	// Memory and Spill must be left zero outside this module. They are no part of the stable API.
	Memory budget.Memory
	Spill  *budget.Spill
}

// Server accepts AMQP connections.
type Server struct {
	broker *broker.Broker
	config Config
	log    *slog.Logger
	memory budget.Memory
	spill  *budget.Spill
	// halfReceived is the memory that such messages take. Past maxHeld, they prefer files.
	halfReceived atomic.Int64
	maxHeld      int64
	// noRoomLogged is when a wait for room was last logged, in Unix nanoseconds.
	noRoomLogged atomic.Int64

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*conn]struct{}
	closed    bool
	running   sync.WaitGroup
}

// NewServer returns a Server in front of b.
func NewServer(b *broker.Broker, config Config) *Server {
	config.ChannelMax = cmp.Or(config.ChannelMax, DefaultChannelMax)
	config.FrameMax = cmp.Or(config.FrameMax, DefaultFrameMax)
	config.Heartbeat = max(cmp.Or(config.Heartbeat, DefaultHeartbeat), 0)
	config.HandshakeTimeout = cmp.Or(config.HandshakeTimeout, DefaultHandshakeTimeout)
	return &Server{
		broker: b, config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		memory: config.Memory, spill: cmp.Or(config.Spill, &budget.Spill{FS: disk.OS, Dir: config.SpillDir}), maxHeld: maxHeldBytes,
		conns: map[*conn]struct{}{},
	}
}

// Serve accepts connections from l, which may be a TLS listener, in the
// background. Close closes l.
func (s *Server) Serve(l net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, l)
	s.running.Go(func() { s.accept(l) })
}

func (s *Server) accept(l net.Listener) {
	for failing := false; ; {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // most likely out of descriptors, which passes
			if !failing {
				s.log.Error("cannot accept connections; retrying", "error", err)
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false
		s.start(newConn(s, socket))
	}
}

func (s *Server) start(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		_ = c.socket.Close()
		return
	}
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// Close stops accepting, closes every connection with 320, and waits for them.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, l := range s.listeners {
		_ = l.Close()
	}
	for c := range s.conns {
		c.Evict("broker forced connection closure with reason 'shutdown'")
	}
	s.mu.Unlock()
	s.running.Wait()
}
