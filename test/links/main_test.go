// Package links_test runs shovels and federation between real brokers. With the
// tag "rabbitmq", one side is the RabbitMQ at SILTMQ_TEST_URL and SILTMQ_TEST_HTTP_URL.
package links_test

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var check = harness.Check

// proxy is a loopback port in front of a broker, with a network's faults. Its
// address outlives the broker's restarts.
type proxy struct {
	// Address is the port, and URL is guest's URI for the vhost "/" there.
	Address, URL string

	mu      sync.Mutex
	changed sync.Cond
	target  string
	stalled bool
	delay   time.Duration
	sockets map[net.Conn]bool
	hidden  string
}

// newProxy forwards to target until the test ends. With an empty target it
// hangs up on every client.
func newProxy(t *testing.T, target string) *proxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{Address: l.Addr().String(), target: target, sockets: map[net.Conn]bool{}}
	p.URL, p.changed.L = "amqp://guest:guest@"+p.Address+"/%2F", &p.mu
	var accepting, relaying sync.WaitGroup
	accepting.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			if server := p.connect(client); server != nil {
				relaying.Go(func() { p.relay(client, server) })
				relaying.Go(func() { p.relay(server, client) })
			}
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		accepting.Wait()
		p.Cut()
		relaying.Wait()
	})
	return p
}

func (p *proxy) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// Point sends later connections to target, or refuses them if that is empty.
func (p *proxy) Point(target string) { p.change(func() { p.target = target }) }

// Stall holds back all bytes and hang-ups, of later connections too, until Resume.
func (p *proxy) Stall() { p.change(func() { p.stalled = true }) }

// Resume ends a Stall.
func (p *proxy) Resume() { p.change(func() { p.stalled = false }) }

// Delay holds each read back for d.
func (p *proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }) }

// Hide spoils a word wherever one read holds it whole, as that of a greeting does.
func (p *proxy) Hide(word string) { p.change(func() { p.hidden = word }) }

// Cut drops the present connections, with the bytes that were held back.
func (p *proxy) Cut() {
	p.change(func() {
		for socket := range p.sockets {
			_ = socket.Close()
		}
		clear(p.sockets)
	})
}

// StallAndCut is a Cut that loses what both sides send for a moment before it.
func (p *proxy) StallAndCut() {
	p.Stall()
	time.Sleep(50 * time.Millisecond)
	p.Cut()
	p.Resume()
}

func (p *proxy) connect(client net.Conn) (server net.Conn) {
	p.change(func() {
		if p.target != "" {
			server, _ = net.Dial("tcp", p.target) // the broker may be down
		}
		if server == nil {
			_ = client.Close()
		} else {
			p.sockets[client], p.sockets[server] = true, true
		}
	})
	return server
}

func (p *proxy) relay(from, to net.Conn) {
	defer p.change(func() {
		_, _ = from.Close(), to.Close()
		delete(p.sockets, from)
		delete(p.sockets, to)
	})
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		p.mu.Lock()
		for p.stalled && p.sockets[from] {
			p.changed.Wait()
		}
		delay, hidden := p.delay, p.hidden
		p.mu.Unlock()
		if at := bytes.Index(buf[:n], []byte(hidden)); hidden != "" && at >= 0 {
			buf[at] = '_'
		}
		time.Sleep(delay)
		if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
			return
		}
	}
}
