// Package seeds chooses the seeds of the randomised tests.
package seeds

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Range returns the seeds from first to last.
func Range(first, last uint64) (seeds []uint64) {
	for seed := first; seed <= last; seed++ {
		seeds = append(seeds, seed)
	}
	return seeds
}

// Chosen returns those that an environment variable lists, as in "7,20-29", or else usual.
func Chosen(t testing.TB, variable string, usual []uint64) (seeds []uint64) {
	list := os.Getenv(variable)
	if list == "" {
		return usual
	}
	for item := range strings.SplitSeq(list, ",") {
		var first, last uint64
		switch n, _ := fmt.Sscanf(item, "%d-%d", &first, &last); {
		case n == 1:
			seeds = append(seeds, first)
		case n == 2 && first <= last:
			seeds = append(seeds, Range(first, last)...)
		default:
			t.Fatalf("%s: %q is not a number or a range", variable, item)
		}
	}
	return seeds
}
