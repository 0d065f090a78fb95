package cluster_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// network proxies all traffic between a cluster's nodes, so that tests can put
// faults on the way. Only reset closes connections: what a cut holds back,
// including the end of a stream, arrives when it heals.
type network struct {
	nodes   []*harness.Broker
	proxies sync.WaitGroup
	passed  atomic.Int64 // bytes, in all directions

	mu      sync.Mutex
	changed sync.Cond
	faults  map[direction]*linkFault
	conns   map[*proxiedConn]struct{}
}

// direction is the way that bytes travel, whichever node dialled.
type direction struct{ from, to *harness.Broker }

// linkFault is what is wrong with one direction.
type linkFault struct {
	held           bool
	bytesPerSecond int       // or 0 for no limit
	busyUntil      time.Time // when the bytes admitted so far have passed
}

// proxiedConn is one connection between two nodes.
type proxiedConn struct {
	dialled direction
	in, out *net.TCPConn
	reset   bool
}

// startOnNetwork gives each node a proxy of its own as the address of each
// peer, and these flags.
func startOnNetwork(t testing.TB, size int, flags ...string) (*harness.Cluster, *network) {
	t.Helper()
	c, n := newOnNetwork(t, size, flags...)
	c.Start()
	return c, n
}

// newOnNetwork is startOnNetwork with nodes that are not running yet.
func newOnNetwork(t testing.TB, size int, flags ...string) (*harness.Cluster, *network) {
	t.Helper()
	n := &network{faults: map[direction]*linkFault{}, conns: map[*proxiedConn]struct{}{}}
	n.changed.L = &n.mu
	t.Cleanup(n.proxies.Wait) // after the nodes have gone, which ends every connection
	c := harness.NewCluster(t, size)
	n.nodes = c.Nodes
	t.Cleanup(n.heal)
	for _, from := range c.Nodes {
		var peers []*harness.Broker
		for _, to := range c.Others(from) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			check(t, err)
			t.Cleanup(func() { _ = l.Close() })
			n.proxies.Go(func() { n.proxy(l, direction{from, to}) })
			peers = append(peers, &harness.Broker{Name: to.Name, PeerAddress: l.Addr().String()})
		}
		from.Flags = append(c.Flags(from, peers...), flags...)
	}
	return c, n
}

// hold holds back what from sends to to. The other direction still works.
func (n *network) hold(from, to *harness.Broker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fault(direction{from, to}).held = true
}

// part holds back all traffic between two nodes. Both still reach the others.
func (n *network) part(a, b *harness.Broker) {
	n.hold(a, b)
	n.hold(b, a)
}

// isolate holds back all traffic to and from node.
func (n *network) isolate(node *harness.Broker) {
	for _, other := range n.nodes {
		n.part(node, other)
	}
}

// throttle limits what from sends to to, over all their connections together.
func (n *network) throttle(from, to *harness.Broker, bytesPerSecond int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fault(direction{from, to}).bytesPerSecond = bytesPerSecond
}

// reset aborts the present connections between two nodes, and drops what was
// held back on them. The nodes may connect again at once.
func (n *network) reset(a, b *harness.Broker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.dialled != (direction{a, b}) && c.dialled != (direction{b, a}) {
			continue
		}
		c.reset = true
		for _, socket := range []*net.TCPConn{c.in, c.out} {
			_ = socket.SetLinger(0) // it may be closed already
			_ = socket.Close()
		}
	}
	n.changed.Broadcast()
}

// heal ends every cut and every limit.
func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.faults)
	n.changed.Broadcast()
}

// fault returns the state of one direction. The caller holds mu.
func (n *network) fault(d direction) *linkFault {
	if n.faults[d] == nil {
		n.faults[d] = new(linkFault)
	}
	return n.faults[d]
}

func (n *network) proxy(l net.Listener, dialled direction) {
	for {
		in, err := l.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial("tcp", dialled.to.PeerAddress)
		if err != nil {
			_ = in.Close()
			continue
		}
		c := &proxiedConn{dialled: dialled, in: in.(*net.TCPConn), out: out.(*net.TCPConn)}
		n.mu.Lock()
		n.conns[c] = struct{}{}
		n.mu.Unlock()
		n.proxies.Go(func() { n.serve(c) })
	}
}

func (n *network) serve(c *proxiedConn) {
	var both sync.WaitGroup
	both.Go(func() { n.pass(c, c.dialled, c.out, c.in) })
	both.Go(func() { n.pass(c, direction{c.dialled.to, c.dialled.from}, c.in, c.out) })
	both.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.conns, c)
}

// pass copies one direction of a connection until it ends.
func (n *network) pass(c *proxiedConn, d direction, dst, src net.Conn) {
	defer func() { _ = dst.Close() }()
	buf := make([]byte, 32<<10)
	for {
		size, readErr := src.Read(buf)
		for rest := buf[:size]; ; {
			admitted, wait := n.admit(c, d, len(rest))
			time.Sleep(wait)
			_, err := dst.Write(rest[:admitted])
			if err != nil {
				return
			}
			n.passed.Add(int64(admitted))
			rest = rest[admitted:]
			if len(rest) == 0 {
				break
			}
		}
		if readErr != nil {
			return
		}
	}
}

// admit waits while d is held. It returns how many of size bytes may pass next,
// and how long they take. A throttled link passes a fiftieth of a second's worth
// at a time, so that its connections take turns as they would on a slow wire.
func (n *network) admit(c *proxiedConn, d direction, size int) (int, time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.fault(d).held && !c.reset {
		n.changed.Wait()
	}
	f := n.fault(d)
	if f.bytesPerSecond == 0 {
		return size, 0
	}
	size = min(size, f.bytesPerSecond/50+1)
	now := time.Now()
	if f.busyUntil.Before(now) {
		f.busyUntil = now
	}
	f.busyUntil = f.busyUntil.Add(time.Duration(size) * time.Second / time.Duration(f.bytesPerSecond))
	return size, f.busyUntil.Sub(now)
}
