package watch

import (
	"slices"
	"testing"
)

func TestTakeReturnsWhatWasNotedAndSweepsTheRest(t *testing.T) {
	const count, rounds = 10 * sweepStep, 10
	var l List[int]
	flags := make([]Flag, count)
	listings := 0
	all := func() (items []int) {
		listings++
		for i := range count {
			items = append(items, i)
		}
		return items
	}
	seen := map[int]bool{}
	for range rounds {
		l.Note(count-1, &flags[count-1])
		l.Note(count-1, &flags[count-1])
		items := l.Take(all)
		if len(items) != sweepStep+1 || !slices.Contains(items, count-1) {
			t.Fatalf("took %v", items)
		}
		for _, item := range items {
			seen[item] = true
		}
	}
	if len(seen) != count || listings != 1 {
		t.Errorf("saw %d of %d items, with %d listings", len(seen), count, listings)
	}
}
