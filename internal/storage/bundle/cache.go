package bundle

import (
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	// cacheBytes is about what Raft keeps for followers that lag, which is mostly the same bundles.
	cacheBytes = 16 << 20
	// Large is the size from which a Cache counts bundles apart from the others. They take long
	// to be sent and stored, and any small message would otherwise push them out meanwhile.
	Large = 4 << 20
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
	mu           sync.Mutex
	byID         map[ID]*Bundle
	small, large shelf
	// added is closed at the next Add, if anyone waits for that.
	added chan struct{}
}

// shelf is the bundles of one class of size.
type shelf struct {
	oldest []*Bundle // in order of arrival
	bytes  int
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
	s := &c.small
	if b.Size() >= Large {
		s = &c.large
	}
	// The newest is not counted, so that there is room for one of any size.
	for s.bytes > cacheBytes {
		c.dropOldest(s)
	}
	c.byID[b.ID] = b
	s.oldest = append(s.oldest, b)
	s.bytes += b.Size()
	if c.added != nil {
		close(c.added)
		c.added = nil
	}
	return b
}

func (c *Cache) dropOldest(s *shelf) {
	b := s.oldest[0]
	s.oldest[0] = nil
	s.oldest = s.oldest[1:]
	s.bytes -= b.Size()
	delete(c.byID, b.ID)
}

// Expire drops the bundles that are past their Lifetime.
func (c *Cache) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range [...]*shelf{&c.small, &c.large} {
		for len(s.oldest) > 0 && time.Since(s.oldest[0].Arrived) > s.oldest[0].Lifetime() {
			c.dropOldest(s)
		}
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
