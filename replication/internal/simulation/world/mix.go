//go:build simulation

package world

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// A workload sets up its queues on a healthy cluster, and starts its clients.
type workload struct {
	name  string
	start func(*actor)
}

var workloads = []workload{
	{"quorum", startQuorum},
	{"classic", startClassic},
	{"fanout", startFanout},
	{"exclusive", startExclusive},
	{"transient", startTransient},
	{"deletion", startDeletion},
	{"undo", startUndo},
	{"expiry", startExpiry},
	{"vhosts", startVHosts},
	{"bindings", startBindings},
	{"policies", startPolicies},
	{"transactions", startTransactions},
	{"single-active", startSingleActive},
	{"shards", startShards},
	{"dead-letters", startDeadLetters},
	{"delays", startDelays},
	{"shovel", startShovel},
	{"federation", startFederation},
	{rewinding, startRewind},
}

// watch has no messages of its own, so it comes on top of the others.
var watch = workload{watching, startWatch}

// A fault ends with all nodes started and all else healed, but mostly does not
// wait for recovery, so that the next may strike during it.
type fault struct {
	name    string
	inflict func(*actor)
	// weight is its share of the draws.
	weight int
}

var faults = []fault{
	{"kill", killNode, 4},
	{"power-cut", cutPower, 4},
	{"kill-then-power-cut", killThenCutPower, 2},
	{"crash-majority", crashMajority, 3},
	{"crash-all", crashAll, 2},
	{"restart", restartEach, 2},
	{"leave-behind", leaveBehind, 2},
	{"pause", pauseNode, 6},
	{"pause-majority", pauseMajority, 4},
	{"clock-step", stepClock, 3},
	{"reset", resetConnections, 5},
	{"partial-partition", partitionPartly, 6},
	{"one-way-cut", cutOneWay, 5},
	{"isolate", isolateNode, 4},
	{"isolate-then-crash", isolateThenCrash, 2},
	{"slow-link", slowLinks, 3},
	{"flood", floodSlowLink, 1},
	{"slow-disk", slowDisk, 3},
	{"hung-disk", hangDisk, 6},
	{"full-disk", fillDisk, 3},
	{"rot", rotReplicas, 3},
	{"rot-only-copy", rotOnlyCopy, 1},
	{"rot-then-wipe", rotThenWipe, 3},
	{"damaged-replica", damageReplica, 2},
	{"wipe", wipeNode, 3},
	{"old-copy", restoreOldCopy, 1},
	{"forget", forgetNode, 3},
	{"move-replica", moveReplica, 2},
}

// A mix is what one seed simulates. Each draws only a few of the features and
// faults, so that those meet each other often ("swarm testing").
type mix struct {
	seed      uint64
	nodes     int
	workloads []workload
	faults    []fault // in their order
	// upgrades has the nodes start without the features that release 0.1 lacks.
	upgrades bool
	// loops is how many Raft loops each node runs.
	loops int
	// These are the most that a write to the network and a sync usually take.
	networkDelay, syncDelay time.Duration
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// drawMix takes the workloads that only names, if it names any, and likewise the faults.
func drawMix(seed uint64, only string) (mix, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	m := mix{
		seed: seed, nodes: oneOf(random, 3, 3, 3, 5), upgrades: random.IntN(10) == 0,
		networkDelay: time.Duration(oneOf(random, 0, 1, 10, 40)) * time.Millisecond,
		syncDelay:    time.Duration(oneOf(random, 0, 2, 20)) * time.Millisecond,
	}
	for _, i := range random.Perm(len(workloads))[:2+random.IntN(3)] {
		m.workloads = append(m.workloads, workloads[i])
	}
	var weighted, kinds []fault
	for _, f := range faults {
		weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
	}
	for range 2 + random.IntN(3) {
		kinds = append(kinds, oneOf(random, weighted...))
	}

	m.loops = oneOf(random, 1, 1, 2, 3)
	if seed%5 == 4 {
		m.workloads = append([]workload{watch}, m.workloads...)
	}

	var namedWorkloads []workload
	var namedFaults []fault
	for _, name := range strings.FieldsFunc(only, func(r rune) bool { return r == ',' }) {
		w := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		f := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		switch {
		case w >= 0:
			namedWorkloads = append(namedWorkloads, workloads[w])
		case f >= 0:
			namedFaults = append(namedFaults, faults[f])
		case name == watching:
			namedWorkloads = append(namedWorkloads, watch)
		case name == "upgrade":
			m.upgrades = true
		default:
			return m, fmt.Errorf("there is no workload or fault %q", name)
		}
	}
	if namedWorkloads != nil {
		m.workloads = namedWorkloads
	}
	if namedFaults != nil {
		kinds = namedFaults
	}
	for range 4 {
		m.faults = append(m.faults, oneOf(random, kinds...))
	}
	return m, nil
}

func (m mix) has(faultName string) bool {
	return slices.ContainsFunc(m.faults, func(f fault) bool { return f.name == faultName })
}

// damagesReplicas reports whether a fault may cost a replica what it had stored.
func (m mix) damagesReplicas() bool {
	return slices.ContainsFunc([]string{"rot", "rot-only-copy", "rot-then-wipe", "damaged-replica", "wipe", "old-copy"}, m.has)
}

func (m mix) String() string {
	var workloadNames, faultNames []string
	for _, w := range m.workloads {
		workloadNames = append(workloadNames, w.name)
	}
	if m.upgrades {
		faultNames = append(faultNames, "upgrade")
	}
	for _, f := range m.faults {
		faultNames = append(faultNames, f.name)
	}
	return fmt.Sprintf("seed %d: %d nodes, %d loops, network delay up to %v, syncs up to %v; workloads %s; faults %s",
		m.seed, m.nodes, m.loops, m.networkDelay, m.syncDelay, strings.Join(workloadNames, ","), strings.Join(faultNames, ","))
}
