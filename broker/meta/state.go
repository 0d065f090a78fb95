package meta

import (
	"cmp"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/broker/route"
	"github.com/siltmq/siltmq/internal/wire"
)

// State is the set of all definitions. Its listings run in creation order.
type State struct {
	// A slot holds several entries only when bindings' arguments collide.
	slots  map[slot][]*entry
	groups map[group]map[*entry]struct{}
	totals map[Kind]int
	queues map[uint64]*entry // by id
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

// entry is an object in the state. It never changes: a replacement is a new
// entry with the same serial.
type entry struct {
	serial  uint64 // creation order, and the key on disk
	object  Object
	durable bool
}

type slot struct {
	key
	arguments uint64
}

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

func (r relation) of(k key) group { return group{r, k.kind, k.vhost, k.name} }

func kindIn(kind Kind, vhost string) group { return group{relation: inVHost, kind: kind, vhost: vhost} }

func groupsOf(o Object) []group {
	k := o.key()
	home := kindIn(k.kind, k.vhost)
	switch o := o.(type) {
	case Queue:
		if exchange, delays := o.Delays(); delays {
			return []group{home, needing.of(Exchange{VHost: o.VHost, Name: exchange}.key())}
		}
	case Binding:
		return []group{home, leaving.of(o.source()), needing.of(o.destination())}
	case Permission, TopicPermission:
		return []group{home, needing.of(User{Name: k.name}.key())}
	}
	return []group{home}
}

func slotOf(o Object) slot {
	if b, ok := o.(Binding); ok {
		return slot{b.key(), route.HashArguments(b.Arguments)}
	}
	return slot{key: o.key()}
}

func newState() *State {
	return &State{
		slots:  map[slot][]*entry{},
		groups: map[group]map[*entry]struct{}{},
		totals: map[Kind]int{},
		queues: map[uint64]*entry{},
	}
}

// named returns the entry with key k, which is not a binding's, or nil.
func (s *State) named(k key) *entry {
	if found := s.slots[slot{key: k}]; len(found) > 0 {
		return found[0]
	}
	return nil
}

// find returns the entry that o identifies, or nil.
func (s *State) find(o Object) *entry {
	b, ok := o.(Binding)
	if !ok {
		return s.named(o.key())
	}
	for _, e := range s.slots[slotOf(o)] {
		if wire.Equal(e.object.(Binding).Arguments, b.Arguments) {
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
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.serial, b.serial) })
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
	s.slots[at] = append(s.slots[at], e)
	s.totals[at.kind]++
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
	if rest := slices.DeleteFunc(s.slots[at], func(x *entry) bool { return x == e }); len(rest) > 0 {
		s.slots[at] = rest
	} else {
		delete(s.slots, at)
	}
	s.totals[at.kind]--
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
