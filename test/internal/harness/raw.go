package harness

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// FrameMax is the frame size that OpenRaw agrees on.
const FrameMax = 131072

// Raw is a socket to a broker, for what a client library hides or forbids.
type Raw struct {
	net.Conn
	URI amqp.URI
	t   *testing.T
	in  *bufio.Reader
}

// DialRaw connects and sends nothing.
func DialRaw(t *testing.T, url string) *Raw {
	t.Helper()
	uri, err := amqp.ParseURI(url)
	Check(t, err)
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), Patience)
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &Raw{Conn: conn, URI: uri, t: t, in: bufio.NewReaderSize(deadlineReader{conn}, 2*FrameMax)}
}

type deadlineReader struct{ conn net.Conn }

func (r deadlineReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}

// OpenRaw connects without heartbeats and opens channel 1.
func OpenRaw(t *testing.T, url string) *Raw {
	t.Helper()
	r := DialRaw(t, url)
	r.Open(wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: FrameMax})
	return r
}

// Greet sends the protocol header.
func (r *Raw) Greet() *wire.ConnectionStart {
	r.t.Helper()
	r.Put([]byte(wire.ProtocolHeader))
	return Expect[*wire.ConnectionStart](r)
}

// Plain returns a PLAIN login from a client that wants to hear of a refusal.
func Plain(user, password string) *wire.ConnectionStartOk {
	return &wire.ConnectionStartOk{
		ClientProperties: wire.Table{"capabilities": wire.Table{"authentication_failure_close": true}},
		Mechanism:        "PLAIN",
		Response:         "\x00" + user + "\x00" + password,
		Locale:           "en_US",
	}
}

// Login greets the broker and logs in as the URL's user.
func (r *Raw) Login() *wire.ConnectionTune {
	r.t.Helper()
	r.Greet()
	r.Send(0, Plain(r.URI.Username, r.URI.Password))
	return Expect[*wire.ConnectionTune](r)
}

// Open makes the whole handshake and opens channel 1.
func (r *Raw) Open(tune wire.ConnectionTuneOk) {
	r.t.Helper()
	r.Login()
	r.Send(0, &tune, &wire.ConnectionOpen{VirtualHost: r.URI.Vhost})
	Expect[*wire.ConnectionOpenOk](r)
	r.Send(1, &wire.ChannelOpen{})
	Expect[*wire.ChannelOpenOk](r)
}

// Put writes bytes. The broker may hang up first, which the next read shows.
func (r *Raw) Put(parts ...[]byte) {
	r.t.Helper()
	Check(r.t, r.SetWriteDeadline(time.Now().Add(Patience)))
	if _, err := r.Write(slices.Concat(parts...)); !isHangUp(err) {
		Check(r.t, err)
	}
}

// Send writes methods.
func (r *Raw) Send(channel uint16, methods ...wire.Method) {
	r.t.Helper()
	var out []byte
	for _, m := range methods {
		out = wire.AppendMethod(out, channel, m)
	}
	r.Put(out)
}

// Frame encodes a frame around any payload.
func Frame(kind byte, channel uint16, payload []byte) []byte {
	head := binary.BigEndian.AppendUint16([]byte{kind}, channel)
	return slices.Concat(binary.BigEndian.AppendUint32(head, uint32(len(payload))), payload, []byte{0xCE})
}

// Message encodes a publish on channel 1 with no properties.
func Message(exchange, key string, body []byte) []byte {
	out := wire.AppendPublish(nil, 1, []byte(exchange), []byte(key), false)
	return wire.AppendBody(wire.AppendContentHeader(out, 1, len(body), nil), 1, body, FrameMax)
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Next returns the next frame, valid until the next read, or false if the
// broker has hung up.
func (r *Raw) Next() (wire.Frame, bool) {
	buf, err := r.in.Peek(wire.FrameOverhead)
	if err == nil {
		buf, err = r.in.Peek(wire.FrameOverhead + int(binary.BigEndian.Uint32(buf[3:])))
	}
	var f wire.Frame
	if err == nil {
		f, _, err = wire.ParseFrame(buf, FrameMax)
	}
	if err == nil {
		_, err = r.in.Discard(len(buf))
	}
	if err != nil && !isHangUp(err) {
		r.t.Helper()
		r.t.Fatalf("reading a frame: %v", err)
	}
	return f, err == nil
}

// method returns the next method, or nil if the broker has hung up.
func (r *Raw) method() wire.Method {
	r.t.Helper()
	for {
		f, open := r.Next()
		if !open {
			return nil
		}
		if f.Type == wire.FrameMethod {
			m, err := wire.DecodeMethod(f.Payload)
			Check(r.t, err)
			return m
		}
	}
}

// Expect returns the next method, which must be an M.
func Expect[M wire.Method](r *Raw) M {
	r.t.Helper()
	got := r.method()
	m, ok := got.(M)
	if !ok {
		r.t.Fatalf("got %T%+v, want %T", got, got, m)
	}
	return m
}

// Content reads the header and body frames that follow a delivery. It returns
// the properties as encoded, the body, and the size of the largest frame.
func (r *Raw) Content() (properties, body []byte, largest int) {
	r.t.Helper()
	f, _ := r.Next()
	size, properties, ok := wire.ParseContentHeader(f.Payload)
	if f.Type != wire.FrameHeader || !ok {
		r.t.Fatalf("got frame %+v, want a content header", f)
	}
	properties = slices.Clone(properties)
	for uint64(len(body)) < size {
		f, _ = r.Next()
		if f.Type != wire.FrameBody {
			r.t.Fatalf("got frame %+v after %d of %d body bytes", f, len(body), size)
		}
		body = append(body, f.Payload...)
		largest = max(largest, len(f.Payload)+wire.FrameOverhead)
	}
	return properties, body, largest
}

// HangUp is the Closure of a broker that closes the socket and says nothing.
const HangUp = "hang-up"

// Closure reads up to the next close. It returns a summary, such as
// "channel 404 NOT_FOUND 50/10", and the reply text.
func (r *Raw) Closure() (summary, text string) {
	r.t.Helper()
	describe := func(scope string, code uint16, text string, class, method uint16) (string, string) {
		name, _, _ := strings.Cut(text, " - ")
		return fmt.Sprintf("%s %d %s %d/%d", scope, code, name, class, method), text
	}
	for {
		switch m := r.method().(type) {
		case nil:
			return HangUp, ""
		case *wire.ConnectionClose:
			return describe("connection", m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID)
		case *wire.ChannelClose:
			return describe("channel", m.ReplyCode, m.ReplyText, m.ClassID, m.MethodID)
		}
	}
}

// WantClosure fails the test unless the next close has this summary.
func (r *Raw) WantClosure(want string) {
	r.t.Helper()
	if got, text := r.Closure(); got != want {
		r.t.Fatalf("got %s (%q), want %s", got, text, want)
	}
}
