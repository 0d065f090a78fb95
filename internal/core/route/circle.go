package route

import (
	"iter"
	"math/bits"
	"slices"
)

// bucketSize is the most points that a circle's buckets hold on average. Small
// ones are quick to search and to change, and large ones waste less memory.
const bucketSize = 32

// point takes 12 bytes, and has no pointer for the collector to follow.
type point struct{ high, low, owner uint32 }

func pointAt(at uint64, owner uint32) point {
	return point{high: uint32(at >> 32), low: uint32(at), owner: owner}
}

func (p point) at() uint64 { return uint64(p.high)<<32 | uint64(p.low) }

// circle is a sorted bag of evenly spread points. They are kept in buckets by
// their top bits, so finding, adding or removing one does not depend on their number.
type circle struct {
	buckets [][]point // a power of two of them
	count   int
}

// seek returns the bucket of a position, and how many of its points lie before that.
func (c *circle) seek(at uint64) (bucket, i int) {
	// The points are evenly spread, so the position itself is a good guess at both.
	top, rest := bits.Mul64(at, uint64(len(c.buckets)))
	points := c.buckets[top]
	guess, _ := bits.Mul64(rest, uint64(len(points)))
	i = int(guess)
	for i > 0 && points[i-1].at() >= at {
		i--
	}
	for i < len(points) && points[i].at() < at {
		i++
	}
	return int(top), i
}

// next returns the first point at or after a position. The circle must not be empty.
func (c *circle) next(at uint64) point {
	bucket, i := c.seek(at)
	for i == len(c.buckets[bucket]) {
		bucket = (bucket + 1) & (len(c.buckets) - 1)
		i = 0
	}
	return c.buckets[bucket][i]
}

// add puts p behind those points at the same position whose owners precede its own.
func (c *circle) add(p point, precedes func(owner uint32) bool) {
	bucket, i := c.seek(p.at())
	points := c.buckets[bucket]
	for i < len(points) && points[i].at() == p.at() && precedes(points[i].owner) {
		i++
	}
	if len(points) == cap(points) { // append would double it
		points = append(slices.Grow([]point(nil), len(points)+bucketSize/4), points...)
	}
	c.buckets[bucket] = slices.Insert(points, i, p)
	c.count++
}

// remove takes out a point that add put in.
func (c *circle) remove(p point) {
	bucket, i := c.seek(p.at())
	i += slices.Index(c.buckets[bucket][i:], p)
	c.buckets[bucket] = slices.Delete(c.buckets[bucket], i, i+1)
	c.count--
}

// all yields the points in order.
func (c *circle) all() iter.Seq[point] {
	return func(yield func(point) bool) {
		for _, points := range c.buckets {
			for _, p := range points {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// fit makes the number of buckets suit count points. It shrinks them late, so
// that a destination that comes and goes does not rebuild them each time.
func (c *circle) fit(count int) {
	if count == 0 {
		*c = circle{}
		return
	}
	want := 1 << bits.Len(uint(count-1)/bucketSize)
	if want <= len(c.buckets) && len(c.buckets) <= 2*want {
		return
	}
	buckets := make([][]point, want)
	var run []point
	var bucket uint64
	for p := range c.all() {
		if top, _ := bits.Mul64(p.at(), uint64(want)); top != bucket {
			buckets[bucket] = slices.Clone(run)
			run = run[:0]
			bucket = top
		}
		run = append(run, p)
	}
	buckets[bucket] = run
	c.buckets = buckets
}
