package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// peer is the broker's end of a connection, driven by a test's script.
type peer struct {
	net.Conn
	t          *testing.T
	in         frameReader
	heartbeats int
}

// serve runs script on one connection, then reads until the client leaves.
func serve(t *testing.T, secure *tls.Config, script func(*peer)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		p := &peer{Conn: socket, t: t, in: frameReader{buf: make([]byte, readBufferSize)}}
		if secure != nil {
			p.Conn = tls.Server(socket, secure)
		}
		if _, err := io.ReadFull(p, make([]byte, len(wire.ProtocolHeader))); err != nil {
			return
		}
		script(p)
		for f := p.frame(); f.Type != 0; f = p.frame() {
			if f.Channel == 0 && wire.PeekMethod(f.Payload) == wire.IDConnectionClose {
				p.send(0, &wire.ConnectionCloseOk{})
			}
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		<-done
	})
	return listener.Addr().String()
}

// frame returns the next frame but for heartbeats, or a zero one at the end.
func (p *peer) frame() wire.Frame {
	for {
		f, err := p.in.next(wire.FrameMinSize)
		switch {
		case err == nil && f.Type == wire.FrameHeartbeat:
			p.heartbeats++
		case !errors.Is(err, wire.ErrShort) || p.in.fill(p) != nil:
			return f
		}
	}
}

func (p *peer) expect(id wire.MethodID) wire.Method {
	m, err := wire.DecodeMethod(p.frame().Payload)
	if err != nil || m.ID() != id {
		p.t.Errorf("got %+v, %v; want %v", m, err, id)
	}
	return m
}

func (p *peer) write(frames []byte) { _, _ = p.Write(frames) }

func (p *peer) send(channel uint16, m wire.Method) { p.write(wire.AppendMethod(nil, channel, m)) }

func (p *peer) handshake() {
	p.send(0, &wire.ConnectionStart{Mechanisms: "AMQPLAIN PLAIN", ServerProperties: wire.Table{"cluster_name": "east"}})
	p.expect(wire.IDConnectionStartOk)
	p.send(0, &wire.ConnectionTune{FrameMax: wire.FrameMinSize, Heartbeat: 60})
	p.expect(wire.IDConnectionTuneOk)
	p.expect(wire.IDConnectionOpen)
	p.send(0, &wire.ConnectionOpenOk{})
}

func (p *peer) openChannel(id uint16) {
	p.expect(wire.IDChannelOpen)
	p.send(id, &wire.ChannelOpenOk{})
}

// connect returns channel 1 of a connection to a peer that goes on with script.
func connect(t *testing.T, cfg Config, h Handler, script func(*peer)) (*Conn, *Channel) {
	address := serve(t, nil, func(p *peer) {
		p.handshake()
		p.openChannel(1)
		script(p)
	})
	conn, err := Dial(t.Context(), "amqp://"+address, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(t.Context()) })
	ch, err := conn.Channel(t.Context(), h)
	if err != nil {
		t.Fatal(err)
	}
	return conn, ch
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "4242") {
		t.Errorf("got %v, want %q in it and no password", err, text)
	}
}

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]endpoint{
		"amqp://":                    {false, "localhost", "5672", "guest", "guest", "/"},
		"amqps://u:p%40%2F@[::1]/":   {true, "::1", "5671", "u", "p@/", "/"},
		"amqp://u@host:1/%2F":        {false, "host", "1", "u", "guest", "/"},
		"amqp://host/a%2Fb?unused=1": {false, "host", "5672", "guest", "guest", "a/b"},
	} {
		if got, err := parseURL(raw); got != want || err != nil {
			t.Errorf("%s: %+v, %v", raw, got, err)
		}
	}
	for _, raw := range []string{"u:4242@host", "http://u:4242@host", "amqp://u:4242%@host", "amqp://u:4242/x@host", "amqp://u:4242#@host", "amqp://u:4242@host:x"} {
		_, err := parseURL(raw)
		wantError(t, err, "the URL")
	}
}

