package front_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/front"
)

// This file is the recipe for a new protocol: a whole front end, to be copied.
// lines_test.go tests it. It speaks in lines:
//
//	LOGIN user password   answered with OK; it must come first
//	PUB queue body        answered with STORED n or REFUSED n, for the n-th PUB
//	SUB queue             answered with OK, and then with MSG tag body for each message
//	ACK tag
//
// The broker may also say BLOCKED reason, UNBLOCKED and, last, BYE reason.

// maxLine bounds the read buffer. A protocol with long messages gathers them in a front.Partial.
const maxLine = front.MaxHandshakeFrame

// persistent has the properties of every message, in the form that the core stores.
var persistent = (&wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: wire.Persistent}).Append(nil)

// serveLines serves the protocol on l until the Server is closed. config has the
// node's budgets, which all protocols share.
func serveLines(b *broker.Broker, config front.Config, l net.Listener) *front.Server {
	config.Alarm = func() (string, <-chan struct{}) {
		if alarm := b.Alarm(); alarm != nil {
			return alarm.Reason(), alarm.Changed
		}
		return "", nil
	}
	server := front.NewServer(config)
	server.Serve(l, func(c *front.Conn) front.Protocol { return &lineConn{Conn: c, broker: b} })
	return server
}

// lineConn is a front.Protocol and a broker.Client, whose Evict comes with the
// front.Conn. Its fields need no lock: lastTag is the writer's, and the others
// are changed only by the reader.
type lineConn struct {
	*front.Conn
	broker *broker.Broker

	session   *broker.Session
	channel   *broker.Channel
	publisher *broker.Publisher
	confirms  front.Sequence

	// messages and acks are the batch: what one read from the socket has brought.
	messages []broker.Publishing
	acks     []front.Ack
	settled  front.Settlements[*broker.Source]

	consumer *broker.Consumer
	sink     *front.Sink
	unacked  front.Unacked[*broker.Source]
	lastTag  uint64
}

// Serve is the loop that every protocol has: parse, flush, wait for room, read.
func (c *lineConn) Serve() error {
	for {
		err := c.handleLines()
		// What came before a bad line still counts.
		if flushErr := c.flush(); flushErr != nil {
			return flushErr
		}
		if err != nil {
			return err
		}
		// A client that does not read its answers is not read from.
		if err := c.Out.AwaitRoom(); err != nil {
			return err
		}
		if err := c.Fill(len(c.In.Unread()) + 1); err != nil {
			return err
		}
	}
}

func (c *lineConn) handleLines() error {
	for {
		line, _, whole := bytes.Cut(c.In.Unread(), []byte("\n"))
		if len(line) >= maxLine {
			return errors.New("the line is too long")
		}
		if !whole {
			return nil
		}
		c.In.Skip(len(line) + 1)
		if err := c.handle(line); err != nil {
			return err
		}
	}
}

func (c *lineConn) handle(line []byte) error {
	verb, rest, _ := bytes.Cut(line, []byte(" "))
	first, second, _ := bytes.Cut(rest, []byte(" "))
	switch {
	case string(verb) == "LOGIN" && c.session == nil:
		return c.login(string(first), string(second))
	case c.session == nil:
		return errors.New("log in first")
	case string(verb) == "PUB":
		// Nothing is copied. The message points into the read buffer until the flush.
		c.messages = append(c.messages, broker.Publishing{Channel: c.channel, RoutingKey: first, Properties: persistent, Body: second})
		return nil
	case string(verb) == "ACK":
		tag, _ := strconv.ParseUint(string(first), 10, 64) // A bad number is an unknown tag.
		c.acks = append(c.acks, front.Ack{Tag: tag, Outcome: queue.Ack})
		return nil
	case string(verb) == "SUB" && c.consumer == nil:
		// Any other request first flushes the batch, so that all take effect in order.
		if err := c.flush(); err != nil {
			return err
		}
		return c.subscribe(string(first))
	}
	return fmt.Errorf("unexpected %q", verb)
}

// login has no deadline here. A real protocol calls Stop from a timer, and then StartHeartbeat.
func (c *lineConn) login(name, password string) error {
	peer, isTCP := c.Socket().RemoteAddr().(*net.TCPAddr)
	user, err := c.broker.Login(name, password, isTCP && peer.IP.IsLoopback())
	if err != nil {
		return errors.New("login refused") // The cause would tell a stranger too much.
	}
	c.session, err = c.broker.Connect(user.Name, "/", c)
	if err != nil {
		return err
	}
	c.channel, err = c.session.OpenChannel(1)
	if err != nil {
		return err
	}
	c.publisher = c.session.NewPublisher(c.Stopped(), c.Stalled)
	c.confirms.Encode = appendConfirms
	c.unacked.Init(c.Conn, front.UnackedHooks{
		Length:   &c.channel.Activity.Unacked,
		TimedOut: func(timeout time.Duration) { c.Stop(fmt.Errorf("no ACK within %v", timeout)) },
		Resume:   func() { c.sink.Wake() },
	})
	c.say("OK")
	return nil
}

