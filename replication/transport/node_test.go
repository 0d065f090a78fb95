package transport

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
)

const secret = "sixteen bytes ok"

func startNode(t testing.TB, secret string, id uint64, log io.Writer) (*Node, string) {
	network, err := TLS([]byte(secret))
	is(t, err, nil)
	n := NewNode(network, slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(n.Close)
	n.Identify(func() Hello { return Hello{Cluster: "c", Name: "n", ID: id} })
	address, err := n.Listen("127.0.0.1:0")
	is(t, err, nil)
	return n, address.String()
}

// connected returns the two ends of a connection between nodes.
func connected(t testing.TB) (near, far net.Conn) {
	server, address := startNode(t, secret, 1, io.Discard)
	client, _ := startNode(t, " "+secret+"\n", 2, io.Discard)
	accepted := make(chan net.Conn)
	server.Handle("s", func(conn net.Conn, peer Hello) {
		if peer != (Hello{Service: "s", Cluster: "c", Name: "n", ID: 2, To: 1}) {
			t.Errorf("the server met %+v", peer)
		}
		accepted <- conn
		<-server.closing
	})
	near, peer, err := client.Dial(t.Context(), address, "s", 1)
	is(t, err, nil)
	if peer != (Hello{Service: "s", Cluster: "c", Name: "n", ID: 1, To: 2}) {
		t.Errorf("the client met %+v", peer)
	}
	return near, <-accepted
}

func TestShortAndWrongSecrets(t *testing.T) {
	if _, err := TLS([]byte(secret[1:] + "\n")); err == nil {
		t.Error("15 bytes were accepted")
	}
	ours, _ := TLS([]byte(secret))
	theirs, _ := TLS([]byte(secret + "!"))
	l, err := ours.Listen("127.0.0.1:0")
	is(t, err, nil)
	defer l.Close()
	dialled := make(chan error)
	go func() {
		_, err := theirs.Dial(t.Context(), l.Addr().String())
		dialled <- err
	}()
	conn, err := l.Accept()
	is(t, err, nil)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	is(t, <-dialled, ErrSecret)
	is(t, err, ErrSecret)
}

// A dialler that accepts any key must still prove its own.
func TestListenerChecksTheDiallersKey(t *testing.T) {
	var log bytes.Buffer
	server, address := startNode(t, secret, 1, &log)
	server.Handle("s", func(net.Conn, Hello) { t.Error("served") })
	client, _ := startNode(t, secret+"!", 2, io.Discard)
	client.network.(tlsNetwork).config.VerifyConnection = nil
	if _, _, err := client.Dial(t.Context(), address, "s", 1); err == nil {
		t.Error("connected")
	}
	server.Close()
	if !strings.Contains(log.String(), ErrSecret.Error()) {
		t.Errorf("log: %s", &log)
	}
}

func TestRefusalsAreExplainedAndLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	server, address := startNode(t, secret, 1, &log)
	server.Admit(func(peer Hello) error {
		if peer.To != 1 {
			return errors.New("wrong node")
		}
		return nil
	})
	client, _ := startNode(t, secret, 2, io.Discard)
	refused := func(err error, cause string) {
		t.Helper()
		if r, ok := errors.AsType[*RefusedError](err); !ok || !strings.Contains(r.Reason, cause) {
			t.Errorf("got %v, want a refusal with %q", err, cause)
		}
	}
	for range 3 {
		_, _, err := client.Dial(t.Context(), address, "s", 5)
		refused(err, "wrong node")
		_, _, err = client.Dial(t.Context(), address, "s", 1)
		refused(err, "no service")
		conn, err := client.network.Dial(t.Context(), address)
		is(t, err, nil)
		_, err = greet(conn, greeting{Version: protocolVersion + 1})
		refused(err, "speaks version")
		conn.Close()
	}
	server.Close()
	for _, cause := range []string{"wrong node", "no service", "speaks version"} {
		if strings.Count(log.String(), cause) != 1 {
			t.Errorf("want %q once in %s", cause, &log)
		}
	}
}

func TestDialerDropsAPeerWithNoAddress(t *testing.T) {
	n, _ := startNode(t, secret, 1, io.Discard)
	d := Dialer{Node: n}
	d.SetPeers(map[uint64]string{2: ""})
	d.Close() // it would wait for ever
}
