// Package fakenet is an in-memory transport.Network with faults, for simulations.
//
// A connection delivers a prefix of what was written, in order. Its delays depend
// only on the seed, the two hosts and how many connections they made before.
//
// The package starts no goroutine and does no I/O, so it works in a
// testing/synctest bubble, if the Net is made there. One lock, Net.mu, guards all.
package fakenet

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

const maxBacklog = 1024

// Net is a set of hosts that share one space of addresses.
type Net struct {
	seed uint64

	mu        sync.Mutex
	changed   sync.Cond // wakes Accept and Dial
	hosts     map[string]*host
	listeners map[string]*listener // the last at each address, open or not
	conns     map[*conn]struct{}   // the open ends
	blocked   map[direction]bool
	rates     map[direction]int // in bytes a second
	dials     map[direction]uint64
	maxDelay  time.Duration
}

// direction is the way from one host to another.
type direction struct{ from, to string }

func (d direction) back() direction { return direction{from: d.to, to: d.from} }

// blockedEitherWay needs mu.
func (n *Net) blockedEitherWay(d direction) bool { return n.blocked[d] || n.blocked[d.back()] }

// New returns a network without faults or delay.
func New(seed uint64) *Net {
	n := &Net{
		seed:      seed,
		hosts:     map[string]*host{},
		listeners: map[string]*listener{},
		conns:     map[*conn]struct{}{},
		blocked:   map[direction]bool{},
		rates:     map[direction]int{},
		dials:     map[direction]uint64{},
	}
	n.changed.L = &n.mu
	return n
}

// Host returns the network as the host of that name sees it, until it crashes.
func (n *Net) Host(name string) transport.Network {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		n.hosts[name] = &host{net: n, name: name}
	}
	return n.hosts[name]
}

type address string

func (address) Network() string  { return "fake" }
func (a address) String() string { return string(a) }

func failure(op, at string, err error) error {
	return &net.OpError{Op: op, Net: "fake", Addr: address(at), Err: err}
}

type host struct {
	net  *Net
	name string
}

func (h *host) dead() bool { return h.net.hosts[h.name] != h }

func (h *host) Listen(at string) (net.Listener, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if h.dead() {
		return nil, failure("listen", at, syscall.ENETDOWN)
	}
	if l := n.listeners[at]; l != nil && !l.closed {
		return nil, failure("listen", at, syscall.EADDRINUSE)
	}
	l := &listener{host: h, address: address(at)}
	n.listeners[at] = l
	return l, nil
}

func (h *host) Dial(ctx context.Context, at string) (net.Conn, error) {
	n := h.net
	defer context.AfterFunc(ctx, func() { wake(&n.changed) })()
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		switch l := n.listeners[at]; {
		case ctx.Err() != nil:
			return nil, failure("dial", at, ctx.Err())
		case h.dead():
			return nil, failure("dial", at, syscall.ENETDOWN)
		case l != nil && n.blockedEitherWay(direction{from: h.name, to: l.host.name}):
			n.changed.Wait()
		case l == nil || l.closed || len(l.backlog) == maxBacklog:
			return nil, failure("dial", at, syscall.ECONNREFUSED)
		default:
			return n.connect(h, l), nil
		}
	}
}

func (n *Net) connect(from *host, to *listener) *conn {
	out := direction{from: from.name, to: to.host.name}
	n.dials[out]++
	local := address(fmt.Sprintf("%s#%d", from.name, n.dials[out]))
	end := func(local, remote address, out direction) *conn {
		stream := fnv.New64a()
		stream.Write([]byte(local + "\x00" + remote))
		c := &conn{
			net: n, out: out, local: local, remote: remote,
			delays: rand.New(rand.NewPCG(n.seed, stream.Sum64())),
		}
		c.changed.L = &n.mu
		n.conns[c] = struct{}{}
		return c
	}
	near := end(local, to.address, out)
	far := end(to.address, local, out.back())
	near.peer = far
	far.peer = near
	to.backlog = append(to.backlog, far)
	n.changed.Broadcast()
	return near
}

// wake takes the lock, so that it cannot fall between a check and its Wait.
func wake(c *sync.Cond) {
	c.L.Lock()
	defer c.L.Unlock()
	c.Broadcast()
}

type listener struct {
	host    *host
	address address
	backlog []*conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, failure("accept", string(l.address), net.ErrClosed)
		}
		n.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	l.shut()
	return nil
}

func (l *listener) shut() {
	for _, c := range l.backlog {
		c.reset()
		c.peer.reset()
	}
	l.closed = true
	l.backlog = nil
	l.host.net.changed.Broadcast()
}
