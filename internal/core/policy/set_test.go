package policy

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// bestByTrial is what the index must agree with.
func bestByTrial(all map[string]meta.Policy, name, target string) (best string) {
	covering := []string{"", "all", "exchanges"}
	if target != Exchange {
		covering = []string{"", "all", "queues", target + "_queues"}
	}
	for _, p := range all {
		pattern, _ := match.Compile(p.Pattern)
		if !slices.Contains(covering, p.ApplyTo) || !pattern.Match(name) {
			continue
		}
		if best == "" || p.Priority > all[best].Priority || p.Priority == all[best].Priority && p.Name < best {
			best = p.Name
		}
	}
	return best
}

func TestMatchingOnlyWhatChangedFindsTheBestPolicy(t *testing.T) {
	names := []string{"", "a", "ab", "abc", "AB", "b", "ba", "cab", "x\nab", "é", "\xffa"}
	patterns := []string{
		"", ".*", "^a", "^ab", "^ab?", "^ab*c", "^abc$", "ab", "b$", "^(a)(b)", "^a|b", "^(ab|ba)", "(?i)^ab", "(?m)^ab", "^a.*c",
		"^é", "^\ufffda", `^\x{d800}`, "^(?!a)", "(^a)?b",
	}
	applyTo := []string{"", "all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams", "ring_queues"}
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		all, matched := map[string]meta.Policy{}, map[string]Matched{}
		target := rapid.SampledFrom([]string{Exchange, "classic", "quorum", "ring"}).Draw(t, "target")
		for range 10 {
			for range rapid.IntRange(1, 4).Draw(t, "changes") {
				p := meta.Policy{
					Name:       rapid.StringMatching("[p-u]").Draw(t, "name"),
					Pattern:    rapid.SampledFrom(patterns).Draw(t, "pattern"),
					ApplyTo:    rapid.SampledFrom(applyTo).Draw(t, "apply-to"),
					Priority:   rapid.IntRange(0, 2).Draw(t, "priority"),
					Definition: []byte(`{}`),
				}
				deleted := rapid.IntRange(0, 3).Draw(t, "kind") == 0
				set.Apply(p, deleted)
				all[p.Name] = p
				if deleted {
					delete(all, p.Name)
				}
			}
			for _, name := range names {
				matched[name] = set.Rematch(matched[name], name, target)
				got, want := matched[name].Merge().Policy, bestByTrial(all, name, target)
				if got != want || matched[name] != set.Match(name, target) {
					t.Fatalf("%q has policy %q, want %q of %v", name, got, want, all)
				}
			}
			set.EndUpdate()
		}
	})
}
