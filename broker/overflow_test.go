package broker

import "testing"

func TestWhatALetterDoesAtAFullTarget(t *testing.T) {
	const offered, waits, mustFit = "offered", "waits", "must fit"
	targets := [...]overflowKind{
		{},
		{deadLetters: true, later: true}, // with no limit, it has nothing to dead-letter
		{refuses: true},
		{refuses: true, deadLetters: true},
		{refuses: true, deadLetters: true, later: true},
	}
	for _, row := range []struct {
		letter  letterKind
		several bool
		want    [len(targets)]string
	}{
		{letterKind{nacked: true, noID: true}, false, [...]string{offered, offered, offered, offered, offered}},
		{letterKind{nacked: true, noID: true, atLeastOnce: true, inFanout: true}, true, [...]string{offered, offered, offered, offered, offered}},
		{letterKind{}, false, [...]string{offered, offered, offered, offered, mustFit}},
		{letterKind{inFanout: true}, true, [...]string{offered, offered, offered, offered, mustFit}},
		{letterKind{noID: true}, false, [...]string{offered, offered, offered, offered, mustFit}},
		{letterKind{noID: true, inFanout: true}, false, [...]string{offered, offered, offered, mustFit, mustFit}},
		{letterKind{due: true}, false, [...]string{offered, offered, waits, mustFit, mustFit}},
		{letterKind{due: true, inFanout: true}, true, [...]string{offered, offered, waits, mustFit, mustFit}},
		{letterKind{atLeastOnce: true}, false, [...]string{offered, offered, waits, mustFit, mustFit}},
		{letterKind{atLeastOnce: true, inFanout: true}, false, [...]string{offered, offered, waits, mustFit, mustFit}},
		{letterKind{atLeastOnce: true, inFanout: true}, true, [...]string{offered, offered, mustFit, mustFit, mustFit}},
	} {
		for i, target := range targets {
			rule := overflowRuleFor(row.letter, target)
			want := row.want[i]
			fits := rule.mustFit
			if row.several {
				fits = rule.mustFitIfSeveral
			}
			if rule.waits != (want != offered) || fits != (want == mustFit) {
				t.Errorf("%+v at %+v: got %+v, want %s", row.letter, target, rule, want)
			}
		}
	}
}

func TestALetterThatMustFitHasCurrentCountsThatIncludeEarlierLetters(t *testing.T) {
	for bits := range 1 << 7 {
		bit := func(n int) bool { return bits>>n&1 == 1 }
		target := overflowKind{refuses: bit(0), deadLetters: bit(1), later: bit(2)}
		earlier := letterKind{nacked: bit(3), due: bit(4), atLeastOnce: bit(5), noID: bit(6)}
		later := earlier
		later.inFanout = true
		rule := overflowRuleFor(later, target)
		if rule.mustFitIfSeveral && !rule.asksFirst {
			t.Errorf("%+v at %+v goes by old counts", later, target)
		}
		if rule.mustFitIfSeveral && !overflowRuleFor(earlier, target).countsDepth {
			t.Errorf("%+v at %+v takes room that nobody counts", earlier, target)
		}
	}
}
