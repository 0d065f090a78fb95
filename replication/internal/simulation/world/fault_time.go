//go:build simulation

package world

import (
	"time"
)

func (a *actor) freeze(nodes ...*node) (thaw func()) {
	for _, n := range nodes {
		a.note("%s is paused", n.name)
		n.process.Pause()
	}
	return func() {
		for _, n := range nodes {
			a.note("%s resumes", n.name)
			n.process.Resume()
		}
	}
}

func pauseNode(a *actor) {
	s := a.aim()
	defer a.freeze(s.node)()
	a.sustain(a.faultLength(), s, s.othersServe())
}

func pauseMajority(a *actor) {
	survivor := a.aim().node
	victims := a.majorityWithout(survivor)
	defer a.freeze(victims...)()
	if len(victims) == a.mix.nodes-1 {
		survivor.minoritySince.Store(int64(a.now()))
	}
	time.Sleep(a.faultLength())
	survivor.minoritySince.Store(0)
}

// stepClock sets a node's wall clock wrong, and later right again.
func stepClock(a *actor) {
	s := a.aim()
	step := a.between(-15*time.Second, 15*time.Second)
	a.note("the clock of %s steps by %v", s.name, step.Round(time.Millisecond))
	s.clockOffset.Store(int64(step))
	a.sustain(a.between(time.Second, 5*time.Second), s, promise{healthy: a.members(), confirmTime: recoveryTime})
	s.clockOffset.Store(0)
}
