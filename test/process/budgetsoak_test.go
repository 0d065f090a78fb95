//go:build soak && linux && !race

package process_test

import (
	"bytes"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// inSmallCgroup starts a broker that the kernel kills if it takes more than 256 MiB.
func inSmallCgroup(t *testing.T) *harness.Broker {
	wrapper, err := harness.MemoryCap(t, 256<<20)
	check(t, err)
	b := harness.New(t, "--total-memory", "256MiB", "--sync", "never")
	b.Wrapper = wrapper
	b.Start()
	return b
}

func TestSoakFourLargeTransactionsCommitInASmallCgroup(t *testing.T) {
	commitFourTogether(t, inSmallCgroup(t), 62<<4, 64<<10)
}

func TestSoakWideWritesFitASmallCgroup(t *testing.T) {
	b := inSmallCgroup(t)
	wideFanout(t, b, 5000, 1)
	bystander := harness.StartBystander(t, b.URL)
	publishWithAlternatingKeys(t, b, 4000)
	t.Logf("the bystander waited at most %v", bystander.Stop())
	wantPeakUnder(t, b, 160)

	// Each is just under the limit.
	var publishers []*harness.Raw
	for range 4 {
		r := openTransaction(t, b)
		r.Put(bytes.Repeat(harness.Message("wide", "", []byte("tiny")), 80), wire.AppendMethod(nil, 1, &wire.TxCommit{}))
		publishers = append(publishers, r)
	}
	for _, r := range publishers {
		harness.Expect[*wire.TxCommitOk](r)
	}
	wantPeakUnder(t, b, 192)
}

func TestSoakThousandsOfConnectionsFitASmallCgroup(t *testing.T) {
	const count, size = 2000, 100 << 10
	b := inSmallCgroup(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	before := b.Memory("RssAnon")
	var clients []*harness.Raw
	for range count {
		r := harness.OpenRaw(t, b.URL)
		r.Send(1, &wire.ConfirmSelect{})
		harness.Expect[*wire.ConfirmSelectOk](r)
		clients = append(clients, r)
	}
	connected := b.Memory("RssAnon")
	for _, r := range clients[:20] {
		for number := range uint16(2000) {
			r.Send(number+2, &wire.ChannelOpen{})
		}
		for range 2000 {
			harness.Expect[*wire.ChannelOpenOk](r)
		}
	}
	t.Logf("a connection takes %d bytes, and a channel %d", (connected-before)/count, (b.Memory("RssAnon")-connected)/40_000)

	// All are in the middle of a frame at once. The kernel's buffers take what the broker does not.
	message := harness.Message("", "q", harness.Body(1, size))
	for _, part := range [][]byte{message[:size/8], message[size/8:]} {
		for _, r := range clients {
			r.Put(part)
		}
	}
	for _, r := range clients {
		harness.Expect[*wire.BasicAck](r)
	}
	wantMemoryUnder(t, b, 160)
}

func TestSoakClientsThatDoNotReadFitASmallCgroup(t *testing.T) {
	b := inSmallCgroup(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	deaf := func() *harness.Raw {
		r := harness.OpenRaw(t, b.URL)
		check(t, r.Conn.(*net.TCPConn).SetReadBuffer(4096))
		return r
	}
	for range 300 {
		r := deaf()
		r.Send(1, &wire.BasicQos{PrefetchCount: 1}, &wire.BasicConsume{Queue: "q"})
	}
	for n := range uint64(300) {
		c.Send("", "q", harness.Persistent(harness.Body(n, 4<<20)))
	}
	unroutable := wire.AppendPublish(nil, 1, nil, []byte("nowhere"), true)
	unroutable = wire.AppendBody(wire.AppendContentHeader(unroutable, 1, largeMessage, nil), 1, make([]byte, largeMessage), harness.FrameMax)
	var last *harness.Raw
	for range 16 {
		last = deaf()
		last.Put(unroutable)
	}
	wantLimit(t, last, "connection 506 RESOURCE_ERROR 60/40", "an eighth of the memory watermark")
	c.DurableQueue("other")
	c.Send("", "other", harness.Persistent(make([]byte, largeMessage)))
	wantMemoryUnder(t, b, 128)
}

func TestSoakLargestMessagesOverHTTPFitASmallCgroup(t *testing.T) {
	b := inSmallCgroup(t)
	c, admin := harness.Connect(t, b.URL), harness.NewAdmin(t, b.HTTPURL)
	c.DurableQueue("q")
	message := harness.Object{"routing_key": "q", "payload": strings.Repeat("AAAA", largeMessage/3), "payload_encoding": "base64"}
	var asking sync.WaitGroup
	for range 8 {
		asking.Go(func() {
			for _, request := range []struct {
				method string
				body   harness.Object
				path   []string
			}{
				{http.MethodPost, message, []string{"exchanges", "/", "amq.default", "publish"}},
				{http.MethodGet, nil, []string{"queues", "/", "q", "messages"}},
				{http.MethodPost, harness.Object{"count": 4, "ackmode": "ack_requeue_true"}, []string{"queues", "/", "q", "get"}},
			} {
				status, answer := http.StatusServiceUnavailable, ""
				for tries := 0; status == http.StatusServiceUnavailable && tries < 10; tries++ {
					status, answer = admin.Do(request.method, request.body, request.path...)
				}
				if status != http.StatusOK {
					t.Errorf("%q: %d %.200s", request.path, status, answer)
				}
			}
		})
	}
	asking.Wait()
	c.AwaitCounts("q", 8, 0)
	wantMemoryUnder(t, b, 160)
}
