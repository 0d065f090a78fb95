package remote

import (
	"encoding/json"
	"net"
	"testing"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/replication/internal/peertest"
	"github.com/siltmq/siltmq/replication/transport"
)

// wholeMessages counts the messages that a batch may add: none unless all of it is well formed.
func wholeMessages(m []byte) (n int64) {
	if len(m) == 0 || m[0] != kindBatch {
		return 0
	}
	r := varint.NewReader(m[1:])
	for range 6 { // the queue, the offer, the request's numbers and the mode
		r.Uint()
	}
	var sequence envelope.Sequence
	for _, _ = r.Bytes(), r.Bytes(); len(r.Rest()) > 0; n++ {
		readMessage(&r, &sequence, new(queue.Message))
	}
	if r.Failed() {
		return 0
	}
	return n
}

// FuzzQueueProtocol plays a peer to both ends. Neither may crash or hang, and no message may be invented.
func FuzzQueueProtocol(f *testing.F) {
	peertest.SkipMinimizing(f)
	asJSON := func(kind byte, v any) []byte {
		encoded, _ := json.Marshal(v)
		return append([]byte{kind}, encoded...)
	}
	content := queue.Content{RoutingKey: []byte("k"), Properties: []byte{0, 0}, Body: []byte("body")}
	batch := varint.AppendBytes(varint.AppendBytes([]byte{kindBatch, 1, 1, 1, 1, 1, 0}, appendSettlement(nil, queue.Requeue, []uint64{0, 1})), nil)
	batch = appendMessage(batch, new(envelope.Sequence), &queue.Message{Content: content, TTL: queue.Unlimited}, queue.Stamp{})
	for _, op := range []operation{opAttach, opConsume, opCancel, opPrefetch, opActive, opEvicted, opStatus, opGet, opSearch, opPurge, opSeal, opUnseal, opRearrange, opTurn} {
		c := call{ID: 1, Queue: 1, OfferID: 1, Op: op, Consumers: []subscription{{ID: 1, Prefetch: 5}}, Search: &queue.Search{}}
		f.Add(batch, asJSON(kindCall, c), []byte{kindCredit, 1, 1, 1, 9})
		f.Add(batch[:len(batch)-1], asJSON(kindCall, call{ID: 1, Queue: 1, OfferID: 1, Op: op}), []byte{})
	}
	announce := asJSON(kindUpdates, []update{{Queue: 1, OfferID: 7, Term: 1, Announced: true, Report: &report{}}})
	f.Add(announce, appendDelivery([]byte{kindDeliveries, 1, 7, 1}, &queue.Delivery{Content: content}), []byte{kindStored, 1, 7, 1, 0, 0})
	f.Add(announce, asJSON(kindAnswer, answer{ID: 1, Report: &report{}}), asJSON(kindUpdates, []update{{Queue: 1, OfferID: 7, Cancelled: 1}}))
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		d := start(t).(*distant)
		d.Start()
		if _, err := d.Open(meta.Queue{ID: 1}, queue.NoLimits(), idleHost{}); err != nil {
			t.Fatal(err)
		}
		peertest.Play(func(conn net.Conn) { d.server.serve(conn, 2) }, first, second, third)
		peertest.Play(func(conn net.Conn) { d.gateway.run(2, transport.NewPipe(conn)) }, first, second, third)
		if held, sent := d.server.offer(1).backend.Status().Ready, wholeMessages(first)+wholeMessages(second)+wholeMessages(third); held > sent {
			t.Fatalf("the queue holds %d messages, and %d were sent whole", held, sent)
		}
	})
}
