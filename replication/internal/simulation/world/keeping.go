//go:build simulation

package world

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// This file is about when the cluster keeps a past at all, whatever the workload.

// requireAllUpgraded is for what release 0.1 could not follow.
func (a *actor) requireAllUpgraded(what string) {
	if i := slices.IndexFunc(a.members(), func(n *node) bool { return n.withholds }); i >= 0 {
		a.fail("%s while %s is like release 0.1", what, nodeName(i))
	}
}

// awaitFeatures notes since when messages are surely kept.
func (a *actor) awaitFeatures() {
	a.await("all features to be in force", func() error {
		return a.onEach(func(n *node) error {
			if !n.ledger.AllowsPast() {
				return errors.New("it keeps no past yet")
			}
			return nil
		})
	})
	a.locked(func() { a.harm.upgraded = a.now() })
}

// keepsAll is true in some seeds, which give the queues of all other workloads a short window too.
func (m *mix) keepsAll() bool { return m.seed%4 == 2 && !m.has("flood") }

func (a *actor) giveAllAWindow() {
	names := []string{serviceSubject}
	for _, load := range a.mix.workloads {
		if load.name != rewinding {
			names = append(names, load.name)
		}
	}
	a.setWindow("all", "^("+strings.Join(names, "|")+")", a.between(time.Second, 8*time.Second))
}

// giveWay runs inside a node.
func (n *node) giveWay(bytes int64) {
	if n.broker.GiveWay(bytes) {
		n.locked(func() { n.harm.gaveWay = n.now() })
	}
}

// mayHaveGivenWay reports whether a message that left at some moment may have been given up for room.
// The request has to reach the queue's leader, which a fault may delay.
func (h *harm) mayHaveGivenWay(left moment) bool {
	return h.gaveWay != 0 && left < h.gaveWay+20*time.Second
}
