package broker

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// The methods here are the administrator's. They check no permission: a front
// end offers them only to users with the right tags.

// Editor makes the administrator's changes in someone's name. It is no part of the stable API.
type Editor struct {
	broker *Broker
	by     audit.Actor
}

// EditAs returns an Editor. The Broker's own Define, Put and Remove act as
// audit.Broker. It is no part of the stable API.
func (b *Broker) EditAs(by audit.Actor) Editor { return Editor{broker: b, by: by} }

// Define creates or replaces objects in one write. It returns, for each, why it
// was refused or nil. A Queue, Exchange or Binding that exists stays as it is,
// and is refused unless it is equivalent.
func (b *Broker) Define(objects ...meta.Object) (refusals []error, err error) {
	return b.EditAs(audit.Broker).Define(objects...)
}

// Put is Define for one object.
func (b *Broker) Put(o meta.Object) error { return b.EditAs(audit.Broker).Put(o) }

// Remove deletes what o identifies, with all that depends on it, and reports
// whether it existed.
func (b *Broker) Remove(o meta.Object) (existed bool, err error) {
	return b.EditAs(audit.Broker).Remove(o)
}

// Define is the Broker's.
func (e Editor) Define(objects ...meta.Object) (refusals []error, err error) {
	b := e.broker
	refusals = make([]error, len(objects))
	var commands, implied []meta.Command
	var places []int // of each command's object in objects
	exchangeTypes := map[resource]string{}
	defaultTypes := map[string]string{}
	b.View(func(s *meta.State) {
		for v := range s.VHosts() {
			defaultTypes[v.Name] = v.DefaultQueueType
		}
	})
	for i, o := range objects {
		switch def := o.(type) {
		case meta.VHost:
			defaultTypes[def.Name] = def.DefaultQueueType
		case meta.Queue:
			def.Type = cmp.Or(def.Type, b.typeOf(&def, defaultTypes[def.VHost]))
			o = def
		}
		refusals[i] = b.checkObject(o, exchangeTypes)
		if refusals[i] != nil {
			continue
		}
		switch def := o.(type) {
		case meta.Queue:
			o = b.place(def)
		case meta.Exchange:
			implied = append(implied, b.delayQueueOf(def)...)
		case meta.VHost:
			if b.hasEventExchange() && def.Name == b.config.EventVHost {
				implied = append(implied, meta.Put(b.eventExchangeDefinition()))
			}
		}
		commands = append(commands, meta.Put(o))
		places = append(places, i)
	}
	results, err := b.change(e.by, "", append(commands, implied...)...)
	if err != nil {
		return nil, err
	}
	for i, result := range results[:len(commands)] {
		at := places[i]
		switch existing := result.Object.(type) {
		case meta.Queue:
			refusals[at] = b.equivalentQueue(existing, commands[i].Object.(meta.Queue))
		case meta.Exchange:
			refusals[at] = equivalentExchange(existing, objects[at].(meta.Exchange))
		default:
			refusals[at] = refusal(result.Err)
		}
	}
	return refusals, nil
}

// Put is the Broker's.
func (e Editor) Put(o meta.Object) error {
	refusals, err := e.Define(o)
	if err != nil {
		return err
	}
	return refusals[0]
}

// Remove is the Broker's.
func (e Editor) Remove(o meta.Object) (existed bool, err error) {
	if p, isParameter := o.(meta.Parameter); isParameter {
		switch {
		case p.Component == "" && p.Name == MembersParameter:
			return false, errMembersParameter
		case p.Component == HandoverComponent || p.Component == markComponent:
			return false, errorf(Invalid, "component %s is the broker's own", p.Component)
		}
	}
	result, err := e.broker.submit(e.by, meta.Delete(o))
	return result.Changed, err
}

// AddComponent makes parameters of a component acceptable if check passes them.
// It must be called before any front end runs.
func (b *Broker) AddComponent(name string, check func(meta.Parameter) error) {
	b.components[name] = check
}
