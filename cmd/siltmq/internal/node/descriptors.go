package node

import (
	"context"
	"fmt"
	"math"
	"net"
	"syscall"

	"github.com/siltmq/siltmq/broker/amqp"
	"github.com/siltmq/siltmq/internal/base/budget"
)

// otherListeners are those for HTTP, HTTPS, metrics, peers and siltmq ctl.
const otherListeners = 5

// budgetDescriptors reads the soft limit, which the Go runtime has raised to the hard one.
func (n *node) budgetDescriptors() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("cannot read the limit on open files: %w", err)
	}
	cfg := &n.config
	listeners := len(cfg.AMQPListen.List()) + len(cfg.AMQPSListen.List()) + otherListeners
	n.descriptors = budget.NewDescriptors(int64(min(limit.Cur, math.MaxInt32)), n.totalMemory, listeners, len(cfg.ClusterPeers) > 0, n.log)
	return nil
}

// peerSockets is the TCP under the cluster's connections.
type peerSockets struct{ descriptors *budget.Descriptors }

func (p peerSockets) Listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return p.descriptors.PeersIn.Limit(l), nil
}

func (p peerSockets) Dial(ctx context.Context, address string) (net.Conn, error) {
	return p.descriptors.PeersOut.Dial(ctx, address)
}

// linkEndpoint connects links to this broker, and dials other brokers for them.
type linkEndpoint struct {
	*amqp.Server
	sockets *budget.Share
}

func (e linkEndpoint) Dial(ctx context.Context, address string) (net.Conn, error) {
	return e.sockets.Dial(ctx, address)
}
