package remote

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/transport"
)

// Between two nodes a link has two lanes, each a connection. The data lane has the
// bodies: bundles one way, and deliveries the other. The control lane has all else,
// which is small. So an acknowledgement, a confirm or a call never waits behind
// another queue's megabytes. The two end together, and so count as one connection.
//
// Whatever needs an order is on the control lane. A part that gets there before its
// bundles waits in the session's backlog. A delivery needs no order but its
// consumer's own, unless that is a replicated queue's single active one, whose
// tenures go with its deliveries. Those stay on the control lane.
//
// The Server opens a session with a kindLane, which has a token. The Gateway dials
// the data lane, sends the token there, and reads on only once that has come back.
// With release 0.1 the one connection is both lanes.

const laneService = "queue-data"

var errNoLane = errors.New("the peer did not open a data lane")

// dialLane returns the data lane of the session that has begun on control.
func (g *Gateway) dialLane(node uint64, control *transport.Pipe) (*transport.Pipe, error) {
	kind, token, err := control.Receive()
	if err != nil || kind != kindLane {
		return nil, errNoLane
	}
	g.mu.Lock()
	address := g.addresses[node]
	g.mu.Unlock()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	g.running.Go(func() {
		select {
		case <-control.Done():
			stop()
		case <-ctx.Done():
		}
	})
	conn, _, err := g.dialer.Node.Dial(ctx, address, laneService, node)
	if err != nil {
		return nil, err
	}
	data := transport.NewPipe(conn)
	defer context.AfterFunc(ctx, data.Close)()
	data.Send(kindLane, token)
	if kind, _, err := data.Receive(); err != nil || kind != kindLane {
		data.Close()
		return nil, errNoLane
	}
	return data, nil
}

// serveLane reads a data lane until either lane of its session ends.
func (s *Server) serveLane(conn net.Conn, node uint64) {
	data := transport.NewPipe(conn)
	defer data.Close()
	kind, payload, err := data.Receive()
	token := varint.NewReader(payload)
	s.mu.Lock()
	session := s.latest[node]
	s.mu.Unlock()
	if err != nil || kind != kindLane || session == nil || token.Uint() != session.token {
		return
	}
	if !session.lane.CompareAndSwap(nil, data) {
		return
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	defer session.pipe.Close()
	watching.Go(func() {
		<-session.pipe.Done()
		data.Close()
	})
	data.Send(kindLane)
	for {
		kind, payload, err := data.Receive()
		if err != nil || session.takeBundle(kind, payload) != nil {
			return
		}
	}
}

// deliveryLane returns the one for an attachment's deliveries.
func (s *session) deliveryLane(a *attachment) conn {
	if data := s.lane.Load(); data != nil && a.tenures == nil {
		return data
	}
	return s.pipe
}

// borrowed holds the bundles that a Gateway has sent, until it has them forgotten.
type borrowed struct {
	// arrived is signalled for the backlog, which alone waits.
	arrived chan struct{}

	mu   sync.Mutex
	byID map[bundle.ID]borrowing
}

// borrowing has a count, since a bundle may be lent again before its kindForget has come.
type borrowing struct {
	bundle *bundle.Bundle
	count  int
}

// takeBundle takes a kindBundle or a kindReplicaBundle, and ignores any other frame.
func (s *session) takeBundle(kind uint8, encoded []byte) error {
	if kind != kindBundle && kind != kindReplicaBundle {
		return nil
	}
	received, err := s.server.cache().Receive(encoded)
	if err != nil || kind == kindReplicaBundle {
		return err
	}
	b := &s.borrowed
	b.mu.Lock()
	b.byID[received.ID] = borrowing{bundle: received, count: b.byID[received.ID].count + 1}
	b.mu.Unlock()
	signal(b.arrived)
	return nil
}

// find returns nil unless the bundle has come.
func (b *borrowed) find(id bundle.ID) *bundle.Bundle {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byID[id].bundle
}

// forget ends one loan of a bundle that has come.
func (b *borrowed) forget(id bundle.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := b.byID[id]
	rest.count--
	b.byID[id] = rest
	if rest.count <= 0 {
		delete(b.byID, id)
	}
}

// signal wakes a goroutine without waiting. Signals that it has yet to see count as one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
