//go:build linux

package process_test

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// idleOn opens more sockets than the broker can, and sends nothing.
func idleOn(t *testing.T, address string) (hangUp func()) {
	var sockets []net.Conn
	hangUp = func() {
		for _, socket := range sockets {
			_ = socket.Close()
		}
	}
	t.Cleanup(hangUp)
	for range 300 {
		socket, err := net.Dial("tcp", address)
		check(t, err)
		sockets = append(sockets, socket)
	}
	return hangUp
}

func httpAddress(t *testing.T, b *harness.Broker) string {
	u, err := url.Parse(b.HTTPURL)
	check(t, err)
	return u.Host
}

func TestIdleSocketsLeaveDescriptorsForTheStoreAndOtherPorts(t *testing.T) {
	t.Parallel()
	for _, port := range []string{"amqp", "http"} {
		b := harness.New(t, "--segment-size", "1MiB", "--handshake-timeout", "5m")
		b.Wrapper = harness.DescriptorCap(256)
		b.Start()
		c := harness.Connect(t, b.URL)
		c.DurableQueue("q")
		hangUp := idleOn(t, map[string]string{"amqp": b.Address, "http": httpAddress(t, b)}[port])
		awaitLog(t, b, "out of file descriptors.*use="+port+"|too many open files")

		for n := range uint64(8) { // each needs a new segment
			c.Send("", "q", harness.Persistent(harness.Body(n, 1<<20)))
		}
		code, output := harness.Run(t, "ctl", "--data-dir", b.DataDir, "list_queues")
		if code != 0 || !strings.Contains(output, "q\t8") {
			t.Fatalf("ctl exited with %d:\n%s", code, output)
		}
		if port == "http" {
			harness.Connect(t, b.URL).AwaitCounts("q", 8, 0)
		} else if scrape := httpGet(t, nil, b.HTTPURL+"/metrics", 200); !strings.Contains(scrape, "\nrabbitmq_process_max_tcp_sockets 176\n") {
			t.Errorf("the limit is not in:\n%s", scrape)
		}

		hangUp()
		harness.Connect(t, b.URL).AwaitCounts("q", 8, 0)
		httpGet(t, nil, b.HTTPURL+"/api/overview", 200)
		if n := strings.Count(b.Log(), "out of file descriptors"); n != 1 {
			t.Errorf("the shortage was logged %d times", n)
		}
		b.Stop()
	}
}

func TestIdleSocketsDoNotKeepAPeerFromRejoining(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t, 2, "--handshake-timeout", "5m")
	crowded, peer := cluster.Node("n1"), cluster.Node("n2")
	crowded.Wrapper = harness.DescriptorCap(256)
	cluster.Start()
	c := harness.Connect(t, crowded.URL)
	c.DurableQueue("q")
	c.SendText("", "q", "kept")
	peer.Stop()
	idleOn(t, crowded.Address)
	awaitLog(t, crowded, "out of file descriptors|too many open files")
	peer.Start()
	harness.Eventually(t, func() error {
		d, found, err := harness.Connect(t, peer.URL).Get("q", true)
		if !found || string(d.Body) != "kept" {
			return fmt.Errorf("got %q: %w", d.Body, err)
		}
		return nil
	})
}
