package ledger

import (
	"container/heap"
	"errors"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// A queue's payloads need not lie in its own order. One that lags when a segment ends
// has some written again, after those that the others have had since. If the others went
// on without it, they would part for megabytes, and each payload would be sent twice. So
// a stretch looks ahead, and takes its turn by the earliest payload that it has yet to send.

const (
	// All stretches together look ahead by lookAhead messages, but each by at least
	// leastLookAhead, and by no more than lookAheadBytes.
	lookAhead      = 1 << 17
	leastLookAhead = 128
	lookAheadBytes = 32 << 20
	// nameCost is what a name counts towards a chunk's budget: about the log space that it is given.
	nameCost = 64
)

// JointSender makes the chunks of one joint transfer.
type JointSender struct {
	ledger  *Ledger
	sources sources
	started bool
	origins Origins

	// These are the chunk's that is being made. places leads from where a payload is stored to its place in bundle.
	chunk  int
	bundle *bundle.Bundle
	places map[msgstore.Address]int
	names  []byte
	spent  int
}

// source is a stretch that is being sent. Its From follows the last message that was listed.
type source struct {
	Stretch
	slot int
	// listed holds up to window messages, of which the first is the next to be sent.
	listed []listedItem
	window int
	// refillAt is how few must be left before more are listed.
	refillAt int
	// chunk is the last that had one of its messages, and firstSeq the first of those.
	chunk    int
	firstSeq uint64
}

type listedItem struct {
	qindex.Item
	// payloadAt is where its payload is stored, and earliest the least of that from this message on.
	payloadAt, earliest msgstore.Address
}

// sources is a heap, with the one whose turn it is on top.
type sources []*source

func (h sources) Len() int      { return len(h) }
func (h sources) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *sources) Push(s any)   { *h = append(*h, s.(*source)) }

func (h sources) Less(i, j int) bool {
	a := &h[i].listed[0]
	b := &h[j].listed[0]
	if a.earliest != b.earliest {
		return a.earliest < b.earliest
	}
	// Those that are at that payload wait for those that have others to send first.
	aWaits := a.payloadAt == a.earliest
	bWaits := b.payloadAt == b.earliest
	if aWaits != bWaits {
		return bWaits
	}
	return a.payloadAt < b.payloadAt
}

func (h *sources) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// SendJointly starts a transfer of stretches, which chunks name by their places in the list.
func (l *Ledger) SendJointly(stretches []Stretch) *JointSender {
	j := &JointSender{ledger: l, places: map[msgstore.Address]int{}}
	for slot, s := range stretches {
		j.sources = append(j.sources, &source{Stretch: s, slot: slot, window: max(lookAhead/len(stretches), leastLookAhead)})
	}
	return j
}

// Next returns a chunk of about budget bytes in two pieces, which are empty at the end.
func (j *JointSender) Next(budget int) (head, rest []byte, err error) {
	j.chunk++
	j.bundle = bundle.New(bundle.ID{}, 0, 0)
	clear(j.places)
	j.names = j.names[:0]
	j.spent = 0
	err = j.ledger.store.View(func(reader *msgstore.Reader) error {
		if !j.started {
			j.start(reader)
		}
		for len(j.sources) > 0 && j.takes(j.sources[0], budget) {
			first := heap.Pop(&j.sources).(*source)
			if j.add(reader, first) && first.refill(reader) {
				heap.Push(&j.sources, first)
			}
		}
		return nil
	})
	if err != nil || len(j.names) == 0 {
		return nil, nil, err
	}
	bundleHead, rest := j.bundle.Encode()
	return append(varint.AppendBytes(nil, j.names), bundleHead...), rest, nil
}

func (j *JointSender) start(reader *msgstore.Reader) {
	j.started = true
	all := j.sources
	j.sources = nil
	for _, s := range all {
		if s.refill(reader) {
			heap.Push(&j.sources, s)
		}
	}
}

// takes reports whether the next message of s belongs in this chunk. A full one still
// takes the names of payloads that it has, until the names alone would fill it.
func (j *JointSender) takes(s *source, budget int) bool {
	if s.chunk == j.chunk && s.listed[0].Seq-s.firstSeq > maxChunkSpan {
		return false
	}
	_, has := j.places[s.listed[0].payloadAt]
	return j.spent < budget || has && len(j.names) < budget
}

// add puts the next message of s in the chunk, and reports whether s may go on.
func (j *JointSender) add(reader *msgstore.Reader, s *source) bool {
	item := &s.listed[0]
	tag := item.Tag()
	place, has := j.places[item.payloadAt]
	if !has {
		payload, storedTag, err := s.replica.readQueued(reader, &item.Item)
		if errors.Is(err, ErrLost) { // only a new list can tell whether it was settled
			s.From = item.Seq
			s.listed = nil
			s.refillAt = 0
			return true
		}
		var m envelope.Envelope
		if err != nil || !m.Decode(payload) {
			return false
		}
		j.origins.Fill(j.ledger.store, &m, msgstore.Address(item.Addr), payload)
		tag = storedTag
		place = j.bundle.Add(&m, bundle.Attributes{}, new(msgstore.SharedPayload)).Index
		j.places[item.payloadAt] = place
		j.spent += len(payload)
	}
	j.names = varint.Append(j.names, uint64(s.slot), item.Seq, tag, uint64(place))
	j.spent += nameCost
	if s.chunk != j.chunk {
		s.chunk = j.chunk
		s.firstSeq = item.Seq
	}
	s.listed = s.listed[1:]
	return true
}

// refill lists more messages once half are sent, and reports whether any is left.
func (s *source) refill(reader *msgstore.Reader) bool {
	if len(s.listed) > s.refillAt {
		return true
	}
	size := lookAheadBytes
	for i := range s.listed {
		size -= int(s.listed[i].Size)
	}
	more := s.list(s.window-len(s.listed), size)
	s.listed = slices.Grow(s.listed, len(more))
	for _, item := range more {
		s.listed = append(s.listed, listedItem{Item: item, payloadAt: payloadAt(reader, &item.Entry)})
		s.From = item.Seq + 1
	}
	earliest := msgstore.Address(math.MaxUint64)
	for i := len(s.listed) - 1; i >= 0; i-- {
		earliest = min(earliest, s.listed[i].payloadAt)
		s.listed[i].earliest = earliest
	}
	s.refillAt = len(s.listed) / 2
	return len(s.listed) > 0
}

// payloadAt takes a message that cannot be read for unshared. add finds out what is wrong with it.
func payloadAt(reader *msgstore.Reader, e *qindex.Entry) msgstore.Address {
	record, err := reader.Read(locate(e))
	if err != nil || record.SharedAt() == 0 || records.RoleOf(record.Kind) != records.Message {
		return msgstore.Address(e.Addr)
	}
	return record.SharedAt()
}
