// Package idtable numbers the distinct ids that one batch meets, so that what the
// batch knows of each can be in a slice. A map would take several times as long
// for each message, and clearing it as long as its largest use.
//
// The package has no goroutines and no locks.
package idtable

const (
	firstWidth = 4
	// keptWidth bounds the memory that a Table keeps when it is reset.
	keptWidth = 16
)

// Table gives ids the places 0, 1, 2 and so on, in the order that it meets them.
// The zero value is empty.
type Table struct {
	ids []uint64 // by place
	// slots is a hash table of places that count from 1. It is under half full, and 1<<width long.
	slots []int32
	width uint
}

// Place returns the place of id, and whether it has just been given out.
func (t *Table) Place(id uint64) (place int, isNew bool) {
	if 2*len(t.ids) >= len(t.slots) {
		t.grow()
	}
	slot := t.find(id)
	if *slot == 0 {
		t.ids = append(t.ids, id)
		*slot = int32(len(t.ids))
		isNew = true
	}
	return int(*slot - 1), isNew
}

// find returns the slot that holds id, or else the empty one for it.
func (t *Table) find(id uint64) *int32 {
	const spread = 0x9E3779B97F4A7C15 // 2⁶⁴ divided by the golden ratio
	for i := int(id * spread >> (64 - t.width)); ; i = (i + 1) & (len(t.slots) - 1) {
		if slot := &t.slots[i]; *slot == 0 || t.ids[*slot-1] == id {
			return slot
		}
	}
}

func (t *Table) grow() {
	t.width = max(t.width+1, firstWidth)
	t.slots = make([]int32, 1<<t.width)
	for place, id := range t.ids {
		*t.find(id) = int32(place + 1)
	}
}

// Reset empties the table, at the cost of the ids that it holds.
func (t *Table) Reset() {
	if t.width > keptWidth {
		*t = Table{}
		return
	}
	// The last goes first, since the search for it may pass over earlier ones.
	for place := len(t.ids) - 1; place >= 0; place-- {
		*t.find(t.ids[place]) = 0
	}
	t.ids = t.ids[:0]
}
