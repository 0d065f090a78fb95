package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// closeTimeout is how long a link that stops waits for confirms, and then for each peer.
const closeTimeout = 2 * time.Second

// Endpoint opens in-process connections to this broker.
type Endpoint interface {
	// ConnectAs skips the login. The empty user is the node itself.
	ConnectAs(user string) net.Conn
	// Connect leaves the login to the client.
	Connect() net.Conn
}

// Connector opens the connections of one link.
type Connector struct {
	Local Endpoint
	// Author is the user whose permissions local ends have, or empty for the node's own.
	Author string
	// Name is shown in the peers' lists of connections.
	Name string
}

// Dial connects to one URI. The caller passes the result to Close.
func (c Connector) Dial(ctx context.Context, uri URI) (conn *client.Conn, err error) {
	config := client.Config{
		Name:             c.Name,
		Heartbeat:        uri.duration("heartbeat", time.Second, 0),
		External:         strings.EqualFold(uri.options.Get("auth_mechanism"), "external"),
		UncountedRequeue: true,
	}
	config.Dialer, _ = c.Local.(client.Dialer) // a node that rations its sockets
	switch {
	case uri.AsAuthor():
		config.Socket = c.Local.ConnectAs(c.Author)
	case uri.Local():
		config.Socket = c.Local.Connect()
	case uri.url.Scheme == "amqps":
		config.TLS, err = uri.tlsConfig()
		if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, uri.duration("connection_timeout", time.Millisecond, defaultConnectTimeout))
	defer cancel()
	return client.Dial(ctx, uri.dialString(), config)
}

// Close ends a connection, politely if the peer answers soon.
func Close(conn *client.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx) // whatever was not acknowledged stays at its source
}

func isSiltMQ(conn *client.Conn) bool { return wire.Equal(conn.Server()["product"], "SiltMQ") }

// Attempt is one life of a link's connections. It belongs to the goroutine
// that it is passed to.
type Attempt struct {
	link  *Link
	conns []*client.Conn
	pumps []*Pump
	// redialing says that it only replaces the destination of a running pump.
	redialing bool
}

// Dial connects to the first of uris that answers, and says which that was.
// The connection is closed when the attempt ends.
func (a *Attempt) Dial(ctx context.Context, uris []URI) (*client.Conn, URI, error) {
	var causes []string
	for i := range uris {
		// Each attempt starts further on, in case a peer answers and is of no use.
		uri := uris[(int(a.link.failures.Load())+i)%len(uris)]
		conn, err := a.link.spec.Dial(ctx, uri)
		if err == nil {
			a.conns = append(a.conns, conn)
			return conn, uri, nil
		}
		causes = append(causes, fmt.Sprintf("%v: %v", uri, err))
	}
	return nil, URI{}, errors.New(strings.Join(causes, "; "))
}

// Forwarded returns how many messages the link has moved in all its attempts.
func (a *Attempt) Forwarded() int64 { return a.link.Health().Forwarded }

// DialAsNode connects to a vhost of this broker with the node's own permissions.
// The connection is closed when the attempt ends.
func (a *Attempt) DialAsNode(ctx context.Context, vhost string) (*client.Conn, error) {
	node := a.link.spec.Connector
	here := URI{VHost: vhost}
	node.Author = ""
	conn, err := node.Dial(ctx, here)
	if err == nil {
		a.conns = append(a.conns, conn)
	}
	return conn, err
}

// end drains the pumps, closes the connections and waits for the pumps' goroutines.
func (a *Attempt) end() {
	for _, p := range a.pumps {
		p.drain()
		p.end(context.Canceled)
	}
	// They close together, since one's reader may be stuck in a write to another.
	var closing sync.WaitGroup
	for _, conn := range a.conns {
		closing.Go(func() { Close(conn) })
	}
	closing.Wait()
	for _, p := range a.pumps {
		p.running.Wait()
	}
}

// Call makes requests on a channel of their own, and returns the last answer.
func Call(ctx context.Context, conn *client.Conn, requests ...wire.Method) (answer wire.Method, err error) {
	ch, err := conn.Channel(ctx, client.Handler{})
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		if answer, err = ch.Call(ctx, request); err != nil {
			return nil, fmt.Errorf("%v: %w", request.ID(), err)
		}
	}
	return answer, ch.Close(ctx)
}

// Ensure makes the passive declaration check, and create only if that finds nothing.
func Ensure(ctx context.Context, conn *client.Conn, check, create wire.Method) (wire.Method, error) {
	answer, err := Call(ctx, conn, check)
	if refusal, ok := errors.AsType[*client.CloseError](err); ok && refusal.Code == wire.NotFound {
		return Call(ctx, conn, create)
	}
	return answer, err
}
