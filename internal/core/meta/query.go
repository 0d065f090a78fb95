package meta

import "iter"

func lookup[T Object](s *State, like T) (T, bool) {
	if e := s.find(like); e != nil {
		return e.object.(T), true
	}
	var none T
	return none, false
}

func list[T Object](s *State, groups ...group) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, e := range s.members(groups...) {
			if o, ok := e.object.(T); ok && !yield(o) {
				return
			}
		}
	}
}

// Current returns the object that like identifies.
func (s *State) Current(like Object) (Object, bool) { return lookup(s, like) }

// Identity returns a comparable value that is the same for all versions of one object.
func Identity(o Object) any { return o.key() }

// Dependents returns what would go with the object that like identifies, and what may follow:
// the auto-delete exchanges that would lose a binding, what needs those, and so on.
func Dependents(s *State, like Object) (certain, possible []Object) {
	e := s.find(like)
	if e == nil {
		return nil, nil
	}
	seen := map[key]bool{e.object.key(): true}
	dependents := s.dependents(e.object.key())
	for _, d := range dependents {
		certain = append(certain, d.object)
		seen[d.object.key()] = true
	}
	for pending := append(dependents, e); len(pending) > 0; pending = pending[1:] {
		b, isBinding := pending[0].object.(Binding)
		if !isBinding || seen[b.source()] {
			continue
		}
		seen[b.source()] = true
		if source, _ := s.Exchange(b.VHost, b.Source); source.AutoDelete {
			for _, d := range s.members(needing.of(b.source())) {
				possible = append(possible, d.object)
				pending = append(pending, d)
			}
			possible = append(possible, source)
		}
	}
	return certain, possible
}

// VHost returns the vhost of that name.
func (s *State) VHost(name string) (VHost, bool) { return lookup(s, VHost{Name: name}) }

// Exchange returns the exchange of that name.
func (s *State) Exchange(vhost, name string) (Exchange, bool) {
	return lookup(s, Exchange{VHost: vhost, Name: name})
}

// Queue returns the queue of that name.
func (s *State) Queue(vhost, name string) (Queue, bool) {
	return lookup(s, Queue{VHost: vhost, Name: name})
}

// QueueByID returns the queue that has an id, even if it is deleted and kept for an undo.
func (s *State) QueueByID(id uint64) (Queue, bool) {
	if e := s.queues[id]; e != nil {
		return e.object.(Queue), true
	}
	return Queue{}, false
}

// Binding returns the binding that equals like, with its arguments as declared.
func (s *State) Binding(like Binding) (Binding, bool) { return lookup(s, like) }

// User returns the user of that name.
func (s *State) User(name string) (User, bool) { return lookup(s, User{Name: name}) }

// Permission returns a user's permission in a vhost.
func (s *State) Permission(user, vhost string) (Permission, bool) {
	return lookup(s, Permission{User: user, VHost: vhost})
}

// TopicPermission returns a user's permission on a topic exchange.
func (s *State) TopicPermission(user, vhost, exchange string) (TopicPermission, bool) {
	return lookup(s, TopicPermission{User: user, VHost: vhost, Exchange: exchange})
}

// Policy returns the policy or operator policy of that name.
func (s *State) Policy(vhost, name string, operator bool) (Policy, bool) {
	return lookup(s, Policy{VHost: vhost, Name: name, Operator: operator})
}

// Parameter returns the parameter of that name.
func (s *State) Parameter(vhost, component, name string) (Parameter, bool) {
	return lookup(s, Parameter{VHost: vhost, Component: component, Name: name})
}

// VHosts lists the vhosts.
func (s *State) VHosts() iter.Seq[VHost] { return list[VHost](s, kindIn(KindVHost, "")) }

// Users lists the users.
func (s *State) Users() iter.Seq[User] { return list[User](s, kindIn(KindUser, "")) }

// Exchanges lists a vhost's exchanges.
func (s *State) Exchanges(vhost string) iter.Seq[Exchange] {
	return list[Exchange](s, kindIn(KindExchange, vhost))
}

// Queues lists a vhost's queues.
func (s *State) Queues(vhost string) iter.Seq[Queue] { return list[Queue](s, kindIn(KindQueue, vhost)) }

// Bindings lists a vhost's bindings. Those of the default exchange are implied
// and not stored.
func (s *State) Bindings(vhost string) iter.Seq[Binding] {
	return list[Binding](s, kindIn(KindBinding, vhost))
}

// BindingsFrom lists the bindings whose source is exchange.
func (s *State) BindingsFrom(vhost, exchange string) iter.Seq[Binding] {
	return list[Binding](s, leaving.of(Exchange{VHost: vhost, Name: exchange}.key()))
}

// BindingsTo lists the bindings that lead to a queue or an exchange.
func (s *State) BindingsTo(vhost, destination string, toExchange bool) iter.Seq[Binding] {
	b := Binding{VHost: vhost, Destination: destination, ToExchange: toExchange}
	return list[Binding](s, needing.of(b.destination()))
}

// Permissions lists the permissions in a vhost.
func (s *State) Permissions(vhost string) iter.Seq[Permission] {
	return list[Permission](s, kindIn(KindPermission, vhost))
}

// PermissionsOf lists a user's permissions.
func (s *State) PermissionsOf(user string) iter.Seq[Permission] {
	return list[Permission](s, needing.of(User{Name: user}.key()))
}

// TopicPermissions lists the topic permissions in a vhost.
func (s *State) TopicPermissions(vhost string) iter.Seq[TopicPermission] {
	return list[TopicPermission](s, kindIn(KindTopicPermission, vhost))
}

// TopicPermissionsOf lists a user's topic permissions.
func (s *State) TopicPermissionsOf(user string) iter.Seq[TopicPermission] {
	return list[TopicPermission](s, needing.of(User{Name: user}.key()))
}

// Policies lists a vhost's policies and operator policies.
func (s *State) Policies(vhost string) iter.Seq[Policy] {
	return list[Policy](s, kindIn(KindPolicy, vhost))
}

// Parameters lists a vhost's parameters, or the global ones if vhost is empty.
func (s *State) Parameters(vhost string) iter.Seq[Parameter] {
	return list[Parameter](s, kindIn(KindParameter, vhost))
}

// Count returns the number of objects of a kind in a vhost, in constant time.
func (s *State) Count(kind Kind, vhost string) int { return len(s.groups[kindIn(kind, vhost)]) }

// CountBindingsFrom returns the number of bindings whose source is exchange, in
// constant time.
func (s *State) CountBindingsFrom(vhost, exchange string) int {
	return len(s.groups[leaving.of(Exchange{VHost: vhost, Name: exchange}.key())])
}

// Serial counts the objects that were ever created. One that is created later has a higher one.
func (s *State) Serial() uint64 { return s.lastSerial }

// Total returns the number of objects of a kind in all vhosts, in constant time.
// Unlike Count, it includes the queues that are deleted and kept for an undo.
func (s *State) Total(kind Kind) int {
	if kind == KindQueue {
		return s.totals[KindQueue] + s.totals[kindHiddenQueue]
	}
	return s.totals[kind]
}
