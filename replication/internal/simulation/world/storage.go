//go:build simulation

package world

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// definitionsPath is the Path of the synced write that stands for a change to the definitions' store.
const definitionsPath = "definitions.db"

// storage is a node's disk and its meta.Replica, which share their faults.
type storage struct {
	*meta.Memory
	node *node
	disk *fakedisk.Disk
	// opsUntilPowerLoss counts down the operations that are left before the power fails. Unless it is set, it is negative.
	opsUntilPowerLoss atomic.Int64
	// started is set once the broker is told of changes.
	started atomic.Bool

	mu        sync.Mutex
	random    *rand.Rand
	diskFault diskFault
	healed    chan struct{} // closed when the fault ends
}

// diskFault is what is wrong with a disk.
type diskFault struct {
	// affects picks the operations that hang, or take up to delay.
	affects func(fakedisk.Op) bool
	hangs   bool
	delay   time.Duration
	// definitionsFull has the definitions' store find no room, whenever the disk has none.
	definitionsFull bool
}

func newStorage(n *node, stored image, random *rand.Rand) *storage {
	s := &storage{Memory: stored.definitions, node: n, disk: stored.disk, random: random, healed: make(chan struct{})}
	s.disk.SetCopyOnWrite(n.mix.seed%4 == 3)
	s.disk.SetHook(func(op fakedisk.Op) error {
		s.beforeOperation(op)
		return nil
	})
	return s
}

func (s *storage) setFault(t diskFault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.healed)
	s.diskFault = t
	s.healed = make(chan struct{})
}

func (s *storage) heal() { s.setFault(diskFault{}) }

func isSync(op fakedisk.Op) bool { return op.Kind == fakedisk.Sync || op.Kind == fakedisk.SyncDir }

// beforeOperation runs before each operation, under whatever locks its caller holds.
func (s *storage) beforeOperation(op fakedisk.Op) {
	n := s.node
	if n.dead.Load() {
		return
	}
	s.mu.Lock()
	t := s.diskFault
	healed := s.healed
	share := s.random.Float64()
	s.mu.Unlock()
	affected := t.affects != nil && t.affects(op)
	switch {
	case affected && t.hangs:
		<-healed
	case affected:
		time.Sleep(time.Duration(share * float64(t.delay)))
	case isSync(op):
		time.Sleep(time.Duration(share * float64(n.mix.syncDelay)))
	}
	n.process.AwaitResume()
	if s.opsUntilPowerLoss.Add(-1) == 0 {
		n.record(faultSubject, "%s loses power before %s %s", n.name, op.Kind, op.Path)
		n.die((*fakedisk.Disk).PowerLoss)
	}
}

// beforeDefinitionsWrite fails on a dead node, since the definitions that it leaves are copied later than its disk.
func (s *storage) beforeDefinitionsWrite() error {
	s.beforeOperation(fakedisk.Op{Kind: fakedisk.Sync, Path: definitionsPath})
	s.mu.Lock()
	mayFill := s.diskFault.definitionsFull
	s.mu.Unlock()
	if s.node.dead.Load() {
		return errDown
	}
	if free, _ := s.disk.Free(messagesDir); mayFill && free == 0 { // the folder exists
		return fmt.Errorf("writing %s: %w", definitionsPath, disk.ErrFull)
	}
	return nil
}

// Start lets the journal see each change before the broker acts on it.
func (s *storage) Start(apply func([]meta.Change)) error {
	defer s.started.Store(true)
	return s.Memory.Start(func(changes []meta.Change) {
		s.node.locked(func() { s.node.journal.see(s.node, changes) })
		apply(changes)
	})
}

// journalDeletions is for what a node applies while it catches up, of which Start
// tells nothing. The function that it returns journals the queues that have gone since.
func (s *storage) journalDeletions() func() {
	if s.started.Load() {
		return func() {}
	}
	before := s.queues()
	return func() {
		after := s.queues()
		for id, def := range before {
			if _, kept := after[id]; !kept {
				s.node.locked(func() { s.node.journal.see(s.node, []meta.Change{{Object: def, Deleted: true}}) })
			}
		}
	}
}

// journalClosings is for unlogged queues that only nodes which have since died ever had.
// The function that it returns journals those of the blocks that have closed since.
func (s *storage) journalClosings() func() {
	var before []meta.Block
	s.View(func(state *meta.State) { before = meta.Blocks(state) })
	return func() {
		for _, block := range before {
			var isOpen bool
			s.View(func(state *meta.State) { _, isOpen = meta.FindBlock(state, block.Token) })
			if !isOpen {
				kept := s.queues()
				s.node.locked(func() { s.node.journal.seeClosing(s.node, block, kept) })
			}
		}
	}
}

func (s *storage) queues() map[uint64]meta.Queue {
	defs := map[uint64]meta.Queue{}
	s.View(func(state *meta.State) {
		for vhost := range state.VHosts() {
			for def := range state.StoredQueues(vhost.Name) {
				defs[def.ID] = def
			}
		}
	})
	return defs
}

func (s *storage) Apply(index uint64, batches ...[]meta.Command) ([][]meta.Result, error) {
	if err := s.beforeDefinitionsWrite(); err != nil {
		return nil, err
	}
	defer s.journalClosings()()
	defer s.journalDeletions()()
	return s.Memory.Apply(index, batches...)
}

func (s *storage) Restore(index uint64, data []byte) error {
	if err := s.beforeDefinitionsWrite(); err != nil {
		return err
	}
	defer s.journalClosings()()
	defer s.journalDeletions()()
	return s.Memory.Restore(index, data)
}

func (s *storage) Join() error {
	if s.Joined() {
		return nil
	}
	if err := s.beforeDefinitionsWrite(); err != nil {
		return err
	}
	return s.Memory.Join()
}
