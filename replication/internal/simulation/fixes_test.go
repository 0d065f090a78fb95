package simulation

import (
	"maps"
	"regexp"
	"testing"
)

// A removedFix is a behaviour, with the edits that take it away. The soak test
// requires the simulation to notice, by a violation that matches symptom.
type removedFix struct {
	behaviour string
	symptom   *regexp.Regexp
	edits     []edit
}

var removedFixes = []removedFix{
	{"a dead letter leaves its queue only once it is safe", regexp.MustCompile(`^dead-letters: .* is lost`), []edit{
		{"broker/deadletter.go", "if err := out.sendAndWait(strict); err != nil || settle.Queue == nil {\n\t\t\treturn err", "if _ = out.sendAndWait(strict); settle.Queue == nil {\n\t\t\treturn nil"},
	}},
}

// This is quick, so that whoever changes the text learns of it at once.
func TestRemovedFixesStillApply(t *testing.T) {
	sources := readSources(t)
	for _, fix := range removedFixes {
		t.Run(fix.behaviour, func(t *testing.T) { applyEdits(t, maps.Clone(sources), fix.edits) })
	}
}
