package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	// frameMax is agreed with a broker that sets no limit. A broker's own limit
	// is taken up to largestFrameMax, since a message's properties must fit one frame.
	frameMax        = 128 << 10
	largestFrameMax = 32 << 20
	readBufferSize  = 4 * frameMax
)

// Config holds the options of a connection. The zero value is ready to use.
type Config struct {
	// Name is shown in the broker's list of connections.
	Name string
	// TLS is for amqps URLs. Nil verifies the broker against the system's roots.
	TLS *tls.Config
	// Heartbeat is the interval to ask for, in whole seconds; 0 means 10 s. A
	// broker that is silent for two intervals is given up.
	Heartbeat time.Duration
	// External logs in with the TLS client certificate instead of a password.
	External bool
	// Socket, if set, is used instead of connecting to the URL's host.
	Socket net.Conn
	// Dialer, if set, makes the TCP connection.
	Dialer Dialer
	// UncountedRequeue asks for wire.UncountedRequeue.
	UncountedRequeue bool
}

// Dialer makes TCP connections.
type Dialer interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
}

func (cfg *Config) connect(ctx context.Context, address string) (net.Conn, error) {
	switch {
	case cfg.Socket != nil:
		return cfg.Socket, nil
	case cfg.Dialer != nil:
		return cfg.Dialer.Dial(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Dial connects to an amqp:// or amqps:// URL and logs in. The
// defaults are guest:guest, localhost, port 5672 or 5671, and the vhost "/".
// ctx bounds only the connecting. The caller must Close the result.
func Dial(ctx context.Context, url string, cfg Config) (*Conn, error) {
	e, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	socket, err := cfg.connect(ctx, e.address())
	if err != nil {
		return nil, fmt.Errorf("cannot reach the broker: %w", err)
	}
	c := &Conn{
		socket: socket, stream: socket, frameMax: frameMax,
		in:       frameReader{buf: make([]byte, readBufferSize)},
		channels: map[uint16]*Channel{},
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	if e.tls {
		tlsConfig := cmp.Or(cfg.TLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
		tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, e.host)
		c.stream = tls.Client(socket, tlsConfig)
	}
	release := c.failWith(ctx, "the handshake")
	heartbeat, err := c.handshake(e, cfg)
	release()
	if err != nil {
		c.fail(err)
	}
	if err := c.Err(); err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", e.address(), err)
	}
	c.running.Go(func() { c.fail(c.read()) })
	c.running.Go(func() { c.sendHeartbeats(heartbeat) })
	c.running.Go(func() { c.watchHeartbeats(heartbeat) })
	return c, nil
}

func (c *Conn) handshake(e endpoint, cfg Config) (heartbeat time.Duration, err error) {
	if _, err := io.WriteString(c.stream, wire.ProtocolHeader); err != nil {
		return 0, err
	}
	start, err := expect[*wire.ConnectionStart](c)
	if errors.Is(err, wire.ErrFrameType) {
		return 0, errors.New("the server does not speak AMQP 0-9-1")
	} else if err != nil {
		return 0, err
	}
	mechanism := "PLAIN"
	response := "\x00" + e.user + "\x00" + e.password
	if cfg.External {
		mechanism = "EXTERNAL"
		response = ""
	}
	if !slices.Contains(strings.Fields(start.Mechanisms), mechanism) {
		return 0, fmt.Errorf("the broker offers no %s login, only %q", mechanism, start.Mechanisms)
	}
	c.server = start.ServerProperties
	if err := c.send(&wire.ConnectionStartOk{
		Mechanism: mechanism, Response: response, Locale: "en_US",
		ClientProperties: wire.Table{
			"product": "SiltMQ", "connection_name": cfg.Name,
			"capabilities": wire.Table{
				"authentication_failure_close": true, "basic.nack": true, "connection.blocked": true,
				"consumer_cancel_notify": true, "publisher_confirms": true, wire.UncountedRequeue: cfg.UncountedRequeue,
			},
		},
	}); err != nil {
		return 0, err
	}
	tune, err := expect[*wire.ConnectionTune](c)
	if err != nil {
		return 0, fmt.Errorf("logging in: %w", err)
	}
	c.channelMax = cmp.Or(tune.ChannelMax, math.MaxUint16)
	c.frameMax = int(min(cmp.Or(tune.FrameMax, frameMax), largestFrameMax))
	if c.frameMax < wire.FrameMinSize {
		return 0, fmt.Errorf("the broker's frame_max of %d is below the protocol's minimum", c.frameMax)
	}
	wanted := max(int64(cmp.Or(cfg.Heartbeat, 10*time.Second)/time.Second), 1)
	seconds := min(wanted, int64(cmp.Or(tune.Heartbeat, math.MaxUint16)))
	if err := c.send(&wire.ConnectionTuneOk{ChannelMax: c.channelMax, FrameMax: uint32(c.frameMax), Heartbeat: uint16(seconds)}); err != nil {
		return 0, err
	}
	if err := c.send(&wire.ConnectionOpen{VirtualHost: e.vhost}); err != nil {
		return 0, err
	}
	_, err = expect[*wire.ConnectionOpenOk](c)
	return time.Duration(seconds) * time.Second, err
}

// expect reads the next method of the handshake, which must be an M.
func expect[M wire.Method](c *Conn) (want M, err error) {
	for {
		f, err := c.in.next(c.frameMax)
		if errors.Is(err, wire.ErrShort) {
			err = c.in.fill(c.stream)
		}
		if err != nil {
			return want, err
		}
		if f.Type != wire.FrameMethod {
			continue
		}
		m, err := wire.DecodeMethod(f.Payload)
		if err != nil {
			return want, err
		}
		if m, ok := m.(M); ok {
			return m, nil
		}
		if err := c.control(m); err != nil {
			return want, err
		}
	}
}
