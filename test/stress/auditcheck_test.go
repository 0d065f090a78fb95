//go:build linux && tools

package stress

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// The audit is tried on a history of three messages, of which the second expires
// into two queues, and on faults put into it.
func TestToolStressAuditFindsFaults(t *testing.T) {
	type history struct {
		*flow
		source, target *queue
		dropped        map[string]map[string]int
	}
	for want, spoil := range map[string]func(h history){
		"<nil>":                        func(history) {},
		"f0.s0.q0: message 0":          func(h history) { delete(h.source.got, copyID{message: 0}) },
		"last in f0.s0.q0 is missing":  func(h history) { clear(h.target.got) },
		"message 2 (rolled back":       func(h history) { h.messages[2].fate = rolledBack },
		"had no cause to be here":      func(h history) { h.target.got[copyID{0, h.source, h.source}] = acked },
		"does not justify 1 as maxlen": func(h history) { h.dropped[h.target.name] = map[string]int{"maxlen": 1} },
		"1 were rejected":              func(h history) { h.target.got[copyID{1, h.source, h.source}] = rejected },
	} {
		f := newFlow(0, flowShape{Keys: 1, Messages: 3, Publishers: 1, Stages: []stageShape{{Width: 1}, {Width: 2}}}, dice{rand.New(rand.NewPCG(1, 1))})
		h := history{f, f.stages[0][0], f.stages[1][1], map[string]map[string]int{}}
		for i := range f.messages {
			f.messages[i].fate = confirmed
		}
		f.messages[1].expiration = 5
		h.source.got = map[copyID]receipt{{message: 0}: acked, {message: 2}: acked}
		for _, q := range f.stages[1] {
			q.got[copyID{1, h.source, h.source}] = acked
		}
		spoil(h)
		accounts, err := f.audit(len(f.stages), false)
		if err == nil {
			err = f.compareDrops(accounts, h.dropped)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestToolStressAuditLetsOnlyDuplicatesExplainAShortfall(t *testing.T) {
	stages := []stageShape{{Width: 1}, {Width: 1, MaxLength: 2}}
	f := newFlow(0, flowShape{Keys: 1, Messages: 3, Publishers: 1, Stages: stages}, dice{rand.New(rand.NewPCG(1, 1))})
	source, target := f.stages[0][0], f.stages[1][0]
	for i := range f.messages {
		f.messages[i].fate = confirmed
		source.got[copyID{message: i}] = rejected
	}
	letter := copyID{0, source, source}
	target.got[letter] = acked

	target.countSettled(letter)
	if _, err := f.audit(len(f.stages), true); !strings.Contains(fmt.Sprint(err), "only 1 of 3") {
		t.Errorf("with no duplicate: %v", err)
	}
	target.countSettled(letter)
	if _, err := f.audit(len(f.stages), true); err != nil {
		t.Errorf("with a duplicate: %v", err)
	}
}
