package amqp

import (
	"fmt"
	"net"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/front"
)

// Connect returns the client's end of an in-process connection.
func (s *Server) Connect() net.Conn { return s.connectLocal(nil) }

// ConnectAs is Connect for a client that is logged in as user, whatever
// credentials it sends. The empty user is the node itself, which may do anything.
func (s *Server) ConnectAs(user string) net.Conn { return s.connectLocal(&user) }

// headerAllowance lets a link bring in a message whose properties fitted
// frame_max until dead-lettering or the link itself added to them.
const headerAllowance = 64 << 10

var lastLocalPort atomic.Uint64

func (s *Server) connectLocal(user *string) net.Conn {
	client, server := net.Pipe()
	peer := localAddress(fmt.Sprint("local:", lastLocalPort.Add(1)))
	s.front.Start(localSocket{Conn: server, peer: peer}, func(shared *front.Conn) front.Protocol {
		c := newConn(s, shared)
		c.vouchedUser = user
		c.frameMax += headerAllowance
		return c
	})
	return client
}

// localSocket gives an in-process connection a name of its own.
type localSocket struct {
	net.Conn
	peer localAddress
}

func (s localSocket) RemoteAddr() net.Addr { return s.peer }
func (s localSocket) LocalAddr() net.Addr  { return localAddress("local:0") }

type localAddress string

func (localAddress) Network() string  { return "local" }
func (a localAddress) String() string { return string(a) }
