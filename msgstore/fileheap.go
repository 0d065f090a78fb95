package msgstore

import "container/heap"

// fileHeap is a heap.Interface of files, any of which can be removed at any time.
type fileHeap struct {
	files []*segment
	less  func(a, b *segment) bool
	// place returns where a file notes its position.
	place func(*segment) *heapPlace
}

// heapPlace is a file's position in a fileHeap. The zero value is in none.
type heapPlace struct {
	heap  *fileHeap
	index int
}

func (p *heapPlace) leave() {
	if p.heap != nil {
		heap.Remove(p.heap, p.index)
	}
}

// first returns the least file, or nil.
func (h *fileHeap) first() *segment {
	if len(h.files) == 0 {
		return nil
	}
	return h.files[0]
}

func (h *fileHeap) Len() int { return len(h.files) }

func (h *fileHeap) Less(i, j int) bool { return h.less(h.files[i], h.files[j]) }

func (h *fileHeap) Swap(i, j int) {
	h.files[i], h.files[j] = h.files[j], h.files[i]
	h.place(h.files[i]).index = i
	h.place(h.files[j]).index = j
}

func (h *fileHeap) Push(file any) {
	g := file.(*segment)
	*h.place(g) = heapPlace{heap: h, index: len(h.files)}
	h.files = append(h.files, g)
}

func (h *fileHeap) Pop() any {
	last := len(h.files) - 1
	g := h.files[last]
	h.files[last] = nil
	h.files = h.files[:last]
	*h.place(g) = heapPlace{}
	return g
}
