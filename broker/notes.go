package broker

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

// The methods here are the first step of an update. They change nothing that a publisher reads.

// draft is the changes that an update has prepared for one vhost.
type draft struct {
	vhost *vhost
	// These hold what the names that change will mean. A deleted one has nil.
	exchanges       map[string]*exchange
	queues          map[string]*Queue
	hidden          map[uint64]*Queue
	policiesChanged bool
}

// latest looks a name up as of the changes so far.
func latest[K comparable, T any](table, changes map[K]*T, name K) *T {
	if meaning, changed := changes[name]; changed {
		return meaning
	}
	return table[name]
}

func (d *draft) exchange(name string) *exchange { return latest(d.vhost.exchanges, d.exchanges, name) }
func (d *draft) queue(name string) *Queue       { return latest(d.vhost.queues, d.queues, name) }

// find returns the queue that def, which may be hidden, describes.
func (d *draft) find(def *meta.Queue) *Queue {
	if def.Deletion != nil {
		return latest(d.vhost.hidden, d.hidden, def.ID)
	}
	return d.queue(def.Name)
}

// set makes q, which may be nil, the queue that def describes.
func (d *draft) set(def *meta.Queue, q *Queue) {
	if def.Deletion != nil {
		d.hidden[def.ID] = q
	} else {
		d.queues[def.Name] = q
	}
}

func (u *update) draftOf(name string) *draft {
	v := latest(u.vhosts, u.newVHosts, name)
	d := u.drafts[v]
	if d == nil {
		d = &draft{vhost: v, exchanges: map[string]*exchange{}, queues: map[string]*Queue{}, hidden: map[uint64]*Queue{}}
		u.drafts[v] = d
	}
	return d
}

// underLock has do run in the update's first hold of Broker.mu, while no publisher routes.
func (u *update) underLock(do func()) {
	u.stopsPublishers = true
	u.besidePublishers(do)
}

// besidePublishers is underLock for a change to what publishers never read.
func (u *update) besidePublishers(do func()) {
	u.together = append(u.together, func(s side) {
		if s == primary {
			do()
		}
	})
}

func (u *update) note(change meta.Change) {
	deleted := change.Deleted
	switch o := change.Object.(type) {
	case meta.VHost:
		u.noteVHost(o, deleted)
	case meta.Exchange:
		u.noteExchange(o, deleted)
	case meta.Queue:
		u.noteQueue(o, deleted)
	case meta.Binding:
		u.noteBinding(change)
		u.countEventBindings(change)
	case meta.User:
		u.underLock(u.users.Prepare(change))
		if deleted {
			u.noteDeletedUser(o.Name)
		}
	case meta.Permission:
		u.underLock(u.users.Prepare(change))
		u.changedPermissions[o.User] = true
	case meta.TopicPermission:
		u.underLock(u.users.Prepare(change))
	case meta.Policy:
		d := u.draftOf(o.VHost)
		d.vhost.policies.Apply(o, deleted)
		d.policiesChanged = true
	case meta.Parameter:
		u.noteParameter(o, deleted)
	}
}

func (u *update) noteVHost(def meta.VHost, deleted bool) {
	v := latest(u.vhosts, u.newVHosts, def.Name)
	switch {
	case deleted:
		u.newVHosts[def.Name] = nil
		u.evictions = append(u.evictions, eviction{
			reason:  fmt.Sprintf("vhost '%s' is deleted", def.Name),
			affects: func(s *Session) bool { return s.vhost == v },
		})
	case v != nil:
		u.underLock(func() { v.def = def })
	default:
		u.newVHosts[def.Name] = &vhost{
			def:       def,
			names:     newNames(),
			standby:   newNames(),
			hidden:    map[uint64]*Queue{},
			handovers: map[string]*Handover{},
		}
	}
}

func (u *update) noteDeletedUser(name string) {
	u.evictions = append(u.evictions, eviction{
		reason:  fmt.Sprintf("user '%s' is deleted", name),
		affects: func(s *Session) bool { return s.User() == name && s.principal.IsBuiltIn() },
	})
}

