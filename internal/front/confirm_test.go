package front

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// fakePublisher leaves it to the test to complete its batches, and lists its settlements.
type fakePublisher struct {
	pending []func(refused []int, err error)
	settled []string
}

func (p *fakePublisher) Send(done func([]int, error)) { p.pending = append(p.pending, done) }

func (p *fakePublisher) Settle(from *source, outcome queue.Outcome, ids []uint64) {
	outcomes := map[queue.Outcome]string{queue.Ack: "ack", queue.Requeue: "requeue", queue.Reject: "reject"}
	p.settled = append(p.settled, fmt.Sprint(outcomes[outcome], " ", from.name, ids))
}

// named returns a Sequence whose confirms read like "a+3..5" and, for refusals, "a-6..6".
func named(name string) *Sequence {
	return &Sequence{Encode: func(frames []byte, c Confirm) []byte {
		sign := "-"
		if c.Ack {
			sign = "+"
		}
		return fmt.Appendf(frames, "%s%s%d..%d ", name, sign, c.Last+1-uint64(c.Count), c.Last)
	}}
}

func TestConfirmsAreReleasedInPublishOrder(t *testing.T) {
	type completion struct {
		batch   int
		refused []int
		err     error
		want    string
	}
	type test struct {
		// Each letter is a message. Sequence "u" gets no confirms, and "s" is silenced.
		batches     []string
		completions []completion
	}
	forEach(t, map[string]test{
		"in order":     {batches: []string{"aa", "a"}, completions: []completion{{batch: 0, want: "a+1..2 "}, {batch: 1, want: "a+3..3 "}}},
		"out of order": {batches: []string{"aaaaa", "aa"}, completions: []completion{{batch: 1}, {batch: 0, refused: []int{2}, want: "a+1..2 a-3..3 a+4..5 a+6..7 "}}},
		"with a gap": {batches: []string{"a", "a", "a"}, completions: []completion{
			{batch: 2}, {batch: 0, want: "a+1..1 "}, {batch: 1, want: "a+2..2 a+3..3 "},
		}},
		"refused at both ends": {batches: []string{"aaaaa"}, completions: []completion{{refused: []int{0, 1, 4}, want: "a-1..1 a-2..2 a+3..4 a-5..5 "}}},
		"interleaved":          {batches: []string{"aabba"}, completions: []completion{{refused: []int{2}, want: "a+1..2 b-1..1 b+2..2 a+3..3 "}}},
		"unconfirmed":          {batches: []string{"uuaa"}, completions: []completion{{refused: []int{1, 3}, want: "a+1..1 a-2..2 "}}},
		"silenced":             {batches: []string{"ssa"}, completions: []completion{{refused: []int{0}, want: "a+1..1 "}}},
		"failed":               {batches: []string{"aab"}, completions: []completion{{refused: []int{1}, err: queue.ErrCancelled, want: "a-1..2 b-1..1 "}}},
	}, func(r *rig, c test) {
		sequences := map[byte]*Sequence{'a': named("a"), 'b': named("b"), 's': named("s"), 'u': {}}
		var store fakePublisher
		for _, messages := range c.batches {
			b := r.conn.NewBatch()
			from := 0
			for to := 1; to <= len(messages); to++ {
				if to == len(messages) || messages[to] != messages[from] {
					b.Add(sequences[messages[from]], to-from)
					from = to
				}
			}
			r.is(b.Send(&store), nil)
		}
		r.conn.Silence(sequences['s'])
		for _, next := range c.completions {
			store.pending[next.batch](next.refused, next.err)
			r.is(string(r.conn.Out.frames), next.want)
			r.conn.Out.frames = nil
		}
		r.is(r.conn.cause, nil)
	})
}

type failingStore struct{}

func (failingStore) Send(done func([]int, error)) { done(nil, errors.New("bad disk")) }

func TestAFailedBatchIsRefusedAndStopsItsConnection(t *testing.T) {
	withRig(t, func(r *rig) {
		b := r.conn.NewBatch()
		b.Add(named("a"), 2)
		r.is(b.Send(failingStore{}), ErrStopped)
		r.is(string(r.conn.Out.frames), "a-1..2 ")
		r.is(r.conn.cause, "messages could not be stored: bad disk")
	})
}

func TestClosingWaitsForOwedConfirmsButNotForEver(t *testing.T) {
	type test struct {
		sequence          *Sequence
		completesIn, want time.Duration
	}
	forEach(t, map[string]test{
		"none owed": {sequence: &Sequence{}, completesIn: time.Second, want: 0},
		"on time":   {sequence: named("a"), completesIn: time.Second, want: time.Second},
		"late":      {sequence: named("a"), completesIn: time.Hour, want: closeTimeout},
	}, func(r *rig, c test) {
		var store fakePublisher
		b := r.conn.NewBatch()
		b.Add(c.sequence, 1)
		r.is(b.Send(&store), nil)
		time.AfterFunc(c.completesIn, func() { store.pending[0](nil, nil) })
		began := time.Now()
		r.conn.AwaitConfirms()
		r.is(time.Since(began), c.want)
	})
}
