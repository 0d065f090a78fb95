package records

import "github.com/siltmq/siltmq/internal/base/varint"

// timelineState is the owner of the Timeline in a checkpoint.
const timelineState = replicaState | 0xFE

// Milestone says that all segments before one were written by a time, in Unix milliseconds.
type Milestone struct {
	Segment uint64
	At      int64
}

// Timeline lists milestones, of which both fields rise.
type Timeline []Milestone

// Encode returns nothing for an empty one, which keeps the checkpoint in the first format.
func (t Timeline) Encode() (encoded []byte) {
	var last Milestone
	for _, m := range t {
		encoded = varint.Append(encoded, m.Segment-last.Segment, uint64(m.At-last.At))
		last = m
	}
	return encoded
}

// AppendTimeline adds what Timeline.Encode returned to a state.
func AppendTimeline(state, timeline []byte) []byte { return appendPart(state, timelineState, timeline) }

// DecodeTimeline returns the one that stands at the end of a state, as far as it can be read.
func DecodeTimeline(state []byte) (t Timeline) {
	var encoded []byte
	for parts := varint.NewReader(state); len(parts.Rest()) > 0; {
		owner := Owner(parts.Uint())
		if part := parts.Bytes(); owner == timelineState {
			encoded = part
		}
	}
	var m Milestone
	for in := varint.NewReader(encoded); len(in.Rest()) > 0; {
		m.Segment += in.Uint()
		m.At += in.Int()
		if !in.Failed() {
			t = append(t, m)
		}
	}
	return t
}
