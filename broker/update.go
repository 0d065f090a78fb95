package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
)

// One list of changes may be an import of 50,000 queues, or a policy that must
// be matched against as many. Publishers cannot wait for that, so an update holds
// Broker.mu only to install what it has prepared. Updates never overlap and
// nothing else changes the tables, so it can read them without the lock. Each hold
// changes both copies of the tables, while publishers route by the other (readers.go).
//
//  1. Without the lock it notes what each name will mean (notes.go), matches new
//     queues and exchanges against the policies, opens the queues, and gives the
//     new exchanges their bindings. No publisher can reach any of these yet.
//  2. In one hold of the lock it installs the names, and all else that must change
//     as one: users, permissions, marks, and the bindings that a stage has fixed.
//  3. It edits the exchanges that were there before, in order, and lets waiting
//     readers in after every editsPerHold. A short list is done in the same hold.
//  4. Without the lock it reconfigures the queues whose policy has changed, and
//     ends the deleted ones.
//
// For example, an import brings 50,000 queues, each bound to amq.topic. They are
// opened with no lock, and named in one hold. The 50,000 bindings are edits of an
// exchange that was there before, and take 49 holds of about a millisecond each.

const (
	// editsPerHold take about a millisecond.
	editsPerHold = 1024
	// pickingEditCost is how many other edits take as long as one on a hash ring.
	pickingEditCost = 64
)

// update is the application of one list of changes.
type update struct {
	*Broker
	// newVHosts holds what the names that change will mean. A deleted one has nil.
	newVHosts map[string]*vhost
	drafts    map[*vhost]*draft
	// installed is closed once the tables show all of the update.
	installed chan struct{}

	opened, deleted []*Queue
	// leaving has the deleted queues by id, since one may come back hidden, or restored (hidden.go).
	leaving map[uint64]departure
	// deletions has the Deletion that each such queue ends up with, which is nil if it is restored.
	deletions map[*Queue]*meta.Deletion
	// created and removed hold exchanges.
	created, removed map[*exchange]bool
	bindings         []bindingChange

	// together is for the first hold of the lock, and edits may take several.
	together []func(side)
	edits    []edit
	// stopsPublishers says that the first hold changes something of which they have no second copy.
	stopsPublishers bool

	evictions []eviction
	// changedPermissions holds the users whose permissions changed.
	changedPermissions map[string]bool
	// staged holds the exchanges whose stages must follow.
	staged map[*exchange]bool
}

type edit struct {
	cost int
	do   func(side)
}

// apply is the callback of the metadata log.
func (b *Broker) apply(changes []meta.Change) {
	if invariant.Enabled {
		if b.applying.Swap(true) {
			invariant.Failf("two lists of changes are being applied at once")
		}
		defer b.applying.Store(false)
	}
	u := &update{
		Broker:             b,
		newVHosts:          map[string]*vhost{},
		drafts:             map[*vhost]*draft{},
		installed:          make(chan struct{}),
		leaving:            map[uint64]departure{},
		deletions:          map[*Queue]*meta.Deletion{},
		created:            map[*exchange]bool{},
		removed:            map[*exchange]bool{},
		changedPermissions: map[string]bool{},
		staged:             map[*exchange]bool{},
	}
	for _, change := range changes {
		u.note(change)
	}
	u.deleted = slices.DeleteFunc(u.deleted, func(q *Queue) bool { return q == nil })
	u.openQueues()
	u.prepareDeletions()
	u.prepareBindings()
	u.prepareExchanges()

	confirms, observers := u.install()
	if invariant.Enabled {
		u.check()
	}

	for _, confirm := range confirms {
		confirm()
	}
	for v, d := range u.drafts {
		if d.policiesChanged {
			u.reconfigureQueues(v)
		}
	}
	for _, q := range u.deleted {
		if q.queue != nil {
			q.end()
		}
	}
	u.followDeletions()
	for x := range u.removed {
		b.noteChange(x)
	}
	for _, e := range u.evictions {
		b.evict(e)
	}
	b.reviewConsumers(u.changedPermissions)
	changes = withoutHidden(changes)
	for _, changed := range observers {
		changed(changes)
	}
}

func (u *update) openQueues() {
	for _, q := range u.opened {
		if err := q.open(); err != nil {
			u.failOpen(q.resource(), err)
			d := u.drafts[q.vhost]
			if d.queues[q.def.Name] == q {
				d.queues[q.def.Name] = nil
			}
			if d.hidden[q.def.ID] == q {
				d.hidden[q.def.ID] = nil
			}
			delete(u.deletions, q)
		}
	}
}

// failOpen notes a definition that this node cannot serve. At start-up it is
// fatal, since going on would drop the messages behind it.
func (b *Broker) failOpen(what resource, err error) {
	err = fmt.Errorf("cannot open %v: %w", what, err)
	b.log.Error("a definition cannot be served", "error", err)
	b.openError = cmp.Or(b.openError, err)
}