func (u *update) noteExchange(def meta.Exchange, deleted bool) {
	d := u.draftOf(def.VHost)
	if deleted {
		if x := d.exchange(def.Name); x != nil {
			d.exchanges[def.Name] = nil
			u.removed[x] = true
			u.noteStaged(x)
		}
		return
	}
	matcher, err := route.New[destination](def.Type, def.Arguments)
	if err != nil {
		u.failOpen(exchangeIn(def.VHost, def.Name), err)
		return
	}
	kind := route.MatchingKind(def.Type, def.Arguments)
	x := &exchange{def: def, kind: kind, picksOne: route.PicksOne(kind), stage: stageFor(def)}
	x.matcher = matcher
	x.standby.matcher, _ = route.New[destination](def.Type, def.Arguments) // it has just made the same
	d.exchanges[def.Name] = x
	u.created[x] = true
	u.noteStaged(x)
}

func (u *update) noteStaged(x *exchange) {
	if x != nil && x.stage != nil {
		u.staged[x] = true
		u.stopsPublishers = u.stopsPublishers || x.stage.hasState()
	}
}

func (u *update) noteQueue(def meta.Queue, deleted bool) {
	d := u.draftOf(def.VHost)
	if deleted {
		u.noteDeletedQueue(d, &def)
		return
	}
	if q := u.takeBack(d, &def); q != nil {
		d.set(&def, q)
		return
	}
	q := &Queue{broker: u.Broker, vhost: d.vhost, def: def, installed: u.installed}
	q.def.Deletion = nil
	q.deletion.Store(def.Deletion)
	d.set(&def, q)
	u.opened = append(u.opened, q)
	if def.Deletion != nil {
		u.deletions[q] = def.Deletion
	}
	if name, delays := def.Delays(); delays {
		q.delaysFor = d.exchange(name)
	}
	if x := q.delaysFor; x != nil {
		u.underLock(func() {
			if q.queue != nil {
				x.owned = append(x.owned, q)
			}
		})
	}
}

func (u *update) noteDeletedQueue(d *draft, def *meta.Queue) {
	q := d.find(def)
	if q == nil {
		return
	}
	d.set(def, nil)
	u.deleted = append(u.deleted, q)
	u.leaving[q.def.ID] = departure{queue: q, wasHidden: def.Deletion != nil, place: len(u.deleted) - 1}
	delete(u.deletions, q)
	if x := q.delaysFor; x != nil {
		u.underLock(func() { x.owned = slices.DeleteFunc(x.owned, func(other *Queue) bool { return other == q }) })
	}
}

// bindingChange is the change of a binding whose ends have been looked up.
type bindingChange struct {
	meta.Change
	source *exchange
	to     destination
}

func (u *update) noteBinding(change meta.Change) {
	def := change.Object.(meta.Binding)
	d := u.draftOf(def.VHost)
	c := bindingChange{Change: change, source: d.exchange(def.Source)}
	if def.ToExchange {
		c.to.exchange = d.exchange(def.Destination)
	} else {
		c.to.queue = d.queue(def.Destination)
	}
	if c.source != nil && c.to != (destination{}) {
		u.bindings = append(u.bindings, c)
		u.noteStaged(c.source)
	}
}

// apply is an edit of one side.
func (c *bindingChange) apply(s side) {
	def := c.Object.(meta.Binding)
	matcher := c.source.routesOn(s).matcher
	if c.Deleted {
		matcher.Unbind(def.Key, def.Arguments, c.to)
	} else {
		matcher.Bind(def.Key, def.Arguments, c.to)
	}
}

func (u *update) noteParameter(p meta.Parameter, deleted bool) {
	switch p.Component {
	case VHostLimitsComponent:
		v := u.draftOf(p.VHost).vhost
		limits := parseVHostLimits(p.Value, deleted)
		u.besidePublishers(func() { v.limits = limits })
	case markComponent:
		u.noteMark(p, deleted)
	case HandoverComponent:
		d := u.draftOf(p.VHost)
		handover := ParseHandover(p)
		u.noteStaged(d.exchange(p.Name))
		if deleted {
			u.underLock(func() { delete(d.vhost.handovers, p.Name) })
		} else {
			u.underLock(func() { d.vhost.handovers[p.Name] = &handover })
		}
	}
}
