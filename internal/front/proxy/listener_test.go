package proxy

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/budget"
)

const (
	version1 = "PROXY TCP4 192.0.2.7 192.0.2.1 4000 5672\r\n"
	// signature begins a header of version 2. A command, a family and a length follow.
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	endpoints = "\xc0\x00\x02\x07\xc0\x00\x02\x01\x0f\xa0\x16\x28"
	version2  = signature + "\x21\x11\x00\x0c" + endpoints

	everyone, nobody = "127.0.0.0/8", "192.0.2.0/24"
	patience         = 30 * time.Second
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// logLines passes on each line of a log.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// listen wraps a socket as a node does.
func listen(t *testing.T, trusted string, timeout time.Duration) (net.Listener, logLines) {
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	lines := make(logLines, 16)
	log := slog.New(slog.NewTextHandler(lines, nil))
	limited := budget.NewDescriptors(4096, 1<<30, 1, false, slog.New(slog.DiscardHandler)).AMQP.Limit(plain)
	l := Listen(limited, Config{Trusted: []netip.Prefix{netip.MustParsePrefix(trusted)}, Timeout: timeout, Log: log})
	t.Cleanup(func() { _ = l.Close() })
	return l, lines
}

func send(t *testing.T, l net.Listener, text string) *net.TCPConn {
	client, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	check(t, client.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(client, text)
	check(t, err)
	return client.(*net.TCPConn)
}

func accept(t *testing.T, l net.Listener) net.Conn {
	conn, err := l.Accept()
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestHeaderNamesTheClientAndTheRestArrivesWhole(t *testing.T) {
	payload := "POST " + strings.Repeat("0123456789", 100)
	for _, test := range []struct{ trusted, header, client string }{
		{everyone, version1, "192.0.2.7:4000"},
		{everyone, version2, "192.0.2.7:4000"},
		{everyone, "PROXY TCP6 2001:db8::7 2001:db8::1 4000 5672\r\n", "[2001:db8::7]:4000"},
		{everyone, signature + "\x21\x11\x04\x0f" + endpoints + "\x04\x04\x00" + strings.Repeat("\x00", 1024), "192.0.2.7:4000"},
		// These leave the socket's own address.
		{everyone, "PROXY UNKNOWN\r\n", ""},
		{everyone, signature + "\x20\x00\x00\x00", ""},
		{everyone, signature + "\x20\x11\x00\x0c" + endpoints, ""},
		{everyone, "", ""},
		{nobody, "", ""},
	} {
		l, _ := listen(t, test.trusted, patience)
		client := send(t, l, test.header+payload)
		check(t, client.CloseWrite())
		conn := accept(t, l)
		if test.client == "" {
			test.client = client.LocalAddr().String()
		}
		_, marked := conn.RemoteAddr().(Addr)
		if got := conn.RemoteAddr().String(); got != test.client || marked != (test.trusted == everyone) {
			t.Errorf("%.60q: the client is %#v, want %s", test.header, conn.RemoteAddr(), test.client)
		}
		if rest, err := io.ReadAll(conn); string(rest) != payload {
			t.Errorf("%.60q: then came %q, %v", test.header, rest, err)
		}
	}
}

func TestHeaderMayComeByteByByte(t *testing.T) {
	for _, header := range []string{version1, version2} {
		client, server := net.Pipe()
		go func() {
			for i := range len(header) {
				_, _ = client.Write([]byte{header[i]}) // a failure shows on the other side
			}
		}()
		conn, err := open(server, true, patience)
		check(t, errors.Join(err, client.Close()))
		if got := conn.RemoteAddr().String(); got != "192.0.2.7:4000" {
			t.Errorf("%q: the client is %s", header, got)
		}
	}
}

func TestRefusalsAreLoggedWithTheirCause(t *testing.T) {
	for _, test := range []struct {
		trusted, sent, cause string
		timeout              time.Duration
	}{
		{nobody, version1, "not among trusted_proxies", patience},
		{nobody, version2, "not among trusted_proxies", patience},
		{everyone, "PROXY TCP4 nonsense 192.0.2.1 1 2\r\n", "invalid address", patience},
		{everyone, "PROXY " + strings.Repeat("x", 200), "107 bytes or less", patience},
		{everyone, signature + "\x21\x11\xff\xff", "invalid length", patience},
		{everyone, version1[:20], "within 20ms", 20 * time.Millisecond},
		{everyone, version2[:20], "within 20ms", 20 * time.Millisecond},
		{everyone, "", "nothing came within 20ms", 20 * time.Millisecond},
	} {
		l, lines := listen(t, test.trusted, test.timeout)
		client := send(t, l, test.sent)
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("%q: the connection was not closed: %v", test.sent, err)
		}
		if line := <-lines; !strings.Contains(line, test.cause) || !strings.Contains(line, client.LocalAddr().String()) {
			t.Errorf("%q: the log has %q, want %q", test.sent, line, test.cause)
		}
	}
}

func TestSlowPeersHoldUpNeitherOthersNorClose(t *testing.T) {
	l, lines := listen(t, everyone, time.Hour)
	send(t, l, "")
	send(t, l, version1[:20])
	check(t, send(t, l, "").Close()) // a port check
	send(t, l, version2)
	if got := accept(t, l).RemoteAddr().String(); got != "192.0.2.7:4000" {
		t.Errorf("accepted %s", got)
	}
	check(t, l.Close())
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if len(lines) > 0 {
		t.Errorf("logged %q", <-lines)
	}
}

func TestWriterStillReachesTheSocket(t *testing.T) {
	l, _ := listen(t, everyone, patience)
	client := send(t, l, version1)
	c := accept(t, l).(*conn)
	if _, isTCP := c.Unwrap().(*net.TCPConn); !isTCP {
		t.Errorf("the connection unwraps to a %T", c.Unwrap())
	}
	check(t, c.CloseWrite())
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after CloseWrite the client reads %v", err)
	}
}
