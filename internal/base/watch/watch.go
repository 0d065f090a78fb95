// Package watch lets a periodic reader look at the things that have changed
// instead of at all of them, so that an idle node's work does not grow with its queues.
//
// It starts no goroutine. A List's lock is a leaf, so Note may be called under any other.
package watch

import (
	"sync"
	"sync/atomic"
)

// sweepStep is how many items Take adds to those that were noted.
const sweepStep = 128

// Source is a queue that tells when its counts may have changed.
type Source interface {
	// Watch registers a callback, which may run under the queue's lock and must not block.
	Watch(changed func())
}

// Flag says whether an item is in a List.
type Flag struct{ noted atomic.Bool }

// List gathers the items that have changed, each once.
type List[T any] struct {
	mu    sync.Mutex
	noted []noted[T]
	// unswept belongs to the caller of Take.
	unswept []T
}

type noted[T any] struct {
	item T
	flag *Flag
}

// Note adds an item, with its own flag. For one that is in the list, it costs an atomic load.
func (l *List[T]) Note(item T, flag *Flag) {
	if flag.noted.Load() {
		return
	}
	wasNoted := flag.noted.Swap(true)
	if wasNoted {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noted = append(l.noted, noted[T]{item: item, flag: flag})
}

// Take empties the list. It is for one goroutine, which must read the items afterwards.
//
// It also returns the next few of all items, round robin, so that a change which
// nobody noted is still seen, though late. Those may be repeats, or gone by now.
func (l *List[T]) Take(all func() []T) []T {
	l.mu.Lock()
	taken := l.noted
	l.noted = nil
	l.mu.Unlock()

	if len(l.unswept) == 0 {
		l.unswept = all()
	}
	step := l.unswept[:min(len(l.unswept), sweepStep)]
	items := append(make([]T, 0, len(step)+len(taken)), step...)
	clear(step)
	l.unswept = l.unswept[len(step):]
	for _, n := range taken {
		n.flag.noted.Store(false)
		items = append(items, n.item)
	}
	return items
}
