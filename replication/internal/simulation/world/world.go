//go:build simulation

package world

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/fakenet"
)

// patience is how long the cluster may take for anything once no fault holds it up.
const patience = time.Minute

// world is one simulation.
type world struct {
	timeline
	// net joins the nodes. clientNet joins clients to them, and has no fault but a node's crash.
	net, clientNet *fakenet.Net
	// Producers publish and change definitions, and consumers go on until all has drained.
	producers, consumers actorGroup
	// bulky makes messages large.
	bulky atomic.Bool
	// operations offers a node on which a delicate operation begins, for a fault to strike there.
	operations chan *node
	// probes is the history of the messages that check for service during a fault.
	probes *history
	// flooded is the main goroutine's own.
	flooded bool
	// runs counts the nodes that have not shut down, dead ones included.
	runs sync.WaitGroup

	mu    sync.Mutex
	nodes []*node // the latest run of each
	// definitionsLeader is the last node that said so.
	definitionsLeader string
	// faultWatchers are told the node on which the next fault begins.
	faultWatchers []chan *node
	journal       journal
	histories     []*history
	messages      []*message // by id
	// endings must hold once all has drained, and audits run after that.
	endings []ending
	audits  []func()
	counts  map[string]int
	harm    harm
}

// An actorGroup is the actors that are suspended and stopped together.
type actorGroup struct {
	life      context.Context
	stop      context.CancelFunc
	suspended atomic.Bool
	// busy counts the actors that have not returned, by subject. world.mu guards it.
	busy map[string]int
}

type ending struct {
	subject, what string
	holds         func() error
}

func simulate(m mix, verbose bool) {
	w := &world{
		timeline: timeline{mix: m, verbose: verbose, start: time.Now()},
		net:      fakenet.New(m.seed), clientNet: fakenet.New(m.seed), operations: make(chan *node), counts: map[string]int{},
		harm: harm{rotten: map[copyID]rot{}},
	}
	for _, c := range []*actorGroup{&w.producers, &w.consumers} {
		c.life, c.stop = context.WithCancel(context.Background())
		c.busy = map[string]int{}
	}
	overtime := time.AfterFunc(10*patience, func() { w.violate(faultSubject, w.now(), "the simulation does not end") })
	defer overtime.Stop()
	w.net.SetDelay(m.networkDelay)
	a := &actor{world: w, subject: faultSubject, random: rand.New(rand.NewPCG(m.seed, 1))}
	for i := range m.nodes {
		a.boot(nodeName(i), image{disk: fakedisk.New(a.random.Uint64()), definitions: meta.NewMemory()}, m.upgrades)
	}
	a.await("the cluster to form", w.whole)
	a.fork(serviceSubject).declareProbe()
	if m.keepsAll() {
		a.giveAllAWindow()
	}
	if !m.upgrades {
		a.awaitFeatures()
	}
	for _, load := range m.workloads {
		w.count("workloads: "+load.name, 1)
		load.start(a.fork(load.name))
	}
	if m.upgrades {
		a.inflict(fault{name: "upgrade", inflict: upgradeEach})
		a.awaitFeatures()
	}
	for _, f := range m.faults {
		a.inflict(f)
	}
	a.compareReplicas()
	a.drain()
	a.shutDown()
	w.audit()
	totals, _ := json.Marshal(w.counts) // it always encodes
	fmt.Printf("%v\ntotals: %s\n", m, totals)
}

func nodeName(i int) string { return string(rune('a' + i)) }

func (a *actor) inflict(f fault) {
	a.sleep(3 * time.Second)
	if a.oneIn(2) {
		a.await("the cluster to recover", a.whole)
	}
	a.count("faults: "+f.name, 1)
	a.note("%s begins", f.name)
	a.setSteady(false)
	f.inflict(a)
	a.setSteady(true)
	a.note("%s is over", f.name)
}

// drain stops the producers, and then the consumers once nothing is left.
func (a *actor) drain() {
	a.note("draining")
	a.producers.stop()
	a.fork(serviceSubject).startConsumers(1, consumer{history: a.probes, queue: serviceSubject})
	// A client that waits for a lost message never ends, and the loss says more than that.
	err := a.poll(func() error { return errors.Join(a.finished(&a.producers), a.settled(), a.empty()) })
	if err != nil {
		a.note("not drained: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
		a.auditConservation()
		a.fail("the queues did not drain within %v: %s", patience, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	for _, e := range a.endings {
		a.fork(e.subject).await(e.what, e.holds)
	}
	a.await("the last references to go", a.unreferenced)
	a.consumers.stop()
	a.await("the consumers to close", func() error { return a.finished(&a.consumers) })
	a.compareReplicas()
}

func (a *actor) shutDown() {
	for _, n := range a.members() {
		n.die((*fakedisk.Disk).Kill)
	}
	ended := make(chan struct{})
	go func() {
		a.runs.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(patience):
		dumpGoroutines()
		a.fail("a node did not shut down")
	}
	time.Sleep(patience) // for the last time-outs, since no goroutine may outlive the bubble
}

func (w *world) finished(c *actorGroup) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for subject, n := range c.busy {
		if n > 0 {
			return fmt.Errorf("%d clients of %s still wait for the broker", n, subject)
		}
	}
	return nil
}

func (w *world) audit() {
	w.auditConservation()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.histories {
		h.auditAnswers()
	}
	w.auditDrops()
	for _, audit := range w.audits {
		audit()
	}
}

func (w *world) count(what string, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what] += n
}

// locked runs f under the lock of all that is recorded.
func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) members() []*node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

// member returns the latest run of a node, or nil.
func (w *world) member(name string) *node {
	for _, n := range w.members() {
		if n.name == name {
			return n
		}
	}
	return nil
}

func (w *world) others(but ...*node) []*node {
	return slices.DeleteFunc(w.members(), func(n *node) bool { return slices.Contains(but, n) })
}
