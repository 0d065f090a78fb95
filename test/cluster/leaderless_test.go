package cluster_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// queueWithoutALeader returns a node of a healthy majority, and a quorum queue
// "q" whose only replica is down.
func queueWithoutALeader(t *testing.T) *harness.Broker {
	t.Helper()
	c := harness.StartCluster(t, 3)
	_, err := connect(t, c.Nodes[2]).QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	check(t, err)
	connect(t, c.Nodes[0]).SendText("", "q", "stored")
	c.Nodes[2].Kill()
	return c.Nodes[0]
}

func TestAbandonedHTTPPublishFreesItsSocket(t *testing.T) {
	t.Parallel()
	node := queueWithoutALeader(t)
	api, err := url.Parse(node.HTTPURL)
	check(t, err)
	socket, err := net.Dial("tcp", api.Host)
	check(t, err)
	defer socket.Close()
	const body, guest = `{"routing_key":"q","payload":"x"}`, "Z3Vlc3Q6Z3Vlc3Q="
	_, err = fmt.Fprintf(socket, "POST /api/exchanges/%%2F/amq.default/publish HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", guest, len(body), body)
	check(t, err)
	check(t, socket.(*net.TCPConn).CloseWrite())
	check(t, socket.SetReadDeadline(time.Now().Add(harness.Patience)))
	answer, err := io.ReadAll(socket)
	if err != nil || !strings.Contains(string(answer), "ended before its message was confirmed") {
		t.Fatalf("the node did not hang up too: %v, after %q", err, answer)
	}
}
