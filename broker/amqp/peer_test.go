package amqp

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

var persistent = (&wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: wire.Persistent}).Append(nil)

// peer is a client that sends exactly the bytes it is given. It starts with
// channels 1 and 2 open.
type peer struct {
	*rig
	socket net.Conn
	// unread has what was read from the socket into buffer, and is not parsed yet.
	buffer, unread []byte
}

func (r *rig) dial() *peer {
	socket, err := net.Dial("tcp", r.address())
	r.ok(err)
	return r.greet(socket, 0)
}

// pipe connects with no buffer between: each write is one read of the broker's,
// and the broker's writes stall as soon as the peer stops reading.
func (r *rig) pipe(heartbeat uint16) *peer {
	near, far := net.Pipe()
	r.server.front.Start(far, r.server.open)
	return r.greet(near, heartbeat)
}

func (r *rig) greet(socket net.Conn, heartbeat uint16) *peer {
	p := &peer{rig: r, socket: socket, buffer: make([]byte, 2*DefaultFrameMax)}
	r.Cleanup(p.hangUp)
	r.ok(socket.SetDeadline(time.Now().Add(patience)))
	p.send([]byte(wire.ProtocolHeader))
	receive[*wire.ConnectionStart](p)
	call[*wire.ConnectionTune](p, 0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"})
	p.send(method(0, &wire.ConnectionTuneOk{ChannelMax: 16, FrameMax: DefaultFrameMax, Heartbeat: heartbeat}))
	call[*wire.ConnectionOpenOk](p, 0, &wire.ConnectionOpen{VirtualHost: "/"})
	call[*wire.ChannelOpenOk](p, 1, &wire.ChannelOpen{})
	call[*wire.ChannelOpenOk](p, 2, &wire.ChannelOpen{})
	return p
}

func (p *peer) hangUp() { _ = p.socket.Close() }

// send joins its parts into one write.
func (p *peer) send(parts ...[]byte) {
	p.Helper()
	_, err := p.socket.Write(slices.Concat(parts...))
	p.ok(err)
}

func method(channel uint16, m wire.Method) []byte { return wire.AppendMethod(nil, channel, m) }

func ackOf(channel uint16, tag uint64) []byte { return wire.AppendAck(nil, channel, tag, false) }

// publishes returns a persistent, mandatory message for each word of bodies.
func publishes(channel uint16, exchange, key, bodies string) (frames []byte) {
	for body := range strings.FieldsSeq(bodies) {
		frames = wire.AppendPublish(frames, channel, []byte(exchange), []byte(key), true)
		frames = wire.AppendContentHeader(frames, channel, len(body), persistent)
		frames = wire.AppendBody(frames, channel, []byte(body), DefaultFrameMax)
	}
	return frames
}

// frame returns the next that is no heartbeat, valid until the next call.
func (p *peer) frame() wire.Frame {
	for {
		f, size, err := wire.ParseFrame(p.unread, DefaultFrameMax)
		if errors.Is(err, wire.ErrShort) {
			p.read(len(p.buffer) - len(p.unread))
			continue
		}
		if err != nil {
			p.Fatal(err)
		}
		p.unread = p.unread[size:]
		if f.Type != wire.FrameHeartbeat {
			return f
		}
	}
}

// read adds at most limit bytes to unread.
func (p *peer) read(limit int) {
	kept := copy(p.buffer, p.unread)
	n, err := p.socket.Read(p.buffer[kept : kept+limit])
	p.ok(err)
	p.unread = p.buffer[:kept+n]
}

func receive[M wire.Method](p *peer) M {
	p.Helper()
	m, err := wire.DecodeMethod(p.frame().Payload)
	p.ok(err)
	wanted, ok := m.(M)
	if !ok {
		p.Fatalf("got %T %+v, want %T", m, m, wanted)
	}
	return wanted
}

func call[M wire.Method](p *peer, channel uint16, m wire.Method) M {
	p.Helper()
	p.send(method(channel, m))
	return receive[M](p)
}

// body reads the content that follows a method.
func (p *peer) body() string {
	size, _, _ := wire.ParseContentHeader(p.frame().Payload)
	var body []byte
	for uint64(len(body)) < size {
		body = append(body, p.frame().Payload...)
	}
	return string(body)
}

// gets checks the bodies of the next deliveries.
func (p *peer) gets(bodies string) {
	p.Helper()
	for body := range strings.FieldsSeq(bodies) {
		receive[*wire.BasicDeliver](p)
		p.is(p.body(), body)
	}
}

// fetch takes a message with basic.get, and leaves it unacknowledged.
func (p *peer) fetch(channel uint16, queue string) string {
	p.Helper()
	call[*wire.BasicGetOk](p, channel, &wire.BasicGet{Queue: queue})
	return p.body()
}

// barrier checks that the broker has handled all that was sent, and has had nothing to say.
func (p *peer) barrier() {
	p.Helper()
	call[*wire.ChannelFlowOk](p, 2, &wire.ChannelFlow{Active: true})
}

// fill declares a queue that holds the words of bodies.
func (r *rig) fill(name string, arguments wire.Table, bodies string) {
	r.declare(name, arguments)
	p := r.dial()
	p.send(publishes(1, "", name, bodies))
	call[*wire.ConnectionCloseOk](p, 0, &wire.ConnectionClose{})
}
