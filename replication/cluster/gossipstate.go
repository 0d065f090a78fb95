package cluster

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// ownResources are those whose alarms a state carries, in their order on the wire.
var ownResources = [...]broker.Resource{broker.Disk, broker.Memory}

// state is what a node tells the others of itself. Release 0.1 sends and reads
// only the applied index and the alarms.
type state struct {
	report
	// short says which resources have an alarm.
	short [len(ownResources)]bool
	// request names no run unless the node asks for a grant.
	request grant
	leased  bool
	slow    bool
	reaches []uint64
}

func (s *state) encode() []byte {
	b := varint.Append(nil, s.applied)
	for _, short := range s.short {
		b = varint.Append(b, varint.Bool(short))
	}
	b = varint.Append(b, s.request.run, uint64(s.request.askedAt), varint.Bool(s.leased), varint.Bool(s.slow), uint64(len(s.grantees)))
	for id, applied := range s.grantees {
		b = varint.Append(b, id, applied)
	}
	b = varint.Append(b, uint64(len(s.reaches)))
	return varint.Append(b, s.reaches...)
}

func decodeState(payload []byte) (s state, ok bool) {
	r := varint.NewReader(payload)
	s.applied = r.Uint()
	for i := range s.short {
		s.short[i] = r.Bool()
	}
	if len(r.Rest()) == 0 {
		return s, !r.Failed()
	}
	s.request.run = r.Uint()
	s.request.askedAt = time.Duration(r.Int())
	s.leased = r.Bool()
	s.slow = r.Bool()
	s.grantees = map[uint64]uint64{}
	for range r.Count(2) {
		id := r.Uint()
		s.grantees[id] = r.Uint()
	}
	for range r.Count(1) {
		s.reaches = append(s.reaches, r.Uint())
	}
	return s, !r.Failed()
}
