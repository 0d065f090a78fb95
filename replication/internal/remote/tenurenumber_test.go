package remote

import "testing"

func TestEveryTenureComesAfterTheLast(t *testing.T) {
	last := Tenure{Term: 3, Number: 7}
	for term, want := range map[uint64]Tenure{3: {Term: 3, Number: 8}, 4: {Term: 4, Number: 1}} {
		if got := last.next(term); got != want || !last.before(got) {
			t.Errorf("in term %d, %+v is followed by %+v, want %+v", term, last, got, want)
		}
	}
}
