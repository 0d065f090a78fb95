package browser

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The UI refuses an argument that it takes to have no effect, so its list must keep up with the broker's.
func TestUIKnowsTheQueueArgumentsThatHaveAnEffect(t *testing.T) {
	script, err := os.ReadFile("../../broker/mgmt/ui/widgets/arguments.js")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../../docs/reference/queues.md")
	if err != nil {
		t.Fatal(err)
	}
	table, _, _ := strings.Cut(string(manual), "\n## Policies")
	argument := regexp.MustCompile("`x-([a-z-]+)`")
	checked := 0
	for row := range strings.SplitSeq(table, "\n| ") {
		names, meaning, _ := strings.Cut(row, "|")
		for _, match := range argument.FindAllStringSubmatch(names, -1) {
			checked++
			known := regexp.MustCompile("'(x-)?" + match[1] + "'").Match(script)
			if works := !strings.Contains(meaning, "no effect"); known != works {
				t.Errorf("x-%s: known to the UI is %v, and has an effect is %v", match[1], known, works)
			}
		}
	}
	if checked == 0 {
		t.Fatal("the manual has no table of arguments")
	}
}
