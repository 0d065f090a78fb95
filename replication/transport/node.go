package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	maxHandshakes = 128
	acceptPause   = 100 * time.Millisecond
)

// ErrNotReady is what the check given to Admit returns while the node is starting.
// The peer gets no answer and nothing is logged, as if nobody listened yet.
var ErrNotReady = errors.New("the node is still starting")

// Node is one end of a cluster's connections. Its methods are safe for concurrent use.
type Node struct {
	network    Network
	refusals   refusalLog
	handshakes chan struct{} // a token for each accepted connection not yet admitted
	closing    chan struct{}
	running    sync.WaitGroup

	mu       sync.Mutex
	identify func() Hello
	admit    func(Hello) error
	services map[string]func(net.Conn, Hello)
	listener net.Listener
	accepted map[net.Conn]struct{}
	closed   bool
}

// NewNode returns a node that has no name, and admits whoever the network lets through.
func NewNode(network Network, log *slog.Logger) *Node {
	return &Node{
		network:    network,
		refusals:   refusalLog{log: log, logged: map[string]time.Time{}},
		handshakes: make(chan struct{}, maxHandshakes),
		closing:    make(chan struct{}),
		identify:   func() Hello { return Hello{} },
		admit:      func(Hello) error { return nil },
		services:   map[string]func(net.Conn, Hello){},
		accepted:   map[net.Conn]struct{}{},
	}
}

// Identify sets the source of our Cluster, Name and ID. Each handshake asks it.
func (n *Node) Identify(identify func() Hello) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.identify = identify
}

// Admit sets the check of peers that dial us. The text of its error is sent to them.
func (n *Node) Admit(admit func(peer Hello) error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.admit = admit
}

// Handle has serve called, on a goroutine of its own, for each connection to
// service. The connection is closed when serve returns.
func (n *Node) Handle(service string, serve func(conn net.Conn, peer Hello)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[service] = serve
}

// Listen starts accepting connections at address.
func (n *Node) Listen(address string) (net.Addr, error) {
	l, err := n.network.Listen(address)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	switch {
	case n.closed:
		err = net.ErrClosed
	case n.listener != nil:
		err = errors.New("the node is already listening")
	default:
		n.listener = l
		n.running.Go(func() { n.accept(l) })
	}
	n.mu.Unlock()
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	return l.Addr(), nil
}

func (n *Node) accept(l net.Listener) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as a lack of descriptors, which passes
			n.refusals.report("cannot accept a cluster connection", l.Addr().String(), err)
			select {
			case <-n.closing:
				return
			case <-time.After(acceptPause):
				continue
			}
		}
		n.mu.Lock()
		closed := n.closed
		if !closed {
			n.accepted[conn] = struct{}{}
		}
		n.mu.Unlock()
		if closed {
			_ = conn.Close()
			return
		}
		n.handshakes <- struct{}{}
		n.running.Go(func() { n.serve(conn) })
	}
}

func (n *Node) serve(conn net.Conn) {
	defer func() {
		_ = conn.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.accepted, conn)
	}()
	peer, serve, err := n.answer(conn)
	<-n.handshakes
	switch {
	case err == nil:
		serve(conn, peer)
	case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed), errors.Is(err, ErrNotReady):
		// A port check, our own Close, or a peer that is early.
	case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		// A peer that stopped as it dialled.
	default:
		n.refusals.report("refused a cluster connection", conn.RemoteAddr().String(), err)
	}
}

// Dial connects to a service of the node at address, whose id should be to, and
// returns the peer's Hello. It takes at most 3 s, and ctx governs only that time.
// The caller owns the connection. A refusal is a *RefusedError.
func (n *Node) Dial(ctx context.Context, address, service string, to uint64) (net.Conn, Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	conn, err := n.network.Dial(ctx, address)
	if err == nil {
		var peer Hello
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		peer, err = greet(conn, n.greeting(service, to))
		if !stop() {
			err = fmt.Errorf("handshake with %s: %w", address, ctx.Err())
		}
		if err == nil {
			return conn, peer, nil
		}
		_ = conn.Close()
	}
	if _, refused := errors.AsType[*RefusedError](err); refused || errors.Is(err, ErrSecret) {
		n.refusals.report("cannot connect to a cluster peer", address, err)
	}
	return nil, Hello{}, err
}

// Close closes the listener and all accepted connections, and waits for their handlers.
func (n *Node) Close() {
	n.mu.Lock()
	if !n.closed {
		n.closed = true
		close(n.closing)
	}
	listener := n.listener
	conns := slices.Collect(maps.Keys(n.accepted))
	n.mu.Unlock()
	if listener != nil {
		_ = listener.Close()
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	n.running.Wait()
}
