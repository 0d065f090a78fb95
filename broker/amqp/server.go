package amqp

import (
	"cmp"
	"log/slog"
	"net"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/front"
)

// Defaults of Config.
const (
	DefaultChannelMax       = 2047
	DefaultFrameMax         = 128 << 10
	DefaultHeartbeat        = 60 * time.Second
	DefaultHandshakeTimeout = 10 * time.Second
)

// Config tunes a Server. Zero values mean the defaults.
type Config struct {
	// Version is told to clients.
	Version string
	// Sync is told to them too: "always" if a confirm follows a sync, or "never".
	Sync string
	// ChannelMax, FrameMax and Heartbeat are proposed to clients. A negative
	// Heartbeat proposes none.
	ChannelMax, FrameMax int
	Heartbeat            time.Duration
	// HandshakeTimeout is how long a client has to open its connection.
	HandshakeTimeout time.Duration
	// SpillDir takes half-received messages when they are too many for memory.
	SpillDir string
	Logger   *slog.Logger
	// Memory and Spill must be left zero outside this module. They are no part of the stable API.
	Memory budget.Memory
	Spill  *budget.Spill
}

// Server accepts AMQP connections.
type Server struct {
	broker *broker.Broker
	config Config
	front  *front.Server
}

// NewServer returns a Server in front of b.
func NewServer(b *broker.Broker, config Config) *Server {
	config.ChannelMax = cmp.Or(config.ChannelMax, DefaultChannelMax)
	config.FrameMax = cmp.Or(config.FrameMax, DefaultFrameMax)
	config.Heartbeat = max(cmp.Or(config.Heartbeat, DefaultHeartbeat), 0)
	config.HandshakeTimeout = cmp.Or(config.HandshakeTimeout, DefaultHandshakeTimeout)
	s := &Server{broker: b, config: config}
	s.front = front.NewServer(front.Config{
		Memory: config.Memory,
		Spill:  cmp.Or(config.Spill, &budget.Spill{FS: disk.OS, Dir: config.SpillDir}),
		Alarm:  s.alarm,
		Log:    cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
	})
	return s
}

func (s *Server) alarm() (reason string, changed <-chan struct{}) {
	alarm := s.broker.Alarm()
	if alarm == nil {
		return "", nil
	}
	return alarm.Reason(), alarm.Changed
}

// Serve accepts connections from l, which may be a TLS listener, in the
// background. Close closes l.
func (s *Server) Serve(l net.Listener) { s.front.Serve(l, s.open) }

func (s *Server) open(shared *front.Conn) front.Protocol { return newConn(s, shared) }

// Close stops accepting, closes every connection with 320, and waits for them.
func (s *Server) Close() { s.front.Close("broker forced connection closure with reason 'shutdown'") }
