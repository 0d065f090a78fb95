package amqp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/front"
)

// handshakeFrameMax bounds what a client that has not logged in can make us hold.
const handshakeFrameMax = front.MaxHandshakeFrame

var capabilities = wire.Table{
	"authentication_failure_close": true,
	"basic.nack":                   true,
	"connection.blocked":           true,
	"consumer_cancel_notify":       true,
	"consumer_priorities":          true,
	"direct_reply_to":              true,
	"exchange_exchange_bindings":   true,
	"per_consumer_qos":             true,
	"publisher_confirms":           true,
	wire.UncountedRequeue:          true,
}

// clientFeatures is what a client's properties say that it understands.
type clientFeatures struct {
	cancelNotify, blocked, uncountedRequeue bool
	// livePrefetch is explained at wantsLivePrefetch.
	livePrefetch bool
}

func (c *conn) handshake() error {
	timeout := c.server.config.HandshakeTimeout
	deadline := time.AfterFunc(timeout, func() { c.Stop(fmt.Errorf("no handshake within %v", timeout)) })
	defer deadline.Stop()
	c.info.Protocol = "AMQP 0-9-1"
	c.info.Local = c.Socket().LocalAddr()
	c.info.Peer = c.Socket().RemoteAddr()
	c.info.ConnectedAt = time.Now()
	if err := c.readProtocolHeader(); err != nil {
		return err
	}
	user, err := c.authenticate()
	if err != nil {
		return err
	}
	if err := c.tune(); err != nil {
		return err
	}
	open, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	switch b := c.server.broker; {
	case c.vouchedUser == nil:
		c.session, err = b.ConnectAs(user, open.VirtualHost, c)
	case *c.vouchedUser == "":
		c.session, err = b.ConnectTrusted(open.VirtualHost, c)
	default:
		c.session, err = b.Connect(user.Name, open.VirtualHost, c)
	}
	if err != nil {
		return exceptionFor(err, open.ID())
	}
	c.publishes.publisher = c.session.NewPublisher(c.Stopped(), c.Stalled)
	c.settlements.publisher = c.session.NewPublisher(c.Stopped(), nil)
	c.log = c.log.With("user", user.Name, "vhost", open.VirtualHost)
	c.log.Debug("connection opened")
	c.send(0, &wire.ConnectionOpenOk{})
	return nil
}

func (c *conn) readProtocolHeader() error {
	for len(c.In.Unread()) < len(wire.ProtocolHeader) {
		if err := c.Fill(len(wire.ProtocolHeader)); err != nil {
			return err
		}
	}
	header := string(c.In.Unread()[:len(wire.ProtocolHeader)])
	c.In.Skip(len(header))
	if header != wire.ProtocolHeader && header != oldProtocolHeader {
		c.Out.Write(func(b []byte) []byte { return append(b, wire.ProtocolHeader...) })
		return fmt.Errorf("%w: it began with %q", errWrongProtocol, header)
	}
	if secure, ok := c.Socket().(*tls.Conn); ok {
		state := secure.ConnectionState()
		c.info.TLS = &state
	}
	return nil
}

// expect reads the next step of the handshake.
func expect[M wire.Method](c *conn) (next M, err error) {
	for {
		f, size, err := wire.ParseFrame(c.In.Unread(), min(c.frameMax, handshakeFrameMax))
		if errors.Is(err, wire.ErrShort) {
			if err := c.Fill(size); err != nil {
				return next, err
			}
			continue
		}
		if err != nil {
			return next, exceptionf(wire.FrameError, 0, "type %d frame during the handshake: %v", f.Type, err)
		}
		c.In.Skip(size)
		if f.Type == wire.FrameHeartbeat {
			continue
		}
		if f.Type != wire.FrameMethod {
			return next, exceptionf(wire.UnexpectedFrame, 0, "type %d frame during the handshake", f.Type)
		}
		id := wire.PeekMethod(f.Payload)
		m, err := wire.DecodeMethod(f.Payload)
		if err != nil {
			return next, exceptionFor(err, id)
		}
		if id == wire.IDConnectionClose {
			return next, errClosedByClient
		}
		if m, ok := m.(M); ok && f.Channel == 0 {
			return m, nil
		}
		return next, exceptionf(wire.CommandInvalid, id, "expected %v on channel 0", next.ID())
	}
}