func TestFailedHandshakes(t *testing.T) {
	for want, script := range map[string]func(*peer){
		"does not speak AMQP": func(p *peer) { p.write([]byte("HTTP/1.1 400 Bad Request\r\n")) },
		"hung up":             func(p *peer) { p.Close() },
		"no PLAIN":            func(p *peer) { p.send(0, &wire.ConnectionStart{Mechanisms: "EXTERNAL"}) },
		`403 "no\n"`: func(p *peer) {
			p.send(0, &wire.ConnectionStart{Mechanisms: "PLAIN"})
			if m, ok := p.expect(wire.IDConnectionStartOk).(*wire.ConnectionStartOk); ok && m.Response == "\x00u\x004242" {
				p.send(0, &wire.ConnectionClose{ReplyCode: wire.AccessRefused, ReplyText: "no\n"})
			}
			p.expect(wire.IDConnectionCloseOk)
		},
	} {
		address := serve(t, nil, script)
		_, err := Dial(t.Context(), "amqp://u:4242@"+address, Config{})
		wantError(t, errors.New(strings.ReplaceAll(fmt.Sprint(err), address, "")), want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Dial(ctx, "amqp://"+serve(t, nil, func(*peer) { cancel() }), Config{}); !errors.Is(err, context.Canceled) {
		t.Errorf("silent server: %v", err)
	}
}

func TestTLSVerifiesTheBroker(t *testing.T) {
	https := httptest.NewTLSServer(nil) // for its certificate
	https.Close()
	secure, roots := &tls.Config{Certificates: https.TLS.Certificates}, x509.NewCertPool()
	roots.AddCert(https.Certificate())
	_, err := Dial(t.Context(), "amqps://"+serve(t, secure, (*peer).handshake), Config{})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("unknown authority: %v", err)
	}
	conn, err := Dial(t.Context(), "amqps://"+serve(t, secure, (*peer).handshake), Config{TLS: &tls.Config{RootCAs: roots}})
	if err != nil {
		t.Fatal(err)
	}
	if err := conn.Close(t.Context()); err != nil || conn.Server()["cluster_name"] != "east" {
		t.Errorf("%v, %v", err, conn.Server())
	}
}

func TestRefusalClosesOnlyTheChannel(t *testing.T) {
	conn, ch := connect(t, Config{}, Handler{}, func(p *peer) {
		p.expect(wire.IDQueueDeclare)
		p.send(1, &wire.ChannelClose{ReplyCode: wire.NotFound})
		p.expect(wire.IDChannelCloseOk)
		p.openChannel(1)
		p.expect(wire.IDExchangeUnbind)
		p.send(1, &wire.ExchangeUnbindOk{})
		p.expect(wire.IDChannelClose)
		p.send(1, &wire.ChannelCloseOk{})
	})
	_, err := ch.Call(t.Context(), &wire.QueueDeclare{Passive: true})
	if refusal, ok := errors.AsType[*CloseError](err); !ok || refusal.Code != wire.NotFound {
		t.Fatal(err)
	}
	stale := ch.NewBatch()
	stale.Ack(1, false)
	wantError(t, stale.Flush(), "404")
	ch, err = conn.Channel(t.Context(), Handler{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = ch.Call(t.Context(), &wire.ExchangeUnbind{})
	if err := errors.Join(err, ch.Close(t.Context()), conn.Close(t.Context())); err != nil {
		t.Error(err)
	}
}

func TestEvents(t *testing.T) {
	var got []string
	note := func(v ...any) { got = append(got, strings.TrimSpace(fmt.Sprintln(v...))) }
	conn, ch := connect(t, Config{}, Handler{
		Confirm: func(tag uint64, multiple, ack bool) { note(tag, multiple, ack) },
		Return:  func(r *wire.BasicReturn, _, body []byte) { note(r.ReplyCode, string(body)) },
		Cancel:  func(tag string) { note(tag) },
	}, func(p *peer) {
		p.expect(wire.IDBasicPublish)
		p.send(1, &wire.BasicReturn{ReplyCode: wire.NoRoute})
		for range 2 {
			f := p.frame()
			p.write(append(append([]byte{f.Type, 0, 1, 0, 0, 0, byte(len(f.Payload))}, f.Payload...), 0xce))
		}
		p.expect(wire.IDBasicNack)
		p.write(wire.AppendNack(wire.AppendAck(nil, 1, 2, true), 1, 3, false, false))
		p.send(1, &wire.BasicCancel{ConsumerTag: "gone"})
		p.send(0, &wire.ConnectionBlocked{Reason: "disk"})
		p.send(0, &wire.ConnectionClose{ReplyCode: wire.ConnectionForced})
		p.expect(wire.IDConnectionCloseOk)
	})
	b := ch.NewBatch()
	wantError(t, b.Publish(nil, make([]byte, 256), false, nil, nil), "255 bytes")
	wantError(t, b.Publish(nil, nil, false, make([]byte, wire.FrameMinSize), nil), "frame_max")
	err := b.Publish(nil, nil, true, nil, []byte("body"))
	b.Nack(1, false, true)
	if err := errors.Join(err, b.Flush()); err != nil || b.Size() != 0 {
		t.Fatal(err)
	}
	<-ch.Done()
	wantError(t, conn.Close(t.Context()), "320")
	if want := []string{"312 body", "2 true true", "3 false false", "gone"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if reason, blocked := conn.Blocked(); !blocked || reason != "disk" {
		t.Errorf("blocked: %q, %v", reason, blocked)
	}
}

func delivery(dst []byte, channel uint16, tag uint64, body []byte) []byte {
	dst = wire.AppendDeliver(dst, channel, "consumer", tag, false, []byte("exchange"), []byte("key"))
	dst = wire.AppendContentHeader(dst, channel, len(body), []byte{0x10, 0, byte(tag)})
	return wire.AppendBody(dst, channel, body, wire.FrameMinSize)
}

// chunked is a stream that returns at most size bytes a read and drops writes.
type chunked struct {
	net.Conn
	data []byte
	size int
}

func (c *chunked) Read(p []byte) (int, error) {
	if len(c.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), c.size)], c.data)
	c.data = c.data[n:]
	return n, nil
}

func (c *chunked) Write(p []byte) (int, error) { return len(p), nil }

// offline returns a channel with no goroutines, whose reader the test runs itself.
func offline(stream *chunked, h Handler) *Channel {
	c := &Conn{stream: stream, frameMax: wire.FrameMinSize, life: context.Background(), in: frameReader{buf: make([]byte, readBufferSize)}}
	ch := &Channel{conn: c, id: 1, handler: h, life: c.life}
	c.channels = map[uint16]*Channel{1: ch}
	return ch
}

func TestDeliveriesSurviveAnySplitOfReads(t *testing.T) {
	sizes, text := []int{0, 1, 4088, 4089, 0, 10000, 16}, bytes.Repeat([]byte("0123456"), 2000)
	var data []byte
	for i, size := range sizes {
		data = wire.AppendHeartbeat(delivery(data, 1, uint64(i), text[i:][:size]))
	}
	for _, size := range []int{1, 7, 50, 61, 4096, 5000, len(data)} {
		n := 0
		ch := offline(&chunked{data: data, size: size}, Handler{Deliver: func(d *Delivery) {
			if got := fmt.Sprintf("%s %d %s %s %v", d.ConsumerTag, d.Tag, d.Exchange, d.Key, d.Properties); got != fmt.Sprintf("consumer %d exchange key [16 0 %[1]d]", n) || !bytes.Equal(d.Body, text[n:][:sizes[n]]) {
				t.Errorf("reads of %d: message %d is %s with %d bytes", size, n, got, len(d.Body))
			}
			n++
		}})
		if wantError(t, ch.conn.read(), "hung up"); n != len(sizes) {
			t.Errorf("reads of %d: %d deliveries", size, n)
		}
	}
}

func TestMessagesCostNoAllocation(t *testing.T) {
	const messages = 1000
	var data []byte
	for tag := range uint64(messages) {
		data = wire.AppendAck(delivery(data, 1, tag, make([]byte, tag*10)), 1, tag, false)
	}
	var b *Batch
	stream, flushed := &chunked{size: 64 << 10}, 0
	ch := offline(stream, Handler{
		Deliver: func(d *Delivery) {
			b.Ack(d.Tag, false)
			if err := b.Publish(d.Exchange, d.Key, false, d.Properties, d.Body); err != nil {
				t.Error(err)
			}
		},
		EndOfRead: func() {
			flushed += b.Size()
			if b.Flush() != nil {
				t.Error("flush failed")
			}
		},
	})
	b = ch.NewBatch()
	allocs := testing.AllocsPerRun(3, func() {
		stream.data = data
		_ = ch.conn.read()
	})
	if allocs > 2 || flushed < len(data) { // the reader's list of channels and its final error
		t.Errorf("%v allocations for %d messages, %d bytes flushed", allocs, messages, flushed)
	}
}

func TestProtocolViolationsEndTheConnection(t *testing.T) {
	method := wire.AppendDeliver(nil, 1, "c", 1, false, nil, nil)
	header := func(size int) []byte { return wire.AppendContentHeader(bytes.Clone(method), 1, size, nil) }
	for want, data := range map[string][]byte{
		"out of order":         wire.AppendAck(header(1), 1, 1, false),
		"longer than":          wire.AppendBody(header(1), 1, []byte("ab"), 0),
		"over 512 MiB":         header(maxBodySize + 1),
		"larger than":          wire.AppendBody(header(5000), 1, make([]byte, 5000), 0),
		"content on channel 0": wire.AppendBody(nil, 0, []byte("a"), 0),
		"unexpected tx":        wire.AppendMethod(nil, 1, &wire.TxSelectOk{}),
		"bad method":           []byte("\x01\x00\x01\x00\x00\x00\x04\x00\x3c\x00\x50\xce"),
	} {
		wantError(t, offline(&chunked{data: data, size: 100}, Handler{}).conn.read(), want)
	}
}

func TestSilentBrokerIsGivenUp(t *testing.T) {
	t.Parallel()
	heartbeats := make(chan int, 1)
	conn, _ := connect(t, Config{Heartbeat: time.Second}, Handler{}, func(p *peer) {
		p.frame()
		heartbeats <- p.heartbeats
	})
	<-conn.Done()
	if wantError(t, conn.Err(), "no heartbeat"); <-heartbeats == 0 {
		t.Error("the client sent no heartbeat")
	}
}

func TestCloseInterruptsAStalledWrite(t *testing.T) {
	reading, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	conn, ch := connect(t, Config{}, Handler{}, func(p *peer) {
		p.expect(wire.IDBasicPublish)
		close(reading)
		<-release
	})
	b, flushed := ch.NewBatch(), make(chan error)
	if err := b.Publish(nil, nil, false, nil, make([]byte, 16<<20)); err != nil {
		t.Fatal(err)
	}
	go func() { flushed <- b.Flush() }()
	<-reading
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := conn.Close(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Close: %v", err)
	}
	<-flushed
}
