package fakenet

import "time"

// SetDelay delays each later write by a random time up to max. Order is kept.
func (n *Net) SetDelay(max time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.maxDelay = max
}

// Partition is Block in both directions.
func (n *Net) Partition(a, b string) {
	n.Block(a, b)
	n.Block(b, a)
}

// Block silently stalls the bytes from one host to another, until Heal. Dials
// between the two stall either way, since they need both directions.
func (n *Net) Block(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocked[direction{from: from, to: to}] = true
	now := time.Now()
	for c := range n.conns {
		if c.out == (direction{from: to, to: from}) {
			for i := range c.inbound {
				s := &c.inbound[i]
				s.stalled = s.stalled || s.arrives.After(now)
			}
		}
	}
}

// Throttle limits each connection from one host to another to so many bytes a second, until Heal.
func (n *Net) Throttle(from, to string, rate int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rates[direction{from: from, to: to}] = rate
}

// Heal ends all blocks and throttles, and what they held up goes on.
func (n *Net) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for c := range n.conns {
		throttled := n.rates[c.out.back()] > 0
		for i := range c.inbound {
			c.inbound[i].stalled = false
			if throttled {
				c.inbound[i].arrives = now
			}
		}
		c.busyUntil = time.Time{}
		if c.orphaned {
			c.reset()
		}
		c.changed.Broadcast()
	}
	clear(n.blocked)
	clear(n.rates)
	n.changed.Broadcast()
}

// Cut resets the connections between two hosts.
func (n *Net) Cut(a, b string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.out == (direction{from: a, to: b}) || c.out == (direction{from: b, to: a}) {
			c.reset()
		}
	}
}

// Crash resets a host's connections and closes its listeners. Peers that it is
// blocked from learn of that only at Heal. Its Network stays dead, and Host gives a new one.
func (n *Net) Crash(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.hosts, name)
	for c := range n.conns {
		switch {
		case c.out.to == name && n.blocked[c.out.back()]:
			c.orphaned = true
		case c.out.to == name, c.out.from == name:
			c.reset()
		}
	}
	for _, l := range n.listeners {
		if l.host.name == name {
			l.shut()
		}
	}
	n.changed.Broadcast()
}
