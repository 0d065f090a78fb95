package route

import "slices"

// scanLimit is how many destinations are searched without an index. Most keys
// have one, and a map for each would dwarf them.
const scanLimit = 8

// destinations is a set that counts the bindings to each member, since bindings
// that a matcher cannot tell apart are still removed one by one.
type destinations[D comparable] struct {
	list   []D
	counts []int
	index  map[D]int
}

func (s *destinations[D]) find(d D) int {
	if s.index == nil {
		return slices.Index(s.list, d)
	}
	if i, ok := s.index[d]; ok {
		return i
	}
	return -1
}

func (s *destinations[D]) add(d D) {
	if i := s.find(d); i >= 0 {
		s.counts[i]++
		return
	}
	s.list = append(s.list, d)
	s.counts = append(s.counts, 1)
	if s.index != nil {
		s.index[d] = len(s.list) - 1
	} else if len(s.list) > scanLimit {
		s.index = make(map[D]int, len(s.list))
		for i, d := range s.list {
			s.index[d] = i
		}
	}
}

func (s *destinations[D]) remove(d D) {
	i := s.find(d)
	if i < 0 {
		return
	}
	s.counts[i]--
	if s.counts[i] > 0 {
		return
	}
	last := len(s.list) - 1
	if last == 0 {
		*s = destinations[D]{}
		return
	}
	if s.index != nil {
		s.index[s.list[last]] = i
		delete(s.index, d)
	}
	s.list[i] = s.list[last]
	s.counts[i] = s.counts[last]
	clear(s.list[last:])
	s.list = s.list[:last]
	s.counts = s.counts[:last]
}
