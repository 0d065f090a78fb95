package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// leaseScript plays nodes a, b, c and so on, which start at index 1. Each line is a step:
//
//	at 2.5s        sets the clock
//	ask a bc       a asks b and c for a grant, and gets their answers
//	send a b       the same, but the answers wait for "deliver"
//	apply ab 2     a and b apply the definitions up to index 2
//	restart a      a begins a new run; "disable a" and "away a" take its lease from it
//	grow a         a adopts a roster with one more member
//
// or a check, whose last word is what it must find:
//
//	holders ab     who holds a lease, or "none"
//	spread a 2 yes whether a may answer change 2
//	absent a c     whose leases a knows to have run out
//	expiry a 1s    how long until something ends by itself on a, or "never"
//	begun a 2      how many leases a has begun
type leaseScript struct {
	clock   testClock
	nodes   []*leases
	answers []func()
}

func (s *leaseScript) named(names string) (nodes []*leases) {
	for _, name := range names {
		nodes = append(nodes, s.nodes[name-'a'])
	}
	return nodes
}

func namesOf(ids []uint64) string {
	if len(ids) == 0 {
		return "none"
	}
	var names []byte
	for _, id := range ids {
		names = append(names, byte('a'+id-1))
	}
	return string(names)
}

func (s *leaseScript) deliver() {
	for _, answer := range s.answers {
		answer()
	}
	s.answers = nil
}