// flush stores the publishes before the acknowledgements, and drops those if that
// fails. So a client that forwards a message and then acknowledges it loses nothing.
func (c *lineConn) flush() error {
	err := c.flushPublishes()
	if err == nil {
		err = c.flushAcks()
	}
	c.messages = c.messages[:0]
	c.acks = c.acks[:0]
	return err
}

func (c *lineConn) flushPublishes() error {
	if len(c.messages) == 0 {
		return nil
	}
	if err := c.AwaitNoAlarm(); err != nil {
		return err
	}
	taken, addErr := c.publisher.Add(c.messages)
	c.countPublishes(c.messages[:taken])
	batch := c.NewBatch()
	batch.Add(&c.confirms, taken)
	if err := batch.Send(c.publisher); err != nil {
		return err
	}
	return addErr
}

// countPublishes feeds the API's rates. As in AMQP, a message that reached no
// queue is dropped and confirmed. A protocol that can tell its client does so here.
func (c *lineConn) countPublishes(messages []broker.Publishing) {
	c.channel.Activity.Published.Add(int64(len(messages)))
	for i := range messages {
		if messages[i].Unroutable {
			c.channel.Activity.Dropped.Add(1)
		}
	}
}

// appendConfirms is called in publish order, whichever batch is stored first.
func appendConfirms(frames []byte, confirm front.Confirm) []byte {
	verb := "REFUSED"
	if confirm.Ack {
		verb = "STORED"
	}
	for n := confirm.Last + 1 - uint64(confirm.Count); n <= confirm.Last; n++ {
		frames = fmt.Appendln(frames, verb, n)
	}
	return frames
}

func (c *lineConn) flushAcks() error {
	if len(c.acks) == 0 {
		return nil
	}
	known, _ := c.unacked.Settle(c.acks, &c.settled)
	c.channel.Activity.Acked.Add(int64(known))
	c.settled.Send(c.publisher)
	c.unacked.Unthrottle()
	if known < len(c.acks) {
		return fmt.Errorf("unknown tag %d", c.acks[known].Tag)
	}
	return nil
}

func (c *lineConn) subscribe(name string) (err error) {
	c.sink = c.NewSink(c.pull, func() { c.Stop(errors.New("the subscription was cancelled")) })
	c.consumer, err = c.channel.Consume(broker.Subscription{Queue: name}, c.sink)
	if err == nil {
		c.sink.Start([]byte("OK\n"))
	}
	return err
}

// pull runs on the writer, which flushes afterwards. A real protocol reuses the
// slice, encodes without fmt, and sends long bodies with Writer.WriteMost.
func (c *lineConn) pull() {
	budget := c.unacked.ReadBudget()
	if budget == 0 {
		return
	}
	var deliveries []front.Delivery[*broker.Source]
	more, err := c.consumer.Read(budget, func(d *queue.Delivery) {
		c.lastTag++
		deliveries = append(deliveries, front.Delivery[*broker.Source]{Tag: c.lastTag, ID: d.ID, Source: &c.consumer.Source})
		c.Writer.Frames = fmt.Appendf(c.Writer.Frames, "MSG %d %s\n", c.lastTag, d.Body)
	})
	c.channel.Activity.Delivered.Add(int64(len(deliveries)))
	if len(deliveries) > 0 && !c.unacked.Track(deliveries) {
		c.requeue(deliveries)
	}
	if err != nil {
		c.Writer.Abort(err)
	} else if more {
		c.sink.Wake()
	}
}

// requeue takes a publisher of its own, which the connection's end does not cancel.
func (c *lineConn) requeue(deliveries []front.Delivery[*broker.Source]) {
	var settled front.Settlements[*broker.Source]
	for _, d := range deliveries {
		settled.Add(d.Source, d.ID, queue.Requeue)
	}
	settled.Send(c.session.NewPublisher(nil, nil))
}

// Leave requeues before it cancels, or the next consumer would get later messages
// first. It takes the credit away before that, or this one would get them again.
func (c *lineConn) Leave() {
	if c.consumer != nil {
		c.Writer.Quiesce(func() {
			c.channel.SetSharedPrefetch(queue.NoCredit)
			c.requeue(c.unacked.End())
			c.consumer.Cancel()
		})
	}
	if c.channel != nil {
		c.channel.Close()
	}
	if c.session != nil {
		c.session.Close()
	}
}

func (c *lineConn) SendClose(cause error) { c.say("BYE " + cause.Error()) }

func (c *lineConn) AwaitClose(error) { c.Drain(100 * time.Millisecond) }

func (c *lineConn) SendBlocked(reason string) {
	if reason == "" {
		c.say("UNBLOCKED")
	} else {
		c.say("BLOCKED " + reason)
	}
}

func (c *lineConn) Info() broker.ClientInfo {
	return broker.ClientInfo{Protocol: "lines", Local: c.Socket().LocalAddr(), Peer: c.Socket().RemoteAddr(), Blocked: c.IsBlocked()}
}

// say may be called from any goroutine.
func (c *lineConn) say(text string) {
	line := strings.ReplaceAll(text, "\n", " ") + "\n"
	c.Out.Write(func(frames []byte) []byte { return append(frames, line...) })
}
