package fakedisk

import "slices"

const sectorSize = 512

// A sector is never modified once it is stored. Nil stands for zeros.
type sector [sectorSize]byte

func (s *sector) clone() *sector {
	c := new(sector)
	if s != nil {
		*c = *s
	}
	return c
}

// content is one state of a file. Sectors past the end of the slice are zeros.
type content struct {
	size    int64
	sectors []*sector
}

// A change writes one sector or, if it has none, sets the size.
type change struct {
	at     uint64
	index  int64
	sector *sector
	size   int64
}

func (c *content) clone() content { return content{size: c.size, sectors: slices.Clone(c.sectors)} }

func (c *content) get(index int64) *sector {
	if index >= int64(len(c.sectors)) {
		return nil
	}
	return c.sectors[index]
}

func (c *content) set(index int64, s *sector) {
	if missing := index + 1 - int64(len(c.sectors)); missing > 0 {
		c.sectors = append(c.sectors, make([]*sector, missing)...)
	}
	c.sectors[index] = s
}

func (c *content) apply(ch change) {
	if ch.sector != nil {
		c.set(ch.index, ch.sector)
		return
	}
	shrinks := ch.size < c.size
	c.size = ch.size
	if shrinks {
		c.clip()
	}
}

// clip forgets the bytes past the size, so that growing again shows zeros.
func (c *content) clip() {
	last := c.size / sectorSize
	tail := c.size % sectorSize
	if last >= int64(len(c.sectors)) {
		return
	}
	c.sectors = c.sectors[:last+1]
	if s := c.sectors[last]; s != nil {
		s = s.clone()
		clear(s[tail:])
		c.sectors[last] = s
	}
}

// read fills p from offset, stopping at the end of the file.
func (c *content) read(p []byte, offset int64) int {
	p = p[:max(min(int64(len(p)), c.size-offset), 0)]
	for rest := p; len(rest) > 0; {
		within := offset % sectorSize
		n := min(int64(len(rest)), sectorSize-within)
		if s := c.get(offset / sectorSize); s != nil {
			copy(rest, s[within:])
		} else {
			clear(rest[:n])
		}
		rest = rest[n:]
		offset += n
	}
	return len(p)
}