func indexIn(t *testing.T, word string) uint64 {
	index, err := strconv.ParseUint(word, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

// step reports whether words were a step.
func (s *leaseScript) step(t *testing.T, words []string) bool {
	switch words[0] {
	case "at":
		now, err := time.ParseDuration(words[1])
		if err != nil || now < s.clock.now {
			t.Fatalf("cannot go to %s: %v", words[1], err)
		}
		s.clock.now = now
	case "ask", "send":
		for _, to := range s.named(words[2]) {
			s.answers = append(s.answers, exchange(s.named(words[1])[0], to)())
		}
		if words[0] == "ask" {
			s.deliver()
		}
	case "deliver":
		s.deliver()
	case "apply":
		for _, l := range s.named(words[1]) {
			l.setApplied(indexIn(t, words[2]))
		}
	case "restart":
		l := s.named(words[1])[0]
		s.nodes[l.self-1] = s.clock.start(l.self, l.applied, l.roster)
	case "disable":
		s.named(words[1])[0].setEnabled(false)
	case "away":
		l := s.named(words[1])[0]
		me := l.roster.byID(l.self)
		me.Away = true
		l.adopt(l.roster.with(me))
	case "grow":
		l := s.named(words[1])[0]
		l.adopt(leasedRoster(len(l.roster.Members) + 1))
	default:
		return false
	}
	return true
}

// check returns what a check finds.
func (s *leaseScript) check(t *testing.T, words []string) string {
	if words[0] == "holders" {
		var ids []uint64
		for _, l := range s.nodes {
			if l.held() {
				ids = append(ids, l.self)
			}
		}
		return namesOf(ids)
	}
	l := s.named(words[1])[0]
	switch words[0] {
	case "spread":
		if l.hasSpread(indexIn(t, words[2])) {
			return "yes"
		}
		return "no"
	case "absent":
		return namesOf(l.absent())
	case "expiry":
		if l.untilNextExpiry() == forever {
			return "never"
		}
		return l.untilNextExpiry().String()
	case "begun":
		return fmt.Sprint(l.begun.Load())
	}
	t.Fatalf("there is no step or check %q", words[0])
	return ""
}

func TestLeaseScripts(t *testing.T) {
	for _, test := range []struct {
		name   string
		nodes  int
		script string
	}{
		{"a lone member needs no grant", 1, `
			at 1h; holders a; spread a 1 yes`},
		{"one grant is a majority of three", 3, `
			holders none; ask a b; holders a`},
		{"five need two grants, and the older one ends the lease", 5, `
			ask a b; holders none
			at 1s; ask a c; holders a
			at 2.499s; holders a
			at 2.5s; holders none`},
		{"any majority renews a lease", 3, `
			ask a b
			at 2s; ask a c
			at 4.499s; holders a; begun a 1
			at 4.5s; holders none`},
		{"a lease counts from the request, however late the answer", 3, `
			send a b
			at 2s; deliver; holders a
			at 2.5s; holders none; send a b
			at 5s; deliver; holders none`},
		{"a grant counts once its index is applied", 3, `
			apply b 5; ask a b; holders none
			apply a 4; holders none
			apply a 5; holders a`},
		{"a node that lags gets no second grant", 3, `
			apply ab 2; ask c ab
			at 2s; ask c ab
			at 3s; ask b a; spread a 2 yes; holders b`},
		{"a change that all have applied waits for nothing", 3, `
			apply abc 2; ask b a; spread a 2 no
			ask c a; spread a 2 yes`},
		{"a change waits out a lease that cannot be reached", 3, `
			ask c ab
			at 1s; apply ab 2; ask b a; spread a 2 no; holders bc
			at 2.5s; holders b; spread a 2 no
			at 2.999s; ask b a; spread a 2 no; absent a none
			at 3s; spread a 2 no
			ask b a; spread a 2 yes; absent a c`},
		{"a change waits for a node that only another one reaches", 3, `
			at 10s; ask c b; apply ab 2; ask b a; spread a 2 no
			apply c 2; ask c b; ask b a; spread a 2 yes`},
		{"a minority answers no change", 3, `
			apply a 2
			at 1h; spread a 2 no; absent a none`},
		{"of two members, one waits out the other alone", 2, `
			at 5s; ask b a; apply a 2; expiry a 3s
			at 7.999s; spread a 2 no
			at 8s; spread a 2 yes; expiry a never`},
		{"a new run honours the grants that the last may have given", 2, `
			at 5s; ask b a; restart a; apply a 2; spread a 2 no
			at 8s; spread a 2 yes`},
		{"a node that is disabled or away holds no lease", 3, `
			ask a c; ask b c; holders ab
			disable a; away b; ask a c; ask b c; holders none`},
		{"a lease is carried over to a larger majority, but not renewed by the old one", 3, `
			ask a b; grow a; holders a
			at 2s; ask a b
			at 2.5s; holders none
			ask a c; holders a`},
		{"a gap between leases is counted, though nobody looked", 3, `
			ask a b; begun a 1; expiry a 2.5s
			at 2.5s; ask a b; holders a; begun a 2`},
	} {
		t.Run(test.name, func(t *testing.T) {
			var s leaseScript
			r := leasedRoster(test.nodes)
			for _, m := range r.Members {
				s.nodes = append(s.nodes, s.clock.start(m.ID, 1, r))
			}
			for _, line := range strings.FieldsFunc(test.script, func(r rune) bool { return r == '\n' || r == ';' }) {
				words := strings.Fields(line)
				if s.step(t, words) {
					continue
				}
				if got := s.check(t, words); got != words[len(words)-1] {
					t.Fatalf("at %v, %q finds %s", s.clock.now, words, got)
				}
			}
		})
	}
}

func TestGrantToAnEarlierRunCountsForNothing(t *testing.T) {
	var clock testClock
	a, b, _ := threeLeases(&clock)
	g, granted := b.grant(a.self, grant{run: a.run})
	next := clock.start(a.self, 1, a.roster)
	next.receiveGrant(b.self, g)
	if !granted || next.held() {
		t.Errorf("granted: %t; the next run holds a lease: %t", granted, next.held())
	}
}

func TestStrangerGetsNoGrant(t *testing.T) {
	a, _, _ := threeLeases(new(testClock))
	if _, granted := a.grant(9, grant{run: 1}); granted {
		t.Error("a node that is on no roster got a grant")
	}
}
