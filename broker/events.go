package broker

import (
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	eventExchangeName = "amq.rabbitmq.event"
	// maxEventBacklog holds about 20,000 events.
	maxEventBacklog = 12 << 20
	// eventExchangeRetry is the pause before the exchange is declared again, as after a start with no majority.
	eventExchangeRetry = time.Second
)

// eventExchange is RabbitMQ's exchange of that name. It gets what the audit records, and
// the comings and goings of clients. While nothing is bound to it, no message is made.
type eventExchange struct {
	outlet
	bindings atomic.Int64
}

func (b *Broker) hasEventExchange() bool { return b.config.Audit != nil && b.config.EventVHost != "" }

func (b *Broker) eventExchangeDefinition() meta.Exchange {
	return meta.Exchange{VHost: b.config.EventVHost, Name: eventExchangeName, Type: "topic", Durable: true, Internal: true}
}

// DeclareEventExchange makes the event exchange if its vhost lacks it, as one from an
// earlier release does. If that must wait, it goes on in the background. It is no part of the stable API.
func (b *Broker) DeclareEventExchange() {
	def := b.eventExchangeDefinition()
	missing := false
	b.View(func(s *meta.State) {
		_, hasVHost := s.VHost(def.VHost)
		_, hasExchange := s.Exchange(def.VHost, def.Name)
		missing = hasVHost && !hasExchange
	})
	if !b.hasEventExchange() || !missing {
		return
	}
	err := errNoLease
	if b.holdsLease() {
		_, err = b.submit(audit.Broker, meta.Put(def))
	}
	if err != nil {
		b.later(eventExchangeRetry, b.DeclareEventExchange)
	}
}

// countEventBindings is for an update.
func (b *Broker) countEventBindings(change meta.Change) {
	if def := change.Object.(meta.Binding); def.Source != eventExchangeName || def.VHost != b.config.EventVHost {
		return
	}
	if change.Deleted {
		b.events.bindings.Add(-1)
	} else {
		b.events.bindings.Add(1)
	}
}

func (b *Broker) hasEventListeners() bool {
	return b.events.bindings.Load() > 0 && b.hasEventExchange()
}

func (b *Broker) publishEvent(e *audit.Event) {
	if !b.hasEventListeners() {
		return
	}
	headers, err := e.Headers().MarshalBinary()
	if err != nil { // as from a policy with a name too long for a table
		b.events.drop(b.config.EventVHost, 1)
		return
	}
	properties := wire.Properties{
		Flags:        wire.FlagHeaders | wire.FlagDeliveryMode | wire.FlagTimestamp,
		Headers:      headers[4:], // after the length
		DeliveryMode: wire.Persistent,
		Timestamp:    uint64(e.Time / 1000),
	}
	b.events.add(ownMessage{vhost: b.config.EventVHost, Publishing: Publishing{
		Exchange: []byte(eventExchangeName), RoutingKey: []byte(e.Type), Properties: properties.Append(nil),
	}})
}

// announce publishes what is too common for the audit. It needs listeners.
func (b *Broker) announce(e audit.Event) {
	b.config.Audit.Stamp(&e)
	b.publishEvent(&e)
}

// RecordLogin is for a front end whose client has tried to log in as user. refusal is nil
// if it was let in. info has the client's addresses. It is no part of the stable API.
func (b *Broker) RecordLogin(via, user string, info *ClientInfo, refusal error) {
	if refusal == nil && !b.hasEventListeners() {
		return
	}
	e := audit.Event{Type: "user.authentication.success", Name: user, Actor: audit.Actor{User: user, Via: via}, Class: audit.Access}
	if info.Peer != nil {
		e.Source = info.Peer.String()
	}
	noteClient(&e, info)
	e.Note("connection_name", info.Name())
	if refusal == nil {
		b.announce(e)
		return
	}
	e.Type = "user.authentication.failure"
	reason := fmt.Sprintf("%.400v", refusal) // it may quote a name of any length
	e.Note("error", reason)
	// Programs that watch the log for attacks know this line from release 0.1.
	line := "login refused"
	if via == "http" {
		line = "HTTP " + line
	}
	b.log.Warn(line, "client", e.Source, "reason", reason)
	b.Record(e)
}

// recordRefusal notes a client that has logged in, and may not have the vhost that it asks for.
func (b *Broker) recordRefusal(user, vhost string, client Client, refusal error) {
	if b.config.Audit == nil {
		return
	}
	info := client.Info()
	e := audit.Event{Type: "connection.refused", VHost: vhost, Name: info.Name(), Class: audit.Access}
	e.Actor = audit.Actor{User: user, Source: fmt.Sprint(info.Peer), Via: "amqp"}
	e.Note("error", refusal.Error())
	b.Record(e)
}

func noteClient(e *audit.Event, info *ClientInfo) {
	e.Note("protocol", info.Protocol)
	e.Note("auth_mechanism", info.Mechanism)
	e.Note("ssl", info.TLS != nil)
	for prefix, address := range map[string]net.Addr{"": info.Local, "peer_": info.Peer} {
		if address == nil {
			continue
		}
		if host, port, err := net.SplitHostPort(address.String()); err == nil {
			number, _ := strconv.ParseInt(port, 10, 64)
			e.Note(prefix+"host", host)
			e.Note(prefix+"port", number)
		}
	}
}

// announce publishes an event of the session's client, if anyone listens. describe adds the details.
func (s *Session) announce(kind string, describe func(*audit.Event, *ClientInfo)) {
	if s.client == nil || !s.broker.hasEventListeners() {
		return
	}
	info := s.client.Info()
	e := audit.Event{Type: kind, VHost: s.vhostName, Actor: s.actor}
	describe(&e, &info)
	s.broker.announce(e)
}

func (s *Session) announceConnection(kind string) {
	s.announce(kind, func(e *audit.Event, info *ClientInfo) {
		e.Name = info.Name()
		noteClient(e, info)
		e.Note("user", s.User())
		e.Note("connected_at", info.ConnectedAt.UnixMilli())
		e.Note("timeout", int64(info.Heartbeat.Seconds()))
		e.Note("frame_max", int64(info.FrameMax))
		e.Note("channel_max", int64(info.ChannelMax))
		e.Note("client_properties", info.Properties)
		if name, given := info.Properties["connection_name"].(string); given {
			e.Note("user_provided_name", name)
		}
	})
}

func (c *Channel) name(info *ClientInfo) string {
	return info.Name() + " (" + strconv.Itoa(c.number) + ")"
}

func (c *Channel) announce(kind string) {
	c.session.announce(kind, func(e *audit.Event, info *ClientInfo) {
		e.Name = c.name(info)
		e.Note("user", c.session.User())
		e.Note("number", int64(c.number))
		e.Note("connection", info.Name())
	})
}

func (c *Consumer) announce(kind string) {
	c.channel.session.announce(kind, func(e *audit.Event, info *ClientInfo) {
		sub := &c.Subscription
		e.Details = map[string]any{
			"queue": sub.Queue, "consumer_tag": sub.Tag, "channel": c.channel.name(info), "exclusive": sub.Exclusive,
			"ack_required": !sub.NoAck, "prefetch_count": int64(sub.Prefetch), "arguments": sub.Arguments,
		}
	})
}

// announceAlarm follows a change of one of this node's own alarms.
func (b *Broker) announceAlarm(resource Resource, short bool) {
	if resource != Disk && resource != Memory || !b.hasEventListeners() {
		return
	}
	e := audit.Event{Type: "alarm.cleared", Actor: audit.Broker}
	if short {
		e.Type = "alarm.set"
	}
	e.Note("source", string(resource))
	b.announce(e)
}