func (c *conn) authenticate() (access.Principal, error) {
	config := &c.server.config
	mechanisms := "PLAIN AMQPLAIN"
	if c.certifiedName() != "" {
		mechanisms += " EXTERNAL"
	}
	properties := wire.Table{
		"capabilities": capabilities,
		"cluster_name": c.server.broker.ClusterName(),
		"platform":     runtime.Version(),
		"product":      "SiltMQ",
		"sync":         config.Sync,
		"version":      config.Version,
	}
	c.send(0, &wire.ConnectionStart{VersionMinor: 9, Mechanisms: mechanisms, Locales: "en_US", ServerProperties: properties})
	start, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return access.Principal{}, withoutCloseFrame(err)
	}
	c.info.Mechanism = start.Mechanism
	c.info.Properties = start.ClientProperties
	has, _ := start.ClientProperties["capabilities"].(wire.Table)
	c.features = clientFeatures{
		cancelNotify:     wire.Equal(has["consumer_cancel_notify"], true),
		blocked:          wire.Equal(has["connection.blocked"], true),
		uncountedRequeue: wire.Equal(has[wire.UncountedRequeue], true),
		livePrefetch:     wantsLivePrefetch(start.ClientProperties),
	}

	user, err := c.login(start.Mechanism, start.Response)
	if err == nil {
		return user, nil
	}
	if !wire.Equal(has["authentication_failure_close"], true) {
		return user, fmt.Errorf("login refused: %w", err)
	}
	return user, exceptionf(wire.AccessRefused, 0,
		"Login was refused using authentication mechanism %s. For details see the broker logfile.", start.Mechanism)
}

// certifiedName returns the common name in the client's verified certificate, if any.
func (c *conn) certifiedName() string {
	if c.info.TLS == nil || len(c.info.TLS.VerifiedChains) == 0 {
		return ""
	}
	return c.info.TLS.VerifiedChains[0][0].Subject.CommonName
}

func (c *conn) login(mechanism, response string) (user access.Principal, err error) {
	if c.vouchedUser != nil {
		return access.Principal{Name: *c.vouchedUser}, nil
	}
	credentials, err := c.credentials(mechanism, response)
	if err == nil {
		peer, isTCP := c.info.Peer.(*net.TCPAddr)
		_, inProcess := c.info.Peer.(localAddress)
		credentials.Loopback = inProcess || isTCP && peer.IP.IsLoopback()
		user, err = c.server.broker.Authenticate(credentials)
	}
	c.server.broker.RecordLogin("amqp", credentials.Name, &c.info, err)
	return user, err
}

func (c *conn) credentials(mechanism, response string) (access.Credentials, error) {
	switch mechanism {
	case "PLAIN":
		if parts := strings.SplitN(response, "\x00", 3); len(parts) == 3 {
			return access.Credentials{Name: parts[1], Secret: parts[2]}, nil
		}
	case "AMQPLAIN":
		fields, _ := wire.DecodeTable([]byte(response))
		name, hasName := fields["LOGIN"].(string)
		password, hasPassword := fields["PASSWORD"].(string)
		if hasName && hasPassword {
			return access.Credentials{Name: name, Secret: password}, nil
		}
	case "EXTERNAL":
		if name := c.certifiedName(); name != "" {
			return access.Credentials{Name: name, Verified: true}, nil
		}
		return access.Credentials{}, errors.New("EXTERNAL needs a verified client certificate with a common name")
	default:
		return access.Credentials{}, fmt.Errorf("unknown mechanism %q", mechanism)
	}
	return access.Credentials{}, fmt.Errorf("malformed %s response", mechanism)
}

func (c *conn) tune() error {
	config := &c.server.config
	c.send(0, &wire.ConnectionTune{
		ChannelMax: uint16(config.ChannelMax),
		FrameMax:   uint32(c.frameMax),
		Heartbeat:  uint16(config.Heartbeat / time.Second),
	})
	tuned, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return withoutCloseFrame(err)
	}
	channels := int(tuned.ChannelMax)
	frame := int(tuned.FrameMax)
	switch {
	case channels == 0 || channels > config.ChannelMax:
		return exceptionf(wire.NotAllowed, tuned.ID(), "negotiated channel_max = %d is not from 1 to the maximum allowed value (%d)", channels, config.ChannelMax)
	case frame < wire.FrameMinSize || frame > c.frameMax:
		return exceptionf(wire.NotAllowed, tuned.ID(), "negotiated frame_max = %d is not from %d to the maximum allowed value (%d)", frame, wire.FrameMinSize, c.frameMax)
	}
	c.frameMax = frame
	c.info.ChannelMax = channels
	c.info.FrameMax = frame
	c.info.Heartbeat = time.Duration(tuned.Heartbeat) * time.Second
	return nil
}
