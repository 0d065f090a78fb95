package remote

import "math/bits"

// holders maps deliveries to who has them. Their ids mostly come and go in runs, so
// it keeps neighbours in one page, and hashes once for a page instead of once for
// each. The zero value is empty.
type holders[V any] struct {
	pages map[uint64]*holderPage[V]
	// last is the page that was last used, and spare an empty one.
	last, spare *holderPage[V]
	count       int
}

const holdersPerPage = 32

type holderPage[V any] struct {
	number uint64
	used   uint32 // a bit for each value
	values [holdersPerPage]V
}

func (h *holders[V]) len() int { return h.count }

// page returns nil unless id has one.
func (h *holders[V]) page(id uint64) *holderPage[V] {
	if number := id / holdersPerPage; h.last == nil || h.last.number != number {
		h.last = h.pages[number]
	}
	return h.last
}

func (h *holders[V]) get(id uint64) (holder V, found bool) {
	p := h.page(id)
	if p == nil {
		return holder, false
	}
	return p.values[id%holdersPerPage], p.used&(1<<(id%holdersPerPage)) != 0
}

func (h *holders[V]) set(id uint64, holder V) {
	p := h.page(id)
	if p == nil {
		p = h.addPage(id / holdersPerPage)
	}
	if bit := uint32(1) << (id % holdersPerPage); p.used&bit == 0 {
		p.used |= bit
		h.count++
	}
	p.values[id%holdersPerPage] = holder
}

func (h *holders[V]) addPage(number uint64) *holderPage[V] {
	p := h.spare
	h.spare = nil
	if p == nil {
		p = new(holderPage[V])
	}
	if h.pages == nil {
		h.pages = map[uint64]*holderPage[V]{}
	}
	p.number = number
	h.pages[number] = p
	h.last = p
	return p
}

func (h *holders[V]) delete(id uint64) {
	p := h.page(id)
	bit := uint32(1) << (id % holdersPerPage)
	if p == nil || p.used&bit == 0 {
		return
	}
	var none V
	p.values[id%holdersPerPage] = none
	p.used &^= bit
	h.count--
	if p.used == 0 {
		delete(h.pages, p.number)
		h.last = nil
		h.spare = p
	}
}

func (h *holders[V]) clear() { *h = holders[V]{} }

// all yields the deliveries in no order. Each may be deleted meanwhile, and none added.
func (h *holders[V]) all(yield func(id uint64, holder V) bool) {
	for number, p := range h.pages {
		for rest := p.used; rest != 0; rest &= rest - 1 {
			i := uint64(bits.TrailingZeros32(rest))
			if p.used&(1<<i) != 0 && !yield(number*holdersPerPage+i, p.values[i]) {
				return
			}
		}
	}
}
