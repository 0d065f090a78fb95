package cluster

import (
	"bytes"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/multiraft"
)

// definitionsGroup is the id of the Raft group that replicates the definitions.
const definitionsGroup = 0

// definitions is the meta.Log of a cluster, and the state behind group zero.
// An entry is the id of its proposal, and the commands.
type definitions struct {
	meta.Replica
	cluster   *Cluster
	group     *multiraft.Group
	proposals *proposals
	// applying keeps entries and snapshots apart.
	applying sync.Mutex
	parsed   atomic.Pointer[parsedRoster]
}

// parsedRoster is a roster, and the stored text that it was made from.
type parsedRoster struct {
	roster *roster
	text   []byte
}

// latestRoster is storedRoster, and parses it only if it has changed.
func (d *definitions) latestRoster() *roster {
	parsed := d.parsed.Load()
	d.View(func(s *meta.State) {
		p, _ := s.Parameter("", "", broker.MembersParameter)
		if parsed == nil || !bytes.Equal(p.Value, parsed.text) {
			parsed = &parsedRoster{roster: rosterIn(s), text: p.Value}
			d.parsed.Store(parsed)
		}
	})
	return parsed.roster
}

func openDefinitions(c *Cluster, log *ledger.Replica, founding bool) *definitions {
	d := &definitions{Replica: c.config.Definitions, cluster: c, proposals: newProposals()}
	spec := multiraft.Spec{Name: "definitions", Replica: log, Machine: groupZero{d}, Opaque: groupZero{d}, Forwards: true, Permanent: true}
	if founding {
		spec.Founders = []uint64{c.Self()}
		spec.FirstIndex = d.Applied() + 1
		spec.Size = 1
	}
	d.group = c.engine.Open(spec)
	c.running.Go(d.forceDecisions)
	return d
}

func (d *definitions) Start(apply func([]meta.Change)) error {
	return d.Replica.Start(func(changes []meta.Change) {
		apply(changes)
		d.cluster.withdrawDeleted(changes)
		d.cluster.noteLostQueues(changes)
	})
}

// Close leaves the Replica to its owner.
func (d *definitions) Close() error { return nil }

// groupZero is definitions as multiraft sees it.
type groupZero struct{ *definitions }

func (groupZero) Lead(uint64, bool)        {}
func (groupZero) Resign()                  {}
func (groupZero) Applied([]ledger.Receipt) {}
func (groupZero) Evicted()                 {}

// Place puts a replica on every member.
func (z groupZero) Place([]uint64, int) (all []uint64) {
	for _, m := range z.cluster.roster.Load().Members {
		all = append(all, m.ID)
	}
	return all
}

func (z groupZero) Apply(entries []ledger.Entry) error {
	d := z.definitions
	d.applying.Lock()
	defer d.applying.Unlock()
	var ids []uint64
	var batches [][]meta.Command
	var index uint64
	version := d.latestRoster().Version
	for _, e := range entries {
		isRaftsOwn := e.Type != 0 || len(e.Data) == 0
		if isRaftsOwn || e.Index <= d.Applied() {
			continue
		}
		r := varint.NewReader(e.Data)
		id := r.Uint()
		commands, err := meta.DecodeCommands(r.Rest())
		if err != nil {
			return err
		}
		version = dropStaleRosters(commands, version)
		ids = append(ids, id)
		batches = append(batches, commands)
		index = e.Index
	}
	if index == 0 {
		return nil
	}
	if err := d.Join(); err != nil {
		return err
	}
	results, err := d.Apply(index, batches...)
	if err != nil {
		return err
	}
	d.afterApply(index)
	for i, id := range ids {
		d.proposals.applied(id, index, results[i])
	}
	return nil
}

// dropStaleRosters voids the rosters that do not follow from version, and
// returns the version that results.
func dropStaleRosters(commands []meta.Command, version uint64) uint64 {
	for i, c := range commands {
		p, isParameter := c.Object.(meta.Parameter)
		isRoster := isParameter && p.Component == "" && p.Name == broker.MembersParameter
		if !isRoster {
			continue
		}
		var r roster
		if json.Unmarshal(p.Value, &r) == nil && r.Version == version+1 {
			version++
		} else {
			commands[i] = meta.Command{}
		}
	}
	return version
}

// afterApply tells the leases and the peers of a change that the core's tables
// already show, and adopts its roster if that is new. It needs applying.
func (d *definitions) afterApply(index uint64) {
	c := d.cluster
	if r := d.latestRoster(); r.Version > c.roster.Load().Version {
		c.jobs.replace(c.roster.Load(), index)
		c.adopt(r)
	}
	c.leases.setFollowsAll(c.unlogged.afterApply())
	c.leases.setApplied(index)
	c.broadcastState()
}

func (z groupZero) Snapshot() []byte {
	index, data := z.Replica.Snapshot()
	return append(varint.Append(nil, index), data...)
}

func (z groupZero) Restore(snapshot []byte) error {
	d := z.definitions
	d.applying.Lock()
	defer d.applying.Unlock()
	r := varint.NewReader(snapshot)
	index := r.Uint()
	if d.Joined() && index <= d.Applied() {
		return nil
	}
	if err := d.Restore(index, bytes.Clone(r.Rest())); err != nil {
		return err
	}
	d.proposals.skipped()
	d.afterApply(index)
	return nil
}
