package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

// When two nodes cannot reach each other and a third reaches both, the third
// passes their bytes on. That happens below the greeting, so every service works
// through it unchanged, and the far end may run any release.

const (
	// relayService takes a member's id in 8 bytes, answers with one byte once it is connected, and then copies.
	relayService = "relay"
	// headStart is how long a direct dial has before a relay is tried beside it.
	headStart = 500 * time.Millisecond
	// directRetry is how often a relayed peer is tried directly again.
	directRetry = 5 * time.Second
	// relayLinger is how long one direction may outlast the other.
	relayLinger = 2 * time.Second
)

var errNoRelay = errors.New("no other node reaches it")

// directOnly is the key of a context under which no relay is used.
type directOnly struct{}

// Dial implements transport.Network.
func (n *network) Dial(ctx context.Context, address string) (net.Conn, error) {
	if n.isSuspended() {
		return nil, errSuspended
	}
	conn, relayed, err := n.dialEither(ctx, address)
	switch {
	case err != nil:
		return nil, err
	case relayed:
		return n.track(conn, address)
	}
	return n.track(conn, "")
}

// dialEither returns the first connection that it gets, or else the direct dial's error.
func (n *network) dialEither(ctx context.Context, address string) (conn net.Conn, relayed bool, err error) {
	if ctx.Value(directOnly{}) != nil {
		conn, err = n.direct.Dial(ctx, address)
		return conn, false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	directEnded := make(chan struct{})
	var indirect net.Conn
	var relaying sync.WaitGroup
	relaying.Go(func() {
		indirect = n.dialRelays(ctx, address, directEnded)
		if indirect != nil {
			cancel()
		}
	})
	conn, err = n.direct.Dial(ctx, address)
	if err == nil || errors.Is(err, transport.ErrSecret) {
		cancel()
	}
	close(directEnded)
	relaying.Wait()
	switch {
	case indirect == nil:
		return conn, false, err
	case err == nil:
		_ = indirect.Close()
		return conn, false, nil
	}
	return indirect, true, nil
}

// dialRelays tries a relay after each headStart for which the direct dial hangs, and a last one when that ends.
func (n *network) dialRelays(ctx context.Context, address string, directEnded <-chan struct{}) net.Conn {
	wait := headStart
	if n.isRelayed(address) {
		wait = 0
	}
	last := false
	for !last {
		select {
		case <-time.After(wait):
		case <-directEnded:
			last = true
		}
		if ctx.Err() != nil {
			return nil
		}
		if conn, err := n.relay(ctx, address); err == nil {
			return conn
		}
		wait = headStart
	}
	return nil
}

// dialRelay connects to the member at address through one that says it can reach it.
func (c *Cluster) dialRelay(ctx context.Context, address string) (net.Conn, error) {
	r := c.roster.Load()
	target := r.find(func(m member) bool { return c.addressOf(m) == address })
	relays := slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return !c.canRelay(m, target) })
	if len(relays) == 0 || !c.ownFeatures().Has(feature.Relays) {
		return nil, errNoRelay
	}
	relay := relays[rand.IntN(len(relays))]
	// What a relay says that it reaches may be out of date, and another may do better.
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, directOnly{}, true), 2*headStart)
	defer cancel()
	conn, _, err := c.node.Dial(ctx, c.addressOf(relay), relayService, relay.ID)
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = conn.Write(binary.BigEndian.AppendUint64(nil, target.ID))
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if !release() || err != nil {
		_ = conn.Close()
		return nil, errNoRelay
	}
	return conn, nil
}

// canRelay reports whether a member relays, and has direct connections both to this node and to target.
func (c *Cluster) canRelay(m, target member) bool {
	p := c.peer(m.ID)
	if p.pipe == nil || c.network.isRelayed(c.addressOf(m)) {
		return false
	}
	return feature.Set(p.hello.Features).Has(feature.Relays) && slices.Contains(p.reaches, target.ID)
}

// serveRelay connects only to members, at the addresses that this node has for them.
func (c *Cluster) serveRelay(near net.Conn, _ transport.Hello) {
	ctx, cancel := context.WithTimeout(context.WithValue(c.life, directOnly{}, true), 2*headStart)
	defer cancel()
	var id [8]byte
	_ = near.SetReadDeadline(time.Now().Add(2 * headStart)) // if this fails, so does Read
	if _, err := io.ReadFull(near, id[:]); err != nil {
		return
	}
	if err := near.SetReadDeadline(time.Time{}); err != nil {
		return
	}
	target := c.roster.Load().byID(binary.BigEndian.Uint64(id[:]))
	if target.ID == 0 || target.ID == c.Self() {
		return
	}
	far, err := c.network.Dial(ctx, c.addressOf(target))
	if err != nil {
		return
	}
	defer far.Close()
	if _, err := near.Write([]byte{0}); err != nil {
		return
	}
	var copying sync.WaitGroup
	copying.Go(func() { copyAndClose(far, near) })
	copyAndClose(near, far)
	copying.Wait()
}

// copyAndClose copies one direction, and then sees to it that the other ends too.
func copyAndClose(to, from net.Conn) {
	_, _ = io.CopyBuffer(to, from, make([]byte, 128<<10)) // the ends notice any failure
	_ = closeWrite(to)
	for _, conn := range [...]net.Conn{to, from} {
		_ = conn.SetDeadline(time.Now().Add(relayLinger))
	}
}

// startDirectRetries logs which peers are relayed, and goes back to the direct way once that works.
func (c *Cluster) startDirectRetries() {
	logged := map[uint64]bool{}
	c.repeat(directRetry, func() {
		for _, m := range c.roster.Load().Members {
			address := c.addressOf(m)
			if !c.network.isRelayed(address) {
				delete(logged, m.ID)
			} else if c.reachesDirectly(address) {
				c.log.Info("a node can be reached directly again", "node", m.Name)
				c.network.drop(func(conn *trackedConn) bool { return conn.relayedTo == address })
			} else if !logged[m.ID] {
				logged[m.ID] = true
				c.log.Warn("a node cannot be reached directly, so a third relays its traffic", "node", m.Name, "address", address)
			}
		}
	})
}

func (c *Cluster) reachesDirectly(address string) bool {
	ctx, cancel := context.WithTimeout(c.life, headStart)
	defer cancel()
	conn, err := c.network.direct.Dial(ctx, address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
