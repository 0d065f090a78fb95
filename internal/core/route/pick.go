package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// These exchange types pick one destination, and give each the same chance.
const (
	modulusKind     = "x-modulus-hash"
	randomKind      = "x-random"
	localRandomKind = "x-local-random"
)

// locator is a destination that may be on another node. Any other is local.
// Local is called for each message, by any number of goroutines at once.
type locator interface{ Local() bool }

// candidates holds each bound destination once, sorted by what fmt prints for it.
type candidates[D comparable] struct{ list []candidate[D] }

type candidate[D comparable] struct {
	to       D
	name     string
	locator  locator // to, if it is one
	bindings int
}

// find returns where a destination is, or else where it belongs.
func (c *candidates[D]) find(to D, name string) (i int, found bool) {
	i, _ = slices.BinarySearchFunc(c.list, name, func(e candidate[D], name string) int { return strings.Compare(e.name, name) })
	for ; i < len(c.list) && c.list[i].name == name; i++ {
		if c.list[i].to == to {
			return i, true
		}
	}
	return i, false
}

func (c *candidates[D]) Bind(_ string, _ wire.Table, to D) {
	name := fmt.Sprint(to)
	i, found := c.find(to, name)
	if !found {
		l, _ := any(to).(locator)
		c.list = slices.Insert(c.list, i, candidate[D]{to: to, name: name, locator: l})
	}
	c.list[i].bindings++
}

func (c *candidates[D]) Unbind(_ string, _ wire.Table, to D) {
	i, found := c.find(to, fmt.Sprint(to))
	if !found {
		return
	}
	c.list[i].bindings--
	if c.list[i].bindings > 0 {
		return
	}
	c.list = slices.Delete(c.list, i, i+1)
	if len(c.list) == 0 {
		c.list = nil
	}
}

// modulus picks by the routing key's hash. Placement is a stored format: see docs/format/ring.md.
type modulus[D comparable] struct{ candidates[D] }

func (*modulus[D]) KeyOnly() bool { return true }

func (x *modulus[D]) Match(m *Message, into []D) []D {
	if len(x.list) == 0 {
		return into
	}
	return append(into, x.list[xxhash.Sum64(m.Key)%uint64(len(x.list))].to)
}

// random picks anew for each message.
type random[D comparable] struct{ candidates[D] }

func (*random[D]) KeyOnly() bool { return false }

func (x *random[D]) Match(_ *Message, into []D) []D {
	if len(x.list) == 0 {
		return into
	}
	return append(into, x.list[rand.IntN(len(x.list))].to)
}

// localRandom picks among the destinations that are on this node at the moment.
type localRandom[D comparable] struct{ candidates[D] }

func (*localRandom[D]) KeyOnly() bool { return false }

func (x *localRandom[D]) Match(_ *Message, into []D) []D {
	var picked *candidate[D]
	locals := 0
	for i := range x.list {
		if c := &x.list[i]; c.locator == nil || c.locator.Local() {
			locals++
			if rand.IntN(locals) == 0 {
				picked = c
			}
		}
	}
	if picked == nil {
		return into
	}
	return append(into, picked.to)
}
