package bench

import (
	"bytes"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// mockBroker is an in-memory broker that can be told to misbehave. One lock
// guards it all, and every connection has the same prefetch.
type mockBroker struct {
	listener net.Listener
	running  sync.WaitGroup
	faults

	mu        sync.Mutex
	conns     map[*mockConn]bool
	queues    map[string]*mockQueue
	exchanges map[string][]string
	published int
	acks      int
	mode      uint8 // the delivery mode of the last publish
}

// faults count publishes from 1.
type faults struct {
	// tamper returns what is queued in place of the nth publish.
	tamper func(n int, m message) []message
	// confirm returns the frames that answer the nth publish.
	confirm func(n int, channel uint16, tag uint64) []byte
	// dieAt is the publish at which the broker vanishes.
	dieAt int
}

const mockPrefetch = 500

type message struct {
	body        []byte
	redelivered bool
}

type mockQueue struct {
	ready     []message
	consumers []*mockConsumer
	turn      int
}

type mockConsumer struct {
	conn    *mockConn
	channel uint16
	tag     string
}

type unacked struct {
	message
	queue *mockQueue
}

type mockConn struct {
	net.Conn
	out        []byte
	confirming bool
	tag        uint64 // of the last publish or delivery: no connection has both
	unacked    map[uint64]unacked
	publish    *wire.BasicPublish
	body       []byte
}

func startMock(t *testing.T, f faults) *mockBroker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b := &mockBroker{
		listener: listener, faults: f, conns: map[*mockConn]bool{},
		queues: map[string]*mockQueue{}, exchanges: map[string][]string{},
	}
	b.running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			b.running.Go(func() { b.serve(&mockConn{Conn: socket, unacked: map[uint64]unacked{}}) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		b.running.Wait()
	})
	return b
}

func (b *mockBroker) serve(c *mockConn) {
	defer c.Close()
	buf, filled := make([]byte, 256<<10), 0
	if _, err := io.ReadFull(c, buf[:len(wire.ProtocolHeader)]); err != nil {
		return
	}
	b.step(func() {
		b.conns[c] = true
		c.send(0, &wire.ConnectionStart{Mechanisms: "PLAIN", ServerProperties: wire.Table{"product": "mock\x1b"}})
	})
	defer b.step(func() { b.drop(c) })
	for {
		n, err := c.Read(buf[filled:])
		if err != nil {
			return
		}
		rest := buf[:filled+n]
		b.step(func() {
			for f, size, err := wire.ParseFrame(rest, 0); err == nil; f, size, err = wire.ParseFrame(rest, 0) {
				b.frame(c, f)
				rest = rest[size:]
			}
		})
		filled = copy(buf, rest)
	}
}

// step runs do under the lock, then delivers and writes what it can.
func (b *mockBroker) step(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
	for _, q := range b.queues {
		for full := 0; len(q.ready) > 0 && full < len(q.consumers); q.turn++ {
			to := q.consumers[q.turn%len(q.consumers)]
			if full++; len(to.conn.unacked) < mockPrefetch {
				full = 0
				to.deliver(q)
			}
		}
	}
	for c := range b.conns {
		if len(c.out) > 0 {
			_, _ = c.Write(c.out) // its reader sees the failure too
			c.out = c.out[:0]
		}
	}
}

func (to *mockConsumer) deliver(q *mockQueue) {
	c, m := to.conn, q.ready[0]
	c.tag++
	q.ready, c.unacked[c.tag] = q.ready[1:], unacked{m, q}
	c.out = wire.AppendDeliver(c.out, to.channel, to.tag, c.tag, m.redelivered, nil, nil)
	c.out = wire.AppendContentHeader(c.out, to.channel, len(m.body), nil)
	c.out = wire.AppendBody(c.out, to.channel, m.body, wire.FrameMinSize)
}

// drop cancels a connection's consumers and requeues what they held.
func (b *mockBroker) drop(c *mockConn) {
	for _, q := range b.queues {
		q.consumers = slices.DeleteFunc(q.consumers, func(m *mockConsumer) bool { return m.conn == c })
	}
	for _, tag := range slices.Backward(slices.Sorted(maps.Keys(c.unacked))) {
		u := c.unacked[tag]
		u.queue.ready = slices.Insert(u.queue.ready, 0, message{u.body, true})
	}
	clear(c.unacked)
}

