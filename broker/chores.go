package broker

import "sync"

// maxChores is how many changes of definitions the node makes at once for itself.
// It is enough to share each write among many. With no bound, thousands of queues
// that expire together would all time out, try again together, and starve the node.
const maxChores = 250

// chores is the background work that waits for its turn.
type chores struct {
	mu      sync.Mutex
	waiting []func()
	running int
}

// inTurn runs work in the background, unless the Broker has closed by then. It never blocks.
func (b *Broker) inTurn(work func()) {
	b.chores.mu.Lock()
	defer b.chores.mu.Unlock()
	b.chores.waiting = append(b.chores.waiting, work)
	b.startChore()
}

// startChore starts the first that waits, if there is room. It needs chores.mu.
func (b *Broker) startChore() {
	c := &b.chores
	if len(c.waiting) == 0 || c.running == maxChores {
		return
	}
	work := c.waiting[0]
	c.waiting[0] = nil
	c.waiting = c.waiting[1:]
	c.running++
	b.later(0, func() {
		work()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running--
		b.startChore()
	})
}
