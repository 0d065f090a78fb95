package cluster

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/siltmq/siltmq/replication/transport"
)

var errSuspended = errors.New("this node has left its cluster until it makes progress again")

// network is the transport.Network under all of a member's services. It knows
// every open connection, so that it can drop them, and it dials through a
// relay where there is no direct way.
type network struct {
	direct transport.Network
	// relay connects to an address through a third node. It fails at once if none can reach it.
	relay func(ctx context.Context, address string) (net.Conn, error)

	mu        sync.Mutex
	conns     map[*trackedConn]struct{}
	relayed   map[string]int // how many of them, by address
	suspended bool
}

// trackedConn is an open connection of a network.
type trackedConn struct {
	net.Conn
	network *network
	// relayedTo is the address that it leads to through a relay, or empty.
	relayedTo string
}

func (c *trackedConn) Close() error {
	n := c.network
	n.mu.Lock()
	if _, open := n.conns[c]; open && c.relayedTo != "" {
		n.relayed[c.relayedTo]--
	}
	delete(n.conns, c)
	n.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite ends the sending direction.
func (c *trackedConn) CloseWrite() error { return closeWrite(c.Conn) }

// WriteMore is Write for bytes that others follow at once, and that may share their system call.
func (c *trackedConn) WriteMore(p []byte) (int, error) {
	if corking, ok := c.Conn.(interface{ WriteMore([]byte) (int, error) }); ok {
		return corking.WriteMore(p)
	}
	return c.Write(p)
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// track registers a new connection. If the network is suspended, it closes conn and fails.
func (n *network) track(conn net.Conn, relayedTo string) (net.Conn, error) {
	tracked := &trackedConn{Conn: conn, network: n, relayedTo: relayedTo}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.suspended {
		_ = conn.Close()
		return nil, errSuspended
	}
	n.conns[tracked] = struct{}{}
	if relayedTo != "" {
		n.relayed[relayedTo]++
	}
	return tracked, nil
}

// drop closes the connections that match.
func (n *network) drop(matches func(*trackedConn) bool) {
	var matching []*trackedConn
	n.mu.Lock()
	for conn := range n.conns {
		if matches(conn) {
			matching = append(matching, conn)
		}
	}
	n.mu.Unlock()
	for _, conn := range matching {
		_ = conn.Close()
	}
}

// suspend drops all connections and refuses new ones or, given false, takes them
// again.
func (n *network) suspend(suspended bool) {
	n.mu.Lock()
	changed := n.suspended != suspended
	n.suspended = suspended
	n.mu.Unlock()
	if changed && suspended {
		n.drop(func(*trackedConn) bool { return true })
	}
}

func (n *network) isSuspended() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.suspended
}

func (n *network) isRelayed(address string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.relayed[address] > 0
}

// Listen implements transport.Network.
func (n *network) Listen(address string) (net.Listener, error) {
	l, err := n.direct.Listen(address)
	if err != nil {
		return nil, err
	}
	return trackingListener{Listener: l, network: n}, nil
}

type trackingListener struct {
	net.Listener
	network *network
}

func (l trackingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if tracked, err := l.network.track(conn, ""); err == nil {
			return tracked, nil
		}
	}
}
