package broker

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Resource is something whose shortage blocks publishers.
type Resource string

// The resources.
const (
	Disk   Resource = "disk"
	Memory Resource = "memory"
	// Lease is a cluster member's assurance that its definitions are current.
	Lease Resource = "lease"
)

type alarms struct {
	mu      sync.Mutex
	current atomic.Pointer[Alarm]
}

// Alarm is a shortage, during which front ends take no publishes.
type Alarm struct {
	Resources []Resource
	// Changed is closed when this Alarm no longer describes the node.
	Changed chan struct{}
}

// Reason says what is short, in the words that RabbitMQ's clients know.
func (a *Alarm) Reason() string {
	var names []string
	for _, r := range a.Resources {
		if r != Lease {
			names = append(names, string(r))
		}
	}
	shortage := "low on " + strings.Join(names, " & ")
	switch {
	case len(names) == len(a.Resources):
		return shortage
	case len(names) > 0:
		return shortage + ", and " + outOfTouch
	}
	return outOfTouch
}

// Alarm returns the current shortage, or nil.
func (b *Broker) Alarm() *Alarm {
	// The cluster ends this alarm. It may be late to raise it, as after a pause of the process.
	if !b.holdsLease() {
		b.SetAlarm(Lease, true)
	}
	return b.alarms.current.Load()
}

// SetAlarm says whether a resource is short, and reports whether that is news.
func (b *Broker) SetAlarm(resource Resource, short bool) bool {
	b.alarms.mu.Lock()
	defer b.alarms.mu.Unlock()
	old := b.alarms.current.Load()
	var resources []Resource
	if old != nil {
		resources = old.Resources
	}
	if slices.Contains(resources, resource) == short {
		return false
	}
	resources = slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool { return r == resource })
	if short {
		resources = append(resources, resource)
	}
	var next *Alarm
	if len(resources) > 0 {
		next = &Alarm{Resources: resources, Changed: make(chan struct{})}
	}
	b.alarms.current.Store(next)
	if old != nil {
		close(old.Changed)
	}
	b.announceAlarm(resource, short)
	return true
}