func (u *update) prepareBindings() {
	for i := range u.bindings {
		c := &u.bindings[i]
		x := c.source
		switch {
		case u.removed[x]: // its bindings go with its matcher
		case c.to.queue != nil && c.to.queue.queue == nil: // it could not be opened
		case u.created[x]:
			c.apply(primary)
			c.apply(standby)
		case x.checkBindingsMayChange() != nil:
			u.together = append(u.together, c.apply)
		case x.picksOne:
			u.edits = append(u.edits, edit{cost: pickingEditCost, do: c.apply})
		default:
			u.edits = append(u.edits, edit{cost: 1, do: c.apply})
		}
	}
}

// prepareExchanges gives new exchanges their policies, and finds the others whose policy changes.
func (u *update) prepareExchanges() {
	for v, d := range u.drafts {
		for _, x := range d.exchanges {
			if x != nil && x.def.Name != "" {
				matched := v.policies.Match(x.def.Name, policy.Exchange)
				x.configure(primary, matched)
				x.configure(standby, matched)
			}
		}
		if !d.policiesChanged {
			continue
		}
		for _, x := range v.exchanges {
			if x.def.Name == "" || u.removed[x] {
				continue
			}
			if matched := v.policies.Rematch(x.matched, x.def.Name, policy.Exchange); matched != x.matched {
				u.edits = append(u.edits, edit{cost: 1, do: func(s side) { x.configure(s, matched) }})
			}
		}
	}
}

// install is steps 2 and 3. It returns the confirms that need wait no longer, and the observers to tell.
func (u *update) install() (confirms []func(), observers []func([]meta.Change)) {
	defer close(u.installed)
	detour := standby
	if u.stopsPublishers {
		detour = locked
	}
	edits := u.takeEdits()
	u.readers.change(&u.mu, detour, func(s side) {
		u.installTogether(s)
		if s == primary {
			for x := range u.staged {
				confirms = append(confirms, x.stage.follow(u.Broker, x)...)
			}
			observers = u.observers
		}
		u.installEdits(s, edits)
	})
	for len(u.edits) > 0 {
		edits = u.takeEdits()
		u.readers.change(&u.mu, standby, func(s side) { u.installEdits(s, edits) })
	}
	return confirms, observers
}

func (u *update) installTogether(s side) {
	if s == primary {
		rename(u.vhosts, u.newVHosts)
	}
	for v, d := range u.drafts {
		rename(v.namesOn(s).exchanges, d.exchanges)
		rename(v.namesOn(s).queues, d.queues)
		if s == primary {
			rename(v.hidden, d.hidden)
		}
	}
	for _, do := range u.together {
		do(s)
	}
}

// takeEdits returns the edits of the next hold.
func (u *update) takeEdits() []edit {
	n := 0
	for spent := 0; n < len(u.edits) && spent < editsPerHold; n++ {
		spent += u.edits[n].cost
	}
	taken := u.edits[:n]
	u.edits = u.edits[n:]
	return taken
}

func (u *update) installEdits(s side, edits []edit) {
	if s == primary {
		u.version++
	}
	for _, e := range edits {
		e.do(s)
	}
}

// rename gives names their new meanings, and removes those that have none.
func rename[K comparable, T any](table, changes map[K]*T) {
	for name, meaning := range changes {
		if meaning == nil {
			delete(table, name)
		} else {
			table[name] = meaning
		}
	}
}

// reconfigureQueues follows a change of v's policies.
func (u *update) reconfigureQueues(v *vhost) {
	for _, q := range v.queues {
		if q.installed == u.installed || q.delaysFor != nil { // it is new, or out of the policies' reach
			continue
		}
		was := q.settings.Load().Matched
		if matched := v.policies.Rematch(was, q.def.Name, q.def.Type); matched != was {
			q.configure(q.resolve(matched))
		}
	}
	v.policies.EndUpdate()

	// A letter that met the old settings meanwhile waits for the next version.
	u.mu.Lock()
	defer u.mu.Unlock()
	u.version++
}

// check asserts that the tables mirror the log's state, and that no queue is about to end while it is defined.
func (u *update) check() {
	if u.openError != nil {
		return
	}
	u.View(func(s *meta.State) {
		if len(u.vhosts) != s.Total(meta.KindVHost) || u.users.Count() != s.Total(meta.KindUser) {
			invariant.Failf("the tables have %d vhosts and %d users, unlike the definitions", len(u.vhosts), u.users.Count())
		}
		for v := range u.drafts {
			name := v.def.Name
			mirrored := len(v.queues) == s.Count(meta.KindQueue, name) && len(v.exchanges) == s.Count(meta.KindExchange, name)
			if len(v.standby.queues) != len(v.queues) || len(v.standby.exchanges) != len(v.exchanges) {
				invariant.Failf("the two copies of the names in vhost %q differ", name)
			}
			if u.vhosts[name] == v && !mirrored {
				invariant.Failf("vhost %q has %d queues and %d exchanges, unlike its definitions", name, len(v.queues), len(v.exchanges))
			}
		}
		for _, q := range u.deleted {
			if def, defined := s.QueueByID(q.def.ID); defined && def.VHost == q.def.VHost && def.Name == q.def.Name {
				invariant.Failf("%v is to lose its messages, and is still defined", q.resource())
			}
		}
	})
}
