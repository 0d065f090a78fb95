package process_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const hashedKeys = 20_000

var hashedQueues = []string{"q.0", "q.1", "q.2", "q.3", "q.4"}

// declareHashed makes the exchange "hash", with equal queues bound to it.
func declareHashed(t *testing.T, c *harness.Client, kind string, queues ...string) {
	t.Helper()
	check(t, c.ExchangeDeclare("hash", kind, true, false, false, false, nil))
	for _, q := range queues {
		c.DurableQueue(q)
		check(t, c.QueueBind(q, "1", "hash", false, nil))
	}
}

// placeKeys publishes each key once, and returns the queue that each reached.
func placeKeys(t *testing.T, b *harness.Broker, queues ...string) []string {
	t.Helper()
	var batch []byte
	for k := range hashedKeys {
		batch = append(batch, harness.Message("hash", fmt.Sprint("order-", k), harness.Body(uint64(k), 16))...)
	}
	r := harness.OpenRaw(t, b.URL)
	r.Put(batch)
	owners := make([]string, hashedKeys)
	for _, q := range queues {
		r.Send(1, &wire.QueueDeclare{Queue: q, Passive: true})
		count := harness.Expect[*wire.QueueDeclareOk](r).MessageCount
		r.Send(1, &wire.BasicConsume{Queue: q, ConsumerTag: q, NoAck: true, NoWait: true})
		for range count {
			harness.Expect[*wire.BasicDeliver](r)
			_, body, _ := r.Content()
			k, intact := harness.Number(body)
			if !intact || owners[k] != "" {
				t.Fatalf("key %d reached %s damaged, or another queue too", k, q)
			}
			owners[k] = q
		}
		r.Send(1, &wire.BasicCancel{ConsumerTag: q})
		harness.Expect[*wire.BasicCancelOk](r)
	}
	if k := slices.Index(owners, ""); k >= 0 {
		t.Fatalf("key %d reached none of %v", k, queues)
	}
	return owners
}

func TestHashRingMovesOnlyOneShardsKeys(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	declareHashed(t, c, "x-consistent-hash", hashedQueues...)
	five := placeKeys(t, b, hashedQueues...)
	wantOnly := func(shard string, with, without []string) (held int) {
		t.Helper()
		for k := range with {
			if (with[k] != without[k]) != (with[k] == shard) {
				t.Fatalf("key %d is in %s with %s, and in %s without", k, with[k], shard, without[k])
			} else if with[k] == shard {
				held++
			}
		}
		return held
	}
	for _, q := range hashedQueues {
		check(t, c.QueueUnbind(q, "1", "hash", nil))
		if held := wantOnly(q, five, placeKeys(t, b, hashedQueues...)); held < hashedKeys*18/100 || held > hashedKeys*22/100 {
			t.Errorf("%s held %d of %d keys, want 18 to 22%%", q, held, hashedKeys)
		}
		check(t, c.QueueBind(q, "1", "hash", false, nil))
	}
	six := append(slices.Clone(hashedQueues), "q.5")
	declareHashed(t, c, "x-consistent-hash", six...)
	if held := wantOnly("q.5", placeKeys(t, b, six...), five); held < hashedKeys*15/100 || held > hashedKeys*19/100 {
		t.Errorf("a sixth shard took %d of %d keys, want 15 to 19%%", held, hashedKeys)
	}
}

func TestHashPlacementSurvivesRestartAndImport(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"x-consistent-hash", "x-modulus-hash"} {
		t.Run(kind, func(t *testing.T) {
			s := startCtl(t)
			b := s.broker
			// Not in the order in which a restart or an import binds them.
			declareHashed(t, harness.Connect(t, b.URL), kind, "q.3", "q.0", "q.4", "q.2", "q.1")
			before, exported := placeKeys(t, b, hashedQueues...), s.ok("export_definitions -")
			b.Stop()
			b.Start()
			if !slices.Equal(before, placeKeys(t, b, hashedQueues...)) {
				t.Error("a restart moved keys")
			}
			fresh := harness.Start(t)
			s.with("SILTMQ_DATA_DIR=" + fresh.DataDir).fed(exported).prints("import_definitions -q")
			if !slices.Equal(before, placeKeys(t, fresh, hashedQueues...)) {
				t.Error("an export and import moved keys")
			}
		})
	}
}