func (c *mockConn) send(channel uint16, m wire.Method) { c.out = wire.AppendMethod(c.out, channel, m) }

func (b *mockBroker) frame(c *mockConn, f wire.Frame) {
	switch f.Type {
	case wire.FrameMethod:
		m, _ := wire.DecodeMethod(f.Payload)
		if answer := b.method(c, f.Channel, m); answer != nil {
			c.send(f.Channel, answer)
		}
	case wire.FrameHeader:
		size, raw, _ := wire.ParseContentHeader(f.Payload)
		var p wire.Properties
		if p.Parse(raw) == nil {
			b.mode = p.DeliveryMode
		}
		c.body = make([]byte, 0, size)
	case wire.FrameBody:
		c.body = append(c.body, f.Payload...)
		if len(c.body) == cap(c.body) {
			b.route(c, f.Channel)
		}
	}
}

func (b *mockBroker) route(c *mockConn, channel uint16) {
	b.published++
	c.tag++
	if b.published == b.dieAt {
		b.listener.Close()
		for c := range b.conns {
			c.Close()
		}
	}
	messages := []message{{body: c.body}}
	if b.tamper != nil {
		messages = b.tamper(b.published, message{body: bytes.Clone(c.body)})
	}
	names := b.exchanges[c.publish.Exchange]
	if c.publish.Exchange == "" {
		names = []string{c.publish.RoutingKey}
	}
	for _, name := range names {
		if q := b.queues[name]; q != nil {
			q.ready = append(q.ready, messages...)
		}
	}
	if b.confirm != nil {
		c.out = append(c.out, b.confirm(b.published, channel, c.tag)...)
	} else if c.confirming {
		c.out = wire.AppendAck(c.out, channel, c.tag, c.tag%2 == 0)
	}
}

func (b *mockBroker) method(c *mockConn, channel uint16, m wire.Method) wire.Method {
	switch m := m.(type) {
	case *wire.ConnectionStartOk:
		return &wire.ConnectionTune{FrameMax: wire.FrameMinSize}
	case *wire.ConnectionOpen:
		return &wire.ConnectionOpenOk{}
	case *wire.ConnectionClose:
		b.drop(c)
		return &wire.ConnectionCloseOk{}
	case *wire.ChannelOpen:
		return &wire.ChannelOpenOk{}
	case *wire.ChannelClose:
		return &wire.ChannelCloseOk{}
	case *wire.ConfirmSelect:
		c.confirming = true
		return &wire.ConfirmSelectOk{}
	case *wire.BasicQos:
		return &wire.BasicQosOk{}
	case *wire.QueueDeclare:
		if b.queues[m.Queue] == nil {
			if m.Passive {
				return &wire.ChannelClose{ReplyCode: wire.NotFound, ReplyText: "NOT_FOUND - no queue"}
			}
			b.queues[m.Queue] = &mockQueue{}
		}
		return &wire.QueueDeclareOk{MessageCount: uint32(len(b.queues[m.Queue].ready))}
	case *wire.QueueDelete:
		delete(b.queues, m.Queue)
		return &wire.QueueDeleteOk{}
	case *wire.ExchangeDeclare:
		return &wire.ExchangeDeclareOk{}
	case *wire.ExchangeDelete:
		delete(b.exchanges, m.Exchange)
		return &wire.ExchangeDeleteOk{}
	case *wire.QueueBind:
		b.exchanges[m.Exchange] = append(b.exchanges[m.Exchange], m.Queue)
		return &wire.QueueBindOk{}
	case *wire.BasicConsume:
		q := b.queues[m.Queue]
		q.consumers = append(q.consumers, &mockConsumer{c, channel, m.ConsumerTag})
		return &wire.BasicConsumeOk{ConsumerTag: m.ConsumerTag}
	case *wire.BasicPublish:
		c.publish = m
	case *wire.BasicAck:
		b.acks++
		delete(c.unacked, m.DeliveryTag)
	}
	return nil
}
