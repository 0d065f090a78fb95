package node

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/broker/amqp"
)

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

func (n *node) serveAMQP() *amqp.Server {
	cfg := &n.config
	server := amqp.NewServer(n.broker, amqp.Config{
		Version: Version, Sync: fmt.Sprint(cfg.Sync), Memory: n.memory, Spill: n.spill, Logger: n.log,
		ChannelMax: cfg.ChannelMax, FrameMax: int(cfg.FrameMax), Heartbeat: cmp.Or(cfg.Heartbeat, never), HandshakeTimeout: cfg.HandshakeTimeout,
	})
	n.onClose(server.Close)
	for _, l := range n.listenersOf("amqp", "amqps") {
		server.Serve(l.Listener)
		n.log.Info("listening", "protocol", l.protocol, "address", l.Addr().String(), "sync", cfg.Sync)
	}
	return server
}
