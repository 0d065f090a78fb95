package meta

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/route"
)

// State is the set of all definitions. Its listings run in creation order.
type State struct {
	// slots holds chains of entries by the hash of what identifies them. With
	// the keys themselves it would be larger than the objects.
	slots  map[uint64]*entry
	groups map[group]map[*entry]struct{}
	totals map[Kind]int
	queues map[uint64]*entry // by id
	// blocks holds the open ones by token, and unlogged their entries. lastUnlogged
	// counts those, and differs between replicas.
	blocks       map[uint64]Block
	unlogged     map[uint64]map[*entry]struct{}
	lastUnlogged uint64
	mark
}

// mark is what a state holds besides its objects.
type mark struct {
	counters
	// joined is set once commands come through Apply, and applied is their last index.
	joined  bool
	applied uint64
	lineage Lineage
}

type counters struct{ lastSerial, lastQueueID uint64 }

// entry is an object in the state. Only its place in a chain changes: a
// replacement is a new entry with the same serial.
type entry struct {
	serial  uint64 // creation order, and the key on disk
	object  Object
	durable bool
	block   uint64 // the token of its Block, or zero if it is logged
	next    *entry // in its slot
}

func bySerial(a, b *entry) int { return cmp.Compare(a.serial, b.serial) }

// group is an index: the entries that stand in one relation to one name.
type group struct {
	relation    relation
	kind        Kind
	vhost, name string
}

type relation uint8

const (
	inVHost relation = iota // the objects of a kind in a vhost
	leaving                 // the bindings from an exchange
	needing                 // the bindings to an exchange or queue, an exchange's delayed messages, a user's permissions
)

func (r relation) of(k key) group {
	return group{relation: r, kind: k.kind, vhost: k.vhost, name: k.name}
}

func kindIn(kind Kind, vhost string) group { return group{relation: inVHost, kind: kind, vhost: vhost} }

func groupsOf(o Object) []group {
	k := o.key()
	home := kindIn(k.kind, k.vhost)
	switch o := o.(type) {
	case Queue:
		if exchange, owned := o.owningExchange(); owned {
			return []group{home, needing.of(Exchange{VHost: o.VHost, Name: exchange}.key())}
		}
	case Binding:
		return []group{home, leaving.of(o.source()), needing.of(o.destination())}
	case Permission, TopicPermission:
		return []group{home, needing.of(User{Name: k.name}.key())}
	}
	return []group{home}
}

var slotSeed = maphash.MakeSeed()

func (k key) slot() uint64 { return maphash.Comparable(slotSeed, k) }

func slotOf(o Object) uint64 {
	if b, ok := o.(Binding); ok {
		return b.key().slot() + route.HashArguments(b.Arguments)
	}
	return o.key().slot()
}

func newState() *State {
	return &State{
		slots:    map[uint64]*entry{},
		groups:   map[group]map[*entry]struct{}{},
		totals:   map[Kind]int{},
		queues:   map[uint64]*entry{},
		blocks:   map[uint64]Block{},
		unlogged: map[uint64]map[*entry]struct{}{},
	}
}

// named returns the entry with key k, which is not a binding's, or nil.
func (s *State) named(k key) *entry {
	for e := s.slots[k.slot()]; e != nil; e = e.next {
		if e.object.key() == k {
			return e
		}
	}
	return nil
}

// find returns the entry that o identifies, or nil.
func (s *State) find(o Object) *entry {
	b, ok := o.(Binding)
	if !ok {
		return s.named(o.key())
	}
	for e := s.slots[slotOf(o)]; e != nil; e = e.next {
		if e.object.key() == b.key() && wire.Equal(e.object.(Binding).Arguments, b.Arguments) {
			return e
		}
	}
	return nil
}

// members returns the entries of the groups, oldest first, each once.
func (s *State) members(groups ...group) []*entry {
	var entries []*entry
	for _, g := range groups {
		entries = slices.AppendSeq(slices.Grow(entries, len(s.groups[g])), maps.Keys(s.groups[g]))
	}
	slices.SortFunc(entries, bySerial)
	return slices.Compact(entries)
}

// swap takes out one entry and puts in another. Either may be nil.
func (s *State) swap(out, in *entry) {
	if out != nil {
		s.unlink(out)
	}
	if in != nil {
		s.link(in)
	}
}

func (s *State) link(e *entry) {
	at := slotOf(e.object)
	e.next = s.slots[at]
	s.slots[at] = e
	s.totals[e.object.key().kind]++
	s.indexBlocks(e)
	if q, ok := e.object.(Queue); ok {
		s.queues[q.ID] = e
	}
	for _, g := range groupsOf(e.object) {
		if s.groups[g] == nil {
			s.groups[g] = map[*entry]struct{}{}
		}
		s.groups[g][e] = struct{}{}
	}
}

func (s *State) unlink(e *entry) {
	at := slotOf(e.object)
	switch before := s.slots[at]; {
	case before != e:
		for before.next != e {
			before = before.next
		}
		before.next = e.next
	case e.next != nil:
		s.slots[at] = e.next
	default:
		delete(s.slots, at)
	}
	s.totals[e.object.key().kind]--
	s.unindexBlocks(e)
	if q, ok := e.object.(Queue); ok {
		delete(s.queues, q.ID)
	}
	for _, g := range groupsOf(e.object) {
		delete(s.groups[g], e)
		if len(s.groups[g]) == 0 {
			delete(s.groups, g)
		}
	}
}

// entries returns all entries, oldest first.
func (s *State) entries() []*entry {
	var homes []group
	for g := range s.groups {
		if g.relation == inVHost {
			homes = append(homes, g)
		}
	}
	return s.members(homes...)
}

// creations returns the changes that build s from nothing.
func (s *State) creations() []Change {
	entries := s.entries()
	changes := make([]Change, len(entries))
	for i, e := range entries {
		changes[i] = Change{Object: e.object}
	}
	return changes
}
