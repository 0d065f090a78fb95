package front

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
)

// acceptBackoff is the pause after a failure to accept.
const acceptBackoff = 50 * time.Millisecond

// Config is what a Server takes from its node. Only Memory may be left zero.
type Config struct {
	Memory budget.Memory
	Spill  *budget.Spill
	// Alarm returns why publishers must wait, and a channel that is closed when
	// that changes. The channel is nil if they need not.
	Alarm func() (reason string, changed <-chan struct{})
	Log   *slog.Logger
}

// Server owns listeners and connections. Its methods are safe for concurrent
// use, and its fields must not change while it has a connection.
type Server struct {
	Config
	// SpillAbove is the memory that half-received messages may take before they
	// prefer files.
	SpillAbove int64

	// partialBytes is the memory that they take.
	partialBytes atomic.Int64
	// noRoomLogged is when a wait for room was last logged, in Unix nanoseconds.
	noRoomLogged atomic.Int64

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*Conn]struct{}
	closed    bool
	running   sync.WaitGroup
}

// NewServer returns a Server that has no listener yet.
func NewServer(config Config) *Server {
	return &Server{Config: config, SpillAbove: DefaultSpillAbove, conns: map[*Conn]struct{}{}}
}

// Serve accepts connections from l in the background, and starts each. Close closes l.
func (s *Server) Serve(l net.Listener, open func(*Conn) Protocol) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, l)
	s.running.Go(func() { s.accept(l, open) })
}

func (s *Server) accept(l net.Listener, open func(*Conn) Protocol) {
	failing := false
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Most likely the process is out of descriptors, which passes.
			if !failing {
				s.Log.Error("cannot accept connections; retrying", "error", err)
			}
			failing = true
			time.Sleep(acceptBackoff)
			continue
		}
		failing = false
		s.Start(socket, open)
	}
}

// Start serves socket in the background with the Protocol that open returns,
// and closes it in the end. The socket must outlive an expired read deadline;
// see WithDeadlines for one that does not.
func (s *Server) Start(socket net.Conn, open func(*Conn) Protocol) {
	c := newConn(s, socket)
	c.protocol = open(c)
	if !s.launch(c) {
		_ = socket.Close()
	}
}

// launch starts the reader, unless the Server is closed.
func (s *Server) launch(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
	return true
}

// Close stops accepting, evicts every connection for that reason, and waits for them.
func (s *Server) Close(reason string) {
	s.mu.Lock()
	s.closed = true
	for _, l := range s.listeners {
		_ = l.Close()
	}
	for c := range s.conns {
		c.Evict(reason)
	}
	s.mu.Unlock()
	s.Wait()
}

// Wait returns once all listeners and connections have ended.
func (s *Server) Wait() { s.running.Wait() }
