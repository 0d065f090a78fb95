package broker

import "sync"

// maxBackgroundChanges is how many changes of definitions the node makes at once for
// itself. It is enough to share each write among many. With no bound, thousands of queues
// that expire together would all time out, try again together, and starve the node.
const maxBackgroundChanges = 250

// backgroundChanges is the queue of those changes. No goroutine exists for one that waits.
type backgroundChanges struct {
	mu      sync.Mutex
	waiting []func()
	running int
}

// inBackground runs a change when there is room, unless the Broker has closed by then. It never blocks.
func (b *Broker) inBackground(change func()) {
	b.background.mu.Lock()
	defer b.background.mu.Unlock()
	b.background.waiting = append(b.background.waiting, change)
	b.startNextChange()
}

// startNextChange starts the first that waits, if there is room. It needs backgroundChanges.mu.
func (b *Broker) startNextChange() {
	c := &b.background
	if len(c.waiting) == 0 || c.running == maxBackgroundChanges {
		return
	}
	change := c.waiting[0]
	c.waiting[0] = nil
	c.waiting = c.waiting[1:]
	c.running++
	b.later(0, func() {
		change()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running--
		b.startNextChange()
	})
}
