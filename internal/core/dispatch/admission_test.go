package dispatch

import (
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/qindex"
)

func TestAdmissionCountsOnlyWhatWouldWait(t *testing.T) {
	const unlimited = queue.Unlimited
	for name, c := range map[string]struct {
		length, bytes int64
		ready         qindex.Tally
		credit        int64
		bodies        []int
		refused       []int
	}{
		"by length":                     {length: 3, bytes: unlimited, ready: qindex.Tally{Count: 1}, bodies: []int{1, 1, 1, 1}, refused: []int{2, 3}},
		"by bytes, past a large one":    {length: unlimited, bytes: 10, bodies: []int{6, 6, 4}, refused: []int{1}},
		"consumers take the first":      {length: 1, bytes: unlimited, credit: 2, bodies: []int{1, 1, 1, 1}, refused: []int{3}},
		"or else those before them":     {length: 2, bytes: unlimited, ready: qindex.Tally{Count: 3}, credit: 2, bodies: []int{1, 1}, refused: []int{1}},
		"with their share of the bytes": {length: unlimited, bytes: 10, ready: qindex.Tally{Count: 2, Bytes: 10}, credit: 1, bodies: []int{5, 1}, refused: []int{1}},
		"a limit of zero takes nothing": {length: 0, bytes: unlimited, credit: 5, bodies: []int{1}, refused: []int{0}},
	} {
		a := Admission{Settings: &queue.Settings{MaxLength: c.length, MaxBytes: c.bytes}, ready: c.ready}
		a.grant(c.credit)
		messages := make([]queue.Message, len(c.bodies))
		for i, size := range c.bodies {
			messages[i].Body = make([]byte, size)
		}
		if got := a.AdmitAll(messages); !slices.Equal(got, c.refused) {
			t.Errorf("%s: refused %v, want %v", name, got, c.refused)
		}
	}
}

func TestWhatFollowsARefusal(t *testing.T) {
	for _, c := range []struct {
		mode                         queue.Mode
		deadLetters, awaited, sealed bool
		want                         Consequence
	}{
		{mode: queue.Independent, want: Report},
		{mode: queue.Independent, deadLetters: true, want: DeadLetter},
		{mode: queue.Independent, deadLetters: true, awaited: true, want: Report},
		{mode: queue.Independent, deadLetters: true, sealed: true, want: Report},
		{mode: queue.Transaction, deadLetters: true, want: Abort},
		{mode: queue.Transfer, want: Report},
		{mode: queue.Transfer, deadLetters: true, want: DeadLetter},
		{mode: queue.Transfer, deadLetters: true, awaited: true, want: Abort},
		{mode: queue.Transfer, sealed: true, want: Abort},
	} {
		a := Admission{Settings: &queue.Settings{Overflow: queue.RejectPublishDLX, DeadLetters: c.deadLetters}, sealed: c.sealed}
		if got := a.Refusal(c.mode, c.awaited); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
