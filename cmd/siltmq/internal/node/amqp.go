package node

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"strings"

	"github.com/siltmq/siltmq/broker/amqp"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
)

// amqpListener is a socket for the protocol "amqp" or "amqps".
type amqpListener struct {
	net.Listener
	protocol string
}

func (n *node) listenAMQP() error {
	if err := n.listenOn(n.config.AMQPListen, "amqp", nil); err != nil || n.config.AMQPSListen == "" {
		return err
	}
	secure, err := n.amqpTLS()
	if err != nil {
		return err
	}
	return n.listenOn(n.config.AMQPSListen, "amqps", secure)
}

func (n *node) listenOn(addresses config.Addresses, protocol string, secure *tls.Config) error {
	for _, address := range addresses.List() {
		network := "tcp"
		// Go would take IPv6 too, and so the port of a listener on [::].
		if strings.HasPrefix(address, "0.0.0.0:") {
			network = "tcp4"
		} else if port, ok := strings.CutPrefix(address, "[::]"); ok && strings.Contains(string(addresses)+",", "0.0.0.0"+port+",") {
			network = "tcp6"
		}
		l, err := net.Listen(network, address)
		if err != nil {
			return fmt.Errorf("cannot listen for %s: %w", strings.ToUpper(protocol), err)
		}
		l = n.descriptors.AMQP.Limit(l)
		n.onClose(func() { _ = l.Close() })
		if secure != nil {
			l = n.newTLSListener(l, secure)
		}
		n.amqpListeners = append(n.amqpListeners, amqpListener{Listener: l, protocol: protocol})
	}
	return nil
}

func (n *node) serveAMQP() *amqp.Server {
	cfg := &n.config
	server := amqp.NewServer(n.broker, amqp.Config{
		Version: Version, Sync: fmt.Sprint(cfg.Sync), Memory: n.memory, Spill: n.spill, Logger: n.log,
		ChannelMax: cfg.ChannelMax, FrameMax: int(cfg.FrameMax), Heartbeat: cmp.Or(cfg.Heartbeat, never), HandshakeTimeout: cfg.HandshakeTimeout,
	})
	n.onClose(server.Close)
	for _, l := range n.amqpListeners {
		server.Serve(l.Listener)
		n.log.Info("listening", "protocol", l.protocol, "address", l.Addr().String(), "sync", cfg.Sync)
	}
	return server
}
