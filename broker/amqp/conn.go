package amqp

import (
	"log/slog"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

var heartbeatFrame = wire.AppendHeartbeat(nil)

// conn is one client's connection: a front.Protocol, and a broker.Client.
type conn struct {
	*front.Conn
	server *Server
	log    *slog.Logger

	// vouchedUser replaces the login of an in-process client.
	vouchedUser *string

	// These are set by the handshake.
	info     broker.ClientInfo
	frameMax int
	session  *broker.Session
	features clientFeatures

	// These are the reader's own.
	channels    map[uint16]*channel
	lastChannel *channel
	publishes   publishBatch
	settlements settleBatch
	// returnFailed says that the connection was stopped because a message could not be returned.
	returnFailed bool

	// encoder is guarded by the writer's lock.
	encoder encoder
}

func newConn(s *Server, shared *front.Conn) *conn {
	c := &conn{
		Conn:     shared,
		server:   s,
		log:      s.front.Log.With("client", shared.Socket().RemoteAddr().String()),
		frameMax: s.config.FrameMax,
		channels: map[uint16]*channel{},
	}
	c.encoder.init(c)
	return c
}

// Serve implements front.Protocol.
func (c *conn) Serve() error {
	if err := c.handshake(); err != nil {
		return err
	}
	c.StartHeartbeat(c.info.Heartbeat, heartbeatFrame)
	return c.readFrames()
}

// Leave implements front.Protocol.
func (c *conn) Leave() {
	if c.session == nil {
		return
	}
	c.Writer.Quiesce(func() {
		for _, ch := range c.channels {
			ch.end()
		}
	})
	c.session.Close()
}

// SendBlocked implements front.Protocol.
func (c *conn) SendBlocked(reason string) {
	if !c.features.blocked {
		return
	}
	if reason == "" {
		c.send(0, &wire.ConnectionUnblocked{})
	} else {
		c.send(0, &wire.ConnectionBlocked{Reason: reason})
	}
}

// Info implements broker.Client.
func (c *conn) Info() broker.ClientInfo {
	info := c.info
	info.Blocked = c.IsBlocked()
	info.ReceivedBytes = c.In.Received()
	info.SentBytes = c.Writer.Sent()
	return info
}

// send puts a method in the outbox, from any goroutine.
func (c *conn) send(channel uint16, m wire.Method) {
	c.Out.Write(func(frames []byte) []byte { return wire.AppendMethod(frames, channel, m) })
}
