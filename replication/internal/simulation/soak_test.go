//go:build soak

package simulation

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/seeds"
)

// searchLimit is how many seeds the simulation may take to notice a missing fix.
const searchLimit = 1000

func TestSoakSimulation(t *testing.T) { simulate(t, chosenSeeds(t, seeds.Range(1, 2000))) }

// An audit that passes proves little unless it can fail.
func TestSoakSimulationFindsRemovedFixes(t *testing.T) {
	for _, fix := range removedFixes {
		t.Run(fix.behaviour, func(t *testing.T) {
			tried, found := 0, false
			runSeeds(build(t, fix.edits...), chosenSeeds(t, seeds.Range(1, searchLimit)), func(o outcome) bool {
				tried++
				violation := o.line(violationPrefix)
				if violation != "" && fix.symptom.MatchString(violation) {
					found = true
					t.Logf("seed %d: %s", o.seed, violation)
				} else if o.err != nil {
					t.Logf("seed %d failed in another way: %s%s", o.seed, violation, o.line("panic: "))
				}
				return !found
			})
			if !found {
				t.Errorf("none of %d seeds found a violation that matches %q", tried, fix.symptom)
			}
		})
	}
}
