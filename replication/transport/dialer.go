package transport

import (
	"context"
	"sync"
	"time"
)

// redialPause is the least time between two dials of a peer. A pipe that has lasted
// longer is replaced at once. It may have run through a relay that has died, and
// the election that follows such a death needs the pipe.
const redialPause = 100 * time.Millisecond

// Dialer keeps one Pipe open to a service of each peer.
type Dialer struct {
	Node    *Node
	Service string
	// Run uses a pipe until Receive fails. Calls for one peer never overlap.
	Run func(peer uint64, pipe *Pipe)

	mu      sync.Mutex
	peers   map[uint64]dialing
	closed  bool
	running sync.WaitGroup
}

// dialing is the goroutine that keeps one peer connected.
type dialing struct {
	address string
	stop    context.CancelFunc
	done    chan struct{}
}

// SetPeers names the peers, by id, with their addresses. It does not wait.
func (d *Dialer) SetPeers(addresses map[uint64]string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := map[uint64]dialing{}
	for id, old := range d.peers {
		if address, stays := addresses[id]; stays && address == old.address {
			next[id] = old
		} else {
			old.stop()
		}
	}
	for id, address := range addresses {
		if _, kept := next[id]; kept || d.closed {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		earlier := d.peers[id].done
		done := make(chan struct{})
		next[id] = dialing{address: address, stop: stop, done: done}
		d.running.Go(func() {
			defer close(done)
			if earlier != nil {
				<-earlier
			}
			d.keepConnected(ctx, id, address)
		})
	}
	d.peers = next
}

func (d *Dialer) keepConnected(ctx context.Context, id uint64, address string) {
	for ctx.Err() == nil {
		paused := time.After(redialPause)
		if conn, peer, err := d.Node.Dial(ctx, address, d.Service, id); err == nil { // Dial logs a refusal
			pipe := NewPipe(conn)
			pipe.peer = peer
			release := context.AfterFunc(ctx, pipe.Close)
			d.Run(id, pipe)
			release()
			pipe.Close()
		}
		select {
		case <-paused:
		case <-ctx.Done():
		}
	}
}

// Peer returns how the other end of a Dialer's pipe introduced itself.
func (p *Pipe) Peer() Hello { return p.peer }

// Close closes the pipes and waits for Run.
func (d *Dialer) Close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.SetPeers(nil)
	d.running.Wait()
}
