package repair

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func originOf(number uint64) []byte {
	origin := envelope.Origin{User: fmt.Sprint("user", number/3)}
	return origin.Append(nil)
}

// orderOf gives every other queue its messages backwards.
func orderOf(queue, from, to uint64) (numbers []uint64) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	if queue%2 == 0 {
		slices.Reverse(numbers)
	}
	return numbers
}

// shareRange has each queue in turn come for the same payloads.
func shareRange(t *testing.T, l *ledger.Ledger, queues, from, to uint64, size int) {
	payloads := make([]msgstore.SharedPayload, to-from)
	messages := make([]envelope.Envelope, to-from)
	for n := from; n < to; n++ {
		messages[n-from] = envelope.Envelope{Body: make([]byte, size), Origin: originOf(n)}
		binary.LittleEndian.PutUint64(messages[n-from].Body, n)
	}
	for queue := uint64(1); queue <= queues; queue++ {
		targets := []ledger.Target{{Queue: l.Queue(queue, true)}}
		for _, n := range orderOf(queue, from, to) {
			tx := l.Begin()
			tx.Publish(&messages[n-from], true, targets)
			tx.Share(&payloads[n-from])
			_, err := tx.Commit()
			succeed(t, err)
		}
	}
}

func TestRepairKeepsPayloadsShared(t *testing.T) {
	const queues = 6
	for name, c := range map[string]struct {
		count uint64
		size  int
	}{
		"small bodies":                  {count: 50, size: 2000},
		"more than a new segment holds": {count: 30, size: 300 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			d := fakedisk.New(1)
			options := ledger.Options{Store: msgstore.Options{FS: d, Manual: true, SegmentSize: int64(c.count+2) * int64(c.size) * 5 / 4}}
			payload := 2 * int64(c.count) * int64(c.size)
			var l *ledger.Ledger
			var err error
			for _, from := range []uint64{0, c.count} { // each in a segment of its own
				l, err = ledger.Open(repairDir, options)
				succeed(t, errors.Join(err, l.UseNewFormat()))
				shareRange(t, l, queues, from, from+c.count, c.size)
				succeed(t, l.Close())
			}

			plan, err := NewPlan(repairDir, Options{
				FS: d, Defined: func(uint64) bool { return true }, Progress: func(string, int64) func(int64) { return func(int64) {} },
			})
			succeed(t, err)
			if most := 3*payload + 2*msgstore.DefaultSegmentSize + 2<<20; plan.Space > most {
				t.Errorf("a payload of %d bytes is said to need %d", payload, plan.Space)
			}
			d.SetCapacity(d.Used() + plan.Space)
			_, err = plan.Run(time.Unix(0, 0))
			succeed(t, err)

			l, err = ledger.Open(repairDir, options)
			succeed(t, err)
			var used int64
			for _, g := range l.Store().Segments() {
				used += g.UsedBytes
			}
			if used > payload*6/5 {
				t.Errorf("a payload of %d bytes takes %d", payload, used)
			}
			for queue := uint64(1); queue <= queues; queue++ {
				want := slices.Concat(orderOf(queue, 0, c.count), orderOf(queue, c.count, 2*c.count))
				if got := numbersWithOrigins(t, l, queue); !slices.Equal(got, want) || *plan.Queues[queue] != (Outlook{Kept: int64(len(want))}) {
					t.Errorf("queue %d has %v, after the plan %+v", queue, got, plan.Queues[queue])
				}
			}
			r := l.Replica(l.Queue(1, true))
			tx := l.Begin()
			if shared, _ := tx.SharedStretch(r); shared.To != 2*c.count {
				t.Errorf("a replica over the repaired queue would offer %+v", shared)
			}
			_, err = tx.Commit()
			succeed(t, errors.Join(err, l.Close()))
		})
	}
}

func numbersWithOrigins(t *testing.T, l *ledger.Ledger, queue uint64) (numbers []uint64) {
	q := l.Queue(queue, true)
	succeed(t, l.Store().View(func(r *msgstore.Reader) error {
		q.Lock()
		defer q.Unlock()
		var origins ledger.Origins
		return q.Each(ledger.FirstKey, func(item *ledger.Item, _ bool) bool {
			var m envelope.Envelope
			succeed(t, q.ReadWithOrigin(r, item, &m, &origins))
			number := binary.LittleEndian.Uint64(m.Body)
			if !slices.Equal(m.Origin, originOf(number)) {
				t.Errorf("message %d of queue %d has the origin %q", number, queue, m.Origin)
			}
			numbers = append(numbers, number)
			return true
		})
	}))
	return numbers
}

func TestRepairCountsADamagedPayloadAsLostToEachQueue(t *testing.T) {
	d := fakedisk.New(1)
	l, err := openSmall(d)
	succeed(t, errors.Join(err, l.UseNewFormat()))
	shareRange(t, l, 2, 0, 3, 1000)
	succeed(t, l.Close())
	succeed(t, d.FlipBit(repairDir+"/segments/000000000001.seg", 1700, 0))
	plan, err := repairOn(d)
	succeed(t, err)
	l, err = openSmall(d)
	succeed(t, err)
	for queue, want := range map[uint64][]uint64{1: {0, 2}, 2: {2, 0}} {
		if got := numbersWithOrigins(t, l, queue); !slices.Equal(got, want) || plan.Queues[queue].Lost != 1 {
			t.Errorf("queue %d has %v, after the plan %+v", queue, got, plan.Queues[queue])
		}
	}
}
