package config

import (
	"strings"
)

// nearest returns the key that the patterns allow with the fewest edits from key.
func nearest(patterns []string, key string) (best string, edits int) {
	parts := strings.Split(key, ".")
	for _, pattern := range patterns {
		if prefix, isFamily := strings.CutSuffix(pattern, "."+anyName); isFamily {
			if rest := parts[min(strings.Count(pattern, "."), len(parts)):]; len(rest) > 0 {
				pattern = prefix + "." + strings.Join(rest, ".")
			}
		}
		if d := distance(pattern, strings.ToLower(key)); best == "" || d < edits {
			best = pattern
			edits = d
		}
	}
	return best, edits
}

// distance is Levenshtein's: the fewest insertions, deletions and replacements
// that turn a into b. row[j] is the distance from the part of a seen so far to b[:j].
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replaced := diagonal
			if a[i] != b[j] {
				replaced++
			}
			diagonal = row[j+1]
			row[j+1] = min(replaced, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
