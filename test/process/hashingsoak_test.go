//go:build soak && linux && !race

package process_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// The direct exchange has one key for each queue, which is its best case. They
// come in the order in which the ring picks the queues, so that only routing differs.
func TestSoakHashExchangeAgainstDirect(t *testing.T) {
	const turns, rounds = 10, 20
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	declareHashed(t, c, "x-consistent-hash", hashedQueues...)
	check(t, c.ExchangeDeclare("direct", "direct", true, false, false, false, nil))
	for _, q := range hashedQueues {
		check(t, c.QueueBind(q, "order-"+q, "direct", false, nil))
	}
	batches := map[string][]byte{}
	for k, q := range placeKeys(t, b, hashedQueues...) {
		batches["hash"] = append(batches["hash"], harness.Message("hash", fmt.Sprint("order-", k), make([]byte, 16))...)
		batches["direct"] = append(batches["direct"], harness.Message("direct", "order-"+q, make([]byte, 16))...)
	}

	// Turns alternate, so that other work on the machine hits both alike.
	r := harness.OpenRaw(t, b.URL)
	took := map[string]time.Duration{}
	for range turns {
		for exchange, batch := range batches {
			began := time.Now()
			for range rounds {
				r.Put(batch)
			}
			roundTrip(r)
			took[exchange] += time.Since(began)
			routed := 0
			for _, q := range hashedQueues {
				r.Send(1, &wire.QueuePurge{Queue: q})
				routed += int(harness.Expect[*wire.QueuePurgeOk](r).MessageCount)
			}
			if routed != rounds*hashedKeys {
				t.Fatalf("%s routed %d messages of %d", exchange, routed, rounds*hashedKeys)
			}
		}
	}
	rate := func(exchange string) float64 { return turns * rounds * hashedKeys / took[exchange].Seconds() }
	t.Logf("%.0f messages a second through a direct exchange, %.0f through a hash exchange: %.2f", rate("direct"), rate("hash"), rate("hash")/rate("direct"))
}
