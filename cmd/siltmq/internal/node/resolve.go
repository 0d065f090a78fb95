package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

// lookupPause is how long a name that did not resolve is left alone. Each of the
// cluster's services redials ten times a second, which would flood the resolver.
const lookupPause = 250 * time.Millisecond

// namedPeers is a network whose addresses may be names. It remembers no address,
// since a pod gets a new one at each start. It says once that a name does not resolve.
type namedPeers struct {
	transport.Network
	log *slog.Logger

	mu sync.Mutex
	// unresolved has the latest failure of each address that has not resolved since.
	unresolved map[string]failedLookup
}

type failedLookup struct {
	err error
	at  time.Time
}

func newNamedPeers(sockets transport.Network, log *slog.Logger) *namedPeers {
	return &namedPeers{Network: sockets, log: log, unresolved: map[string]failedLookup{}}
}

func (p *namedPeers) Dial(ctx context.Context, address string) (net.Conn, error) {
	p.mu.Lock()
	last := p.unresolved[address]
	p.mu.Unlock()
	if time.Since(last.at) < lookupPause {
		return nil, last.err
	}
	conn, err := p.Network.Dial(ctx, address)
	if !errors.Is(ctx.Err(), context.Canceled) {
		p.record(address, err)
	}
	return conn, err
}

// record notes what the outcome of a dial or a lookup says of the address's name.
func (p *namedPeers) record(address string, err error) {
	lookup, failed := errors.AsType[*net.DNSError](err)
	p.mu.Lock()
	_, failedBefore := p.unresolved[address]
	if failed {
		p.unresolved[address] = failedLookup{err: err, at: time.Now()}
	} else {
		delete(p.unresolved, address)
	}
	p.mu.Unlock()
	if failed && !failedBefore {
		p.log.Info("waiting for a node's name to resolve", "address", address, "reason", lookup.Err)
	} else if failedBefore && !failed {
		p.log.Info("a node's name resolves now", "address", address)
	}
}

// awaitName returns once the host of address, if it has one, resolves.
func (p *namedPeers) awaitName(ctx context.Context, address string) error {
	host, _, _ := net.SplitHostPort(address) // the configuration has checked it
	for host != "" {
		_, err := net.DefaultResolver.LookupHost(ctx, host)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		p.record(address, err)
		if err == nil {
			break
		}
		select {
		case <-time.After(lookupPause):
		case <-ctx.Done():
		}
	}
	return nil
}
