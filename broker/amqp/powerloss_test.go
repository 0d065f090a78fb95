package amqp

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/wire"
)

func numbered(n int64) amqp091.Publishing {
	return amqp091.Publishing{DeliveryMode: amqp091.Persistent, Body: fmt.Appendf(nil, "%0300d", n)}
}

func (r *rig) drainNumbers(name string) (numbers []int64) {
	for _, body := range r.drain(name) {
		n, err := strconv.ParseInt(body, 10, 64)
		r.ok(err)
		numbers = append(numbers, n)
	}
	return numbers
}

// countsUp checks that numbers run from zero without gap or repeat, to at least promised.
func (r *rig) countsUp(what string, numbers []int64, promised int64) {
	r.Helper()
	for i, n := range numbers {
		if n != int64(i) {
			r.Fatalf("%s: message %d is in place %d", what, n, i)
		}
	}
	if int64(len(numbers)) < promised {
		r.Fatalf("%s: %d messages were promised, and %d are left", what, promised, len(numbers))
	}
}

// publishConfirmed sends total numbers in bursts, and counts those that are confirmed.
func publishConfirmed(ch *amqp091.Channel, name string, total int64, confirmed *atomic.Int64) (err error) {
	const burst = 10
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for n := int64(0); n < total; {
		var confirms [burst]*amqp091.DeferredConfirmation
		for i := range confirms {
			if confirms[i], err = ch.PublishWithDeferredConfirm("", name, false, false, numbered(n)); err != nil {
				return err
			}
			n++
		}
		for _, c := range confirms {
			if !c.Wait() {
				return fmt.Errorf("message %d was refused", c.DeliveryTag)
			}
			confirmed.Add(1)
		}
	}
	return nil
}

// commitPairs puts three numbers in both of two queues with each transaction.
func commitPairs(ch *amqp091.Channel, total int64, committed *atomic.Int64) error {
	err := ch.Tx()
	for n := int64(0); n < total && err == nil; n++ {
		for _, name := range []string{"left", "right"} {
			if err := ch.Publish("", name, false, false, numbered(n)); err != nil {
				return err
			}
		}
		if n%3 == 2 {
			if err = ch.TxCommit(); err == nil {
				committed.Store(n + 1)
			}
		}
	}
	return err
}

func TestPowerLossUnderLoadKeepsEveryPromise(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { losePower(t, seed) })
	}
}

func losePower(t *testing.T, seed uint64) {
	r := startOnFake(t, fakedisk.New(seed), nil)
	for _, name := range []string{"plain", "left", "right", "letters"} {
		r.declare(name, nil)
	}
	r.declare("source", wire.Table{"x-max-length": 7, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "letters"})

	type outage struct {
		image                   *fakedisk.Disk
		plain, pairs, forwarded int64
	}
	var plain, pairs, forwarded atomic.Int64
	var mu sync.Mutex
	outages := map[int]outage{}
	operations := 0
	r.disk.SetHook(func(fakedisk.Op) error {
		mu.Lock()
		defer mu.Unlock()
		operations++
		if operations%13 == 0 && len(outages) < 30 {
			o := outage{plain: plain.Load(), pairs: pairs.Load(), forwarded: forwarded.Load()}
			o.image = r.disk.PowerLoss()
			outages[operations] = o
		}
		return nil
	})
	one := r.stockChannel()
	two := r.stockChannel()
	three := r.stockChannel()
	rejecter := r.stockChannel()
	r.ok(rejecter.Qos(2, 0, false))
	deliveries, err := rejecter.Consume("source", "", false, false, false, false, nil)
	r.ok(err)
	var rejecting sync.WaitGroup
	rejecting.Go(func() {
		for d := range deliveries {
			_ = d.Reject(false) // it fails once the channel is closed
		}
	})
	done := make(chan error, 3)
	go func() { done <- publishConfirmed(one, "plain", 400, &plain) }()
	go func() { done <- publishConfirmed(two, "source", 400, &forwarded) }()
	go func() { done <- commitPairs(three, 120, &pairs) }()
	for range 3 {
		r.ok(<-done)
	}
	r.ok(rejecter.Close())
	rejecting.Wait()
	r.disk.SetHook(nil)

	mu.Lock()
	defer mu.Unlock()
	outages[operations+1] = outage{image: r.disk.PowerLoss(), plain: plain.Load(), pairs: pairs.Load(), forwarded: forwarded.Load()}
	if len(outages) < 10 {
		t.Fatalf("only %d outages", len(outages))
	}
	for _, at := range slices.Sorted(maps.Keys(outages)) {
		o := outages[at]
		after := startOnFake(t, o.image, r.definitions.Restarted())
		after.countsUp("confirmed", after.drainNumbers("plain"), o.plain)
		left := after.drainNumbers("left")
		after.countsUp("committed", left, o.pairs)
		after.is(after.drainNumbers("right"), left)
		after.is(len(left)%3, 0)
		// What was with the rejecter may overflow now, and is between the queues for a moment.
		store := after.ledger.Queues()
		source := store[len(store)-1]
		moved := after.drainNumbers("source")
		after.await("the dead letters", func() bool {
			source.Lock()
			defer source.Unlock()
			return source.Taken() == 0
		})
		moved = slices.Concat(moved, after.drainNumbers("source"), after.drainNumbers("letters"))
		slices.Sort(moved)
		after.countsUp("dead-lettered", moved, o.forwarded)
		after.stop()
	}
}
