package transport_test

import (
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/replication/internal/fakenet"
	"github.com/siltmq/siltmq/replication/transport"
)

func TestOnlyAPipeThatHasLastedIsReplacedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := fakenet.New(1)
		start := func(name string, id uint64) *transport.Node {
			n := transport.NewNode(network.Host(name), slog.New(slog.DiscardHandler))
			t.Cleanup(n.Close)
			n.Identify(func() transport.Hello { return transport.Hello{Cluster: "c", Name: name, ID: id} })
			return n
		}
		server := start("server", 1)
		server.Handle("s", func(net.Conn, transport.Hello) {})
		if _, err := server.Listen("server:1"); err != nil {
			t.Fatal(err)
		}

		began := time.Now()
		var dialled []time.Duration
		d := transport.Dialer{Node: start("client", 2), Service: "s", Run: func(uint64, *transport.Pipe) {
			dialled = append(dialled, time.Since(began))
			if len(dialled) == 1 {
				time.Sleep(time.Second)
			}
		}}
		d.SetPeers(map[uint64]string{1: "server:1"})
		time.Sleep(1150 * time.Millisecond)
		d.Close()
		if want := []time.Duration{0, time.Second, 1100 * time.Millisecond}; !slices.Equal(dialled, want) {
			t.Errorf("dialled after %v, want %v", dialled, want)
		}
	})
}
