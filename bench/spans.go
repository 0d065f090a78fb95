package bench

import (
	"cmp"
	"slices"
)

// span is the positions from first up to but not including end.
type span struct{ first, end uint64 }

// spanSet is the positions seen of one stream, as sorted spans that do not
// touch. Its size follows the gaps, not the messages.
type spanSet []span

// add records s and returns how many of its positions were there already.
func (l *spanSet) add(s span) (repeated uint64) {
	spans := *l
	merged := s
	from, _ := slices.BinarySearchFunc(spans, s.first, func(old span, first uint64) int { return cmp.Compare(old.end, first) })
	to := from
	for ; to < len(spans) && spans[to].first <= s.end; to++ {
		old := spans[to]
		repeated += min(old.end, s.end) - max(old.first, s.first)
		merged = span{first: min(merged.first, old.first), end: max(merged.end, old.end)}
	}
	*l = slices.Replace(spans, from, to, merged)
	return repeated
}

// missing counts the positions in the gaps between spans.
func (l spanSet) missing() (n uint64) {
	for i := 1; i < len(l); i++ {
		n += l[i].first - l[i-1].end
	}
	return n
}
