package front_test

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/front"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// node is a broker behind the front end of example_test.go. Its queue "q" has no
// limit, and "tight" refuses a second message.
type node struct {
	*testing.T
	broker  *broker.Broker
	server  *front.Server
	address string
}

func (n *node) ok(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func startNode(t *testing.T) *node {
	n := &node{T: t}
	log := slog.New(slog.DiscardHandler)
	definitions := meta.NewMemory()
	_, err := definitions.Submit(
		meta.Put(meta.VHost{Name: "/"}),
		meta.Put(meta.User{Name: "ada", PasswordHash: password.Hash("secret"), Algorithm: password.SHA256}),
		meta.Put(meta.Permission{User: "ada", VHost: "/", Configure: ".*", Write: ".*", Read: ".*"}),
	)
	n.ok(err)
	store, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	n.ok(err)
	classics := classic.New(store, log)
	memory := budget.NewMemory(1 << 30)
	n.broker, err = broker.New(broker.Config{Memory: memory, Definitions: definitions, Types: map[string]queue.Type{broker.ClassicType: classics}})
	n.ok(err)
	admin, err := n.broker.ConnectTrusted("/", nil)
	n.ok(err)
	for name, arguments := range map[string]wire.Table{"q": nil, "tight": {"x-max-length": 1, "x-overflow": "reject-publish"}} {
		_, err := admin.DeclareQueue(meta.Queue{Name: name, Durable: true, Arguments: arguments}, false)
		n.ok(err)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	n.ok(err)
	n.address = listener.Addr().String()
	n.server = serveLines(n.broker, front.Config{Memory: memory, Spill: &budget.Spill{FS: fakedisk.New(2), Dir: "/"}, Log: log}, listener)
	t.Cleanup(func() {
		n.server.Close("shutdown")
		if left := len(n.broker.Sessions()); left != 0 {
			t.Errorf("%d sessions are left", left)
		}
		n.broker.Close()
		classics.Close()
		n.ok(store.Close())
		for _, part := range memory.Usage() {
			if part.Used != 0 {
				t.Errorf("%d bytes are still charged for %s", part.Used, part.Name)
			}
		}
	})
	return n
}

type lineClient struct {
	*node
	socket net.Conn
	lines  *bufio.Reader
}

func (n *node) client(socket net.Conn) *lineClient {
	n.Cleanup(func() { _ = socket.Close() })
	n.ok(socket.SetDeadline(time.Now().Add(15 * time.Second)))
	return &lineClient{node: n, socket: socket, lines: bufio.NewReader(socket)}
}

func (n *node) dial() *lineClient {
	socket, err := net.Dial("tcp", n.address)
	n.ok(err)
	return n.client(socket)
}

// dialPumped connects over a transport that has no deadlines.
func (n *node) dialPumped() *lineClient {
	near, far := net.Pipe()
	socket := front.WithDeadlines(struct{ io.ReadWriteCloser }{far}, far.LocalAddr(), far.RemoteAddr())
	n.server.Start(socket, func(c *front.Conn) front.Protocol { return &lineConn{Conn: c, broker: n.broker} })
	return n.client(near)
}

func (c *lineClient) login() *lineClient {
	c.send("LOGIN ada secret")
	c.expect("OK")
	return c
}

func (c *lineClient) send(lines ...string) {
	c.Helper()
	_, err := io.WriteString(c.socket, strings.Join(lines, "\n")+"\n")
	c.ok(err)
}

func (c *lineClient) expect(lines ...string) {
	c.Helper()
	for _, want := range lines {
		got, err := c.lines.ReadString('\n')
		if got != want+"\n" {
			c.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
}

// onEachTransport runs a test with a way to make a client that has logged in.
func onEachTransport(t *testing.T, test func(n *node, connect func() *lineClient)) {
	for name, dial := range map[string]func(*node) *lineClient{"tcp": (*node).dial, "without deadlines": (*node).dialPumped} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t)
			test(n, func() *lineClient { return dial(n).login() })
		})
	}
}

func TestLinesAreConfirmedInOrder(t *testing.T) {
	onEachTransport(t, func(_ *node, connect func() *lineClient) {
		c := connect()
		c.send("PUB q a", "PUB tight b", "PUB tight c")
		c.send("PUB nowhere d", "PUB q e")
		c.expect("STORED 1", "STORED 2", "REFUSED 3", "STORED 4", "STORED 5")
	})
}

func TestUnacknowledgedLinesGoToTheNextSubscriber(t *testing.T) {
	onEachTransport(t, func(_ *node, connect func() *lineClient) {
		first := connect()
		first.send("PUB q a", "PUB q b", "PUB q c")
		first.expect("STORED 1", "STORED 2", "STORED 3")
		first.send("SUB q")
		first.expect("OK", "MSG 1 a", "MSG 2 b", "MSG 3 c")
		second := connect()
		second.send("SUB q")
		second.expect("OK")
		first.send("ACK 2")
		_ = first.socket.Close()
		second.expect("MSG 1 a", "MSG 2 c")
	})
}

func TestAnAlarmBlocksLinesUntilItEnds(t *testing.T) {
	onEachTransport(t, func(n *node, connect func() *lineClient) {
		c := connect()
		n.broker.SetAlarm(broker.Memory, true)
		c.send("PUB q a")
		c.expect("BLOCKED low on memory")
		n.broker.SetAlarm(broker.Memory, false)
		c.expect("UNBLOCKED", "STORED 1")
	})
}

func TestAnIdleLineClientIsToldOfItsEviction(t *testing.T) {
	onEachTransport(t, func(n *node, connect func() *lineClient) {
		c := connect()
		n.broker.Sessions()[0].Client().Evict("go away")
		c.expect("BYE go away")
	})
}

func TestBadLinesEndTheConnection(t *testing.T) {
	n := startNode(t)
	for lines, want := range map[string][]string{
		"PUB q a":                         {"BYE log in first"},
		"LOGIN ada wrong":                 {"BYE login refused"},
		strings.Repeat("x", maxLine):      {"BYE the line is too long"},
		"LOGIN ada secret\nACK 7":         {"OK", "BYE unknown tag 7"},
		"LOGIN ada secret\nPUB q a\nOOPS": {"OK", "STORED 1", `BYE unexpected "OOPS"`},
	} {
		c := n.dial()
		c.send(lines)
		c.expect(want...)
	}
}
