package route

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	// RingKind is the exchange type that sends each message to one destination, by a hash.
	RingKind = "x-consistent-hash"
	// pointsPerWeight keeps equal shares within a few percent of each other.
	pointsPerWeight = 2048
	// MaxWeight is the greatest weight that a binding to a ring may have.
	MaxWeight = 256
	// maxRingWeight bounds the sum of a ring's weights, and so its memory.
	maxRingWeight = 4096
)

// ring places destinations by their name and weight alone, so that the order
// of binding does not matter, and a change moves only one destination's keys.
// A destination's name is what fmt prints for it. Placement is a stored format:
// see docs/format/ring.md.
type ring[D comparable] struct {
	header, property string
	points           circle
	members          map[D]*ringMember[D]
	owners           []*ringMember[D] // by point.owner, with nil in free places
}

type ringMember[D comparable] struct {
	to    D
	name  string
	owner uint32
	// weights has one for each binding. The greatest counts, and is in weight.
	weights []int
	weight  int
}

func newRing[D comparable](arguments wire.Table) (*ring[D], error) {
	r := &ring[D]{members: map[D]*ringMember[D]{}}
	header, byHeader := arguments["hash-header"]
	property, byProperty := arguments["hash-property"]
	r.header, _ = header.(string)
	r.property, _ = property.(string)
	switch {
	case byHeader && byProperty:
		return nil, errors.New("hash-header and hash-property are mutually exclusive")
	case byHeader && r.header == "":
		return nil, errors.New("hash-header must name a header")
	case byProperty && !slices.Contains([]string{"message_id", "correlation_id", "timestamp"}, r.property):
		return nil, errors.New("hash-property must be message_id, correlation_id or timestamp")
	}
	return r, nil
}

func parseWeight(key string) (int, error) {
	weight, err := strconv.Atoi(key)
	if err != nil || weight < 1 || weight > MaxWeight {
		return 0, fmt.Errorf("the binding key must be a weight from 1 to %d, not %q", MaxWeight, key)
	}
	return weight, nil
}

// CheckRoom reports why a matcher is too full for a binding that CheckBinding
// accepts. Only a ring can be. Bind does not enforce this, since a binding that
// is stored must be served. Like Match, it only reads.
func CheckRoom[D comparable](m Matcher[D], key string, to D) error {
	r, isRing := m.(*ring[D])
	if !isRing {
		return nil
	}
	added, _ := parseWeight(key)
	if member := r.members[to]; member != nil {
		added -= member.weight
	}
	total := r.points.count/pointsPerWeight + added
	if added > 0 && total > maxRingWeight {
		return fmt.Errorf("the weights of the exchange's bindings would add up to %d, and the limit is %d", total, maxRingWeight)
	}
	return nil
}

func (r *ring[D]) Bind(key string, _ wire.Table, to D) {
	m := r.members[to]
	if m == nil {
		free := slices.Index(r.owners, nil)
		if free < 0 {
			free = len(r.owners)
			r.owners = append(r.owners, nil)
		}
		m = &ringMember[D]{to: to, name: fmt.Sprint(to), owner: uint32(free)}
		r.members[to] = m
		r.owners[free] = m
	}
	weight, _ := parseWeight(key)
	m.weights = append(m.weights, weight)
	r.reweigh(m, max(m.weight, weight))
}

func (r *ring[D]) Unbind(key string, _ wire.Table, to D) {
	m := r.members[to]
	if m == nil {
		return
	}
	weight, _ := parseWeight(key)
	if i := slices.Index(m.weights, weight); i >= 0 {
		m.weights = slices.Delete(m.weights, i, i+1)
	}
	if len(m.weights) > 0 {
		r.reweigh(m, slices.Max(m.weights))
		return
	}
	r.reweigh(m, 0)
	delete(r.members, to)
	r.owners[m.owner] = nil
	if len(r.members) == 0 {
		r.owners = nil
	}
}

// reweigh adds or removes the points by which a member's new weight differs.
// Point i is the hash of its name, a colon and i in decimal.
func (r *ring[D]) reweigh(m *ringMember[D], weight int) {
	have := m.weight * pointsPerWeight
	want := weight * pointsPerWeight
	m.weight = weight
	label := slices.Grow([]byte(m.name+":"), 20)
	nth := func(i int) point { return pointAt(xxhash.Sum64(strconv.AppendInt(label, int64(i), 10)), m.owner) }
	for i := want; i < have; i++ {
		r.points.remove(nth(i))
	}
	r.points.fit(r.points.count + max(want-have, 0))
	precedes := func(owner uint32) bool { return r.owners[owner].name < m.name }
	for i := have; i < want; i++ {
		r.points.add(nth(i), precedes)
	}
}

func (r *ring[D]) KeyOnly() bool { return r.header == "" && r.property == "" }

// hash takes a missing value for an empty one, and an integer for its decimal digits.
func (r *ring[D]) hash(m *Message) uint64 {
	var digits [20]byte
	var value []byte
	p := m.Properties
	switch {
	case r.KeyOnly():
		value = m.Key
	case p == nil:
	case r.property == "message_id":
		value = p.MessageID
	case r.property == "correlation_id":
		value = p.CorrelationID
	case r.property == "timestamp":
		value = strconv.AppendUint(digits[:0], p.Timestamp, 10)
	default:
		f, _ := wire.FindField(p.Headers, r.header)
		value = f.Value
		if n, isInteger := f.Int(); isInteger {
			value = strconv.AppendInt(digits[:0], n, 10)
		}
	}
	return xxhash.Sum64(value)
}

func (r *ring[D]) Match(m *Message, into []D) []D {
	if r.points.count == 0 {
		return into
	}
	return append(into, r.owners[r.points.next(r.hash(m)).owner].to)
}

// Shares returns the part of all hashes, from 0 to 1, that each destination of a
// ring receives, and nil for any other matcher. Like Match, it only reads,
// but it visits every point.
func Shares[D comparable](m Matcher[D]) map[D]float64 {
	r, isRing := m.(*ring[D])
	if !isRing {
		return nil
	}
	shares := make(map[D]float64, len(r.members))
	if r.points.count == 0 {
		return shares
	}
	arcs := make([]float64, len(r.owners))
	var previous uint64
	for p := range r.points.all() {
		arcs[p.owner] += float64(p.at() - previous)
		previous = p.at()
	}
	arcs[r.points.next(0).owner] += float64(-previous) // what lies past the last point
	for to, member := range r.members {
		shares[to] = min(1, arcs[member.owner]/(1<<64))
	}
	return shares
}
