package bundle

import (
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	// cacheBytes is about what Raft keeps for followers that lag, which is mostly the same bundles.
	cacheBytes = 16 << 20
	// Lifetime is how long a Cache keeps a small bundle that newer ones have not pushed out.
	Lifetime = 2 * time.Second
	// lifetimePerMiB allows for the time that a large one takes to be sent and stored.
	lifetimePerMiB = 100 * time.Millisecond
)

// Lifetime returns how long a Cache keeps b, unless newer ones push it out.
func (b *Bundle) Lifetime() time.Duration {
	return max(Lifetime, time.Duration(b.Size()>>20)*lifetimePerMiB)
}

// Cache holds the bundles that have lately reached a node, until the entries that
// name them follow. The zero value is empty, and it is safe for concurrent use.
type Cache struct {
	mu     sync.Mutex
	byID   map[ID]*Bundle
	oldest []*Bundle // in order of arrival
	bytes  int
	// added is closed at the next Add, if anyone waits for that.
	added chan struct{}
}

// Receive decodes a bundle and adds it. If the cache has one of that ID it returns
// that, so that all its users on this node share what is stored of it.
func (c *Cache) Receive(encoded []byte) (*Bundle, error) {
	in := varint.NewReader(encoded)
	if known := c.Find(ReadID(&in)); known != nil {
		return known, nil
	}
	b, err := Decode(encoded)
	if err != nil {
		return nil, err
	}
	return c.Add(b), nil
}

// Add returns b, or the bundle of its ID that was there first.
func (c *Cache) Add(b *Bundle) *Bundle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byID[b.ID]; known != nil {
		return known
	}
	if c.byID == nil {
		c.byID = map[ID]*Bundle{}
	}
	// The newest is not counted, so that one large bundle does not push out all the others.
	for c.bytes > cacheBytes {
		c.dropOldest()
	}
	c.byID[b.ID] = b
	c.oldest = append(c.oldest, b)
	c.bytes += b.Size()
	if c.added != nil {
		close(c.added)
		c.added = nil
	}
	return b
}

func (c *Cache) dropOldest() {
	b := c.oldest[0]
	c.oldest[0] = nil
	c.oldest = c.oldest[1:]
	c.bytes -= b.Size()
	delete(c.byID, b.ID)
}

// Expire drops the bundles that are past their Lifetime.
func (c *Cache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.oldest) > 0 && time.Since(c.oldest[0].Arrived) > c.oldest[0].Lifetime() {
		c.dropOldest()
	}
}

// Find returns nil unless the bundle is here.
func (c *Cache) Find(id ID) *Bundle {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byID[id]
}

// Await is Find for a bundle that may be on its way. It gives up after patience.
func (c *Cache) Await(id ID, patience time.Duration) *Bundle {
	var timeout <-chan time.Time
	for {
		b, added := c.findOrWatch(id)
		if b != nil {
			return b
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-added:
		case <-timeout:
			return c.Find(id)
		}
	}
}

func (c *Cache) findOrWatch(id ID) (*Bundle, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.byID[id]
	if b == nil && c.added == nil {
		c.added = make(chan struct{})
	}
	return b, c.added
}
