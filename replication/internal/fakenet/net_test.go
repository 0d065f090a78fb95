package fakenet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// echo starts a node on host b that returns each message.
func echo(t *testing.T, n *Net) {
	server := transport.NewNode(n.Host("b"), slog.New(slog.DiscardHandler))
	t.Cleanup(server.Close)
	server.Handle("echo", func(conn net.Conn, _ transport.Hello) {
		p := transport.NewPipe(conn)
		defer p.Close()
		for kind, payload, err := p.Receive(); err == nil; kind, payload, err = p.Receive() {
			p.Send(kind, payload)
		}
	})
	_, err := server.Listen("b:1")
	is(t, err, nil)
}

func TestFaultsUnderNodesAndPipes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(1)
		n.SetDelay(20 * time.Millisecond)
		echo(t, n)
		client := transport.NewNode(n.Host("a"), slog.New(slog.DiscardHandler))
		dial := func() *transport.Pipe {
			conn, _, err := client.Dial(t.Context(), "b:1", "echo", 0)
			is(t, err, nil)
			p := transport.NewPipe(conn)
			t.Cleanup(p.Close)
			return p
		}
		ping := func(p *transport.Pipe) error {
			p.Send(1, make([]byte, 3*window))
			_, _, err := p.Receive()
			return err
		}
		p := dial()
		n.Partition("b", "a")
		time.AfterFunc(time.Second, n.Heal)
		is(t, ping(p), nil)

		n.Partition("a", "b")
		if ping(p) == nil {
			t.Error("a message crossed a partition")
		}
		_, _, err := client.Dial(t.Context(), "b:1", "echo", 0)
		is(t, err, context.DeadlineExceeded)
		n.Heal()

		p = dial()
		n.Cut("a", "b")
		is(t, ping(p), syscall.ECONNRESET)

		p, old := dial(), n.Host("b")
		n.Crash("b")
		is(t, ping(p), syscall.ECONNRESET)
		_, _, err = client.Dial(t.Context(), "b:1", "echo", 0)
		is(t, err, syscall.ECONNREFUSED)
		echo(t, n)
		_, err = old.Listen("b:2")
		is(t, err, syscall.ENETDOWN)
		is(t, ping(dial()), nil)
	})
}

func ends(t *testing.T, n *Net) (near, far net.Conn) {
	l, err := n.Host("b").Listen("b:1")
	is(t, err, nil)
	near, err = n.Host("a").Dial(t.Context(), "b:1")
	is(t, err, nil)
	far, err = l.Accept()
	is(t, err, nil)
	return near, far
}

func TestBuffersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := ends(t, New(1))
		is(t, near.SetDeadline(time.Now().Add(time.Second)), nil)
		_, err := near.Write(make([]byte, window+1))
		is(t, err, os.ErrDeadlineExceeded)
		near.Close()
		if got, err := io.ReadAll(far); len(got) != window || err != nil {
			t.Errorf("read %d bytes, %v", len(got), err)
		}
	})
}

func TestDelaysFollowTheSeedAndKeepOrder(t *testing.T) {
	arrivals := func(seed uint64) (times []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			n, start := New(seed), time.Now()
			n.SetDelay(time.Second)
			near, far := ends(t, n)
			for i := range byte(50) {
				_, err := near.Write([]byte{i})
				is(t, err, nil)
			}
			for i := range byte(50) {
				var b [1]byte
				if _, err := far.Read(b[:]); err != nil || b[0] != i {
					t.Fatalf("byte %d is %d, %v", i, b[0], err)
				}
				times = append(times, time.Since(start))
			}
		})
		return times
	}
	if first := arrivals(1); !slices.Equal(first, arrivals(1)) || slices.Equal(first, arrivals(2)) {
		t.Error("the seed does not decide the delays")
	}
}

func TestBlockStopsOneDirectionAndHidesACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(1)
		near, far := ends(t, n)
		pass := func(from, to net.Conn) error {
			_, _ = from.Write([]byte{1}) // the reader tells
			is(t, to.SetReadDeadline(time.Now().Add(time.Second)), nil)
			_, err := to.Read(make([]byte, 1))
			return err
		}
		n.Block("a", "b")
		is(t, pass(far, near), nil)
		is(t, pass(near, far), os.ErrDeadlineExceeded)
		n.Crash("a")
		is(t, pass(near, far), os.ErrDeadlineExceeded)
		n.Heal()
		is(t, pass(near, far), syscall.ECONNRESET)
	})
}

func TestThrottlePacesBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, start := New(1), time.Now()
		near, far := ends(t, n)
		n.Throttle("a", "b", window/4)
		_, err := near.Write(make([]byte, window))
		is(t, err, nil)
		_, err = io.ReadFull(far, make([]byte, window/2))
		is(t, err, nil)
		n.Heal()
		_, err = io.ReadFull(far, make([]byte, window/2))
		is(t, err, nil)
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("the throttled half took %v", took)
		}
	})
}
