//go:build simulation

package world

import (
	"context"
	"net"

	"github.com/siltmq/siltmq/internal/base/bubblesync"
	"github.com/siltmq/siltmq/replication/transport"
)

// pausableNetwork neither sends nor receives while its process is paused. As
// under SIGSTOP, connections stay open, and what peers send waits in buffers.
type pausableNetwork struct {
	transport.Network
	process *bubblesync.Process
}

func (p pausableNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	p.process.AwaitResume()
	return p.wrap(p.Network.Dial(ctx, address))
}

func (p pausableNetwork) Listen(address string) (net.Listener, error) {
	l, err := p.Network.Listen(address)
	return pausableListener{Listener: l, network: p}, err
}

func (p pausableNetwork) wrap(conn net.Conn, err error) (net.Conn, error) {
	p.process.AwaitResume()
	if err != nil {
		return nil, err
	}
	return pausableConn{halfCloser: conn.(halfCloser), process: p.process}, nil
}

type pausableListener struct {
	net.Listener
	network pausableNetwork
}

func (l pausableListener) Accept() (net.Conn, error) { return l.network.wrap(l.Listener.Accept()) }

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

type pausableConn struct {
	halfCloser
	process *bubblesync.Process
}

func (c pausableConn) Read(p []byte) (int, error) {
	defer c.process.AwaitResume()
	return c.halfCloser.Read(p)
}

func (c pausableConn) Write(p []byte) (int, error) {
	c.process.AwaitResume()
	return c.halfCloser.Write(p)
}

func (c pausableConn) Close() error {
	c.process.AwaitResume()
	return c.halfCloser.Close()
}
