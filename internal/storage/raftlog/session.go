package raftlog

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// A node that hears no answer sends its request again, perhaps to a new leader,
// so the log may have it twice. Sessions let a Machine apply it once, and give
// the same answer both times (Ongaro, "Consensus: Bridging Theory and Practice", 6.3).

// Request numbers what one run of one node sends to one group.
type Request struct {
	// Boot tells the node's runs apart.
	Node, Boot uint64
	// Seq counts from 1, and is zero in a command that nobody waits for. The
	// node has had the answers to all its requests before Floor.
	Seq, Floor uint64
}

// Receipt is the answer to an applied request.
type Receipt struct {
	Request
	// Refused lists the request's messages that the leader did not take.
	Refused []int
}

// Sessions is what a replica remembers of each node's requests, by node. The zero value remembers none.
type Sessions map[uint64]*session

type session struct {
	boot, last uint64
	// refusals holds the answers that refuse something, and that the node may not have heard.
	refusals []refusal
}

type refusal struct {
	seq      uint64
	messages []int
}

// Verdict says how a request stands to those before it.
type Verdict uint8

const (
	// Next requests take effect.
	Next Verdict = iota
	// Repeated requests have taken effect before, and get the same answer again.
	Repeated
	// Early requests follow one that was lost. They get no answer, so both are sent again.
	Early
)

// Admit notes a request, of which the leader refused some messages. It returns
// the refusals that count, which are those of the first attempt.
func (all *Sessions) Admit(r Request, refused []int) (Verdict, []int) {
	if *all == nil {
		*all = Sessions{}
	}
	s := (*all)[r.Node]
	if s == nil {
		s = new(session)
		(*all)[r.Node] = s
	}
	if s.boot != r.Boot || s.last+1 < r.Floor {
		*s = session{boot: r.Boot, last: r.Floor - 1}
	}
	for len(s.refusals) > 0 && s.refusals[0].seq < r.Floor {
		s.refusals = s.refusals[1:]
	}
	switch {
	case r.Seq == s.last+1:
		s.last++
		if len(refused) > 0 {
			s.refusals = append(s.refusals, refusal{seq: r.Seq, messages: refused})
		}
		return Next, refused
	case r.Seq <= s.last:
		return Repeated, s.refusedOf(r.Seq)
	}
	return Early, nil
}

func (s *session) refusedOf(seq uint64) []int {
	for _, r := range s.refusals {
		if r.seq == seq {
			return r.messages
		}
	}
	return nil
}

// Outcome reports whether a request has taken effect, and what was refused of it.
// That is remembered until a later request says that the sender has heard.
func (all Sessions) Outcome(r Request) (refused []int, applied bool) {
	s := all[r.Node]
	if s == nil || s.boot != r.Boot || r.Seq > s.last {
		return nil, false
	}
	return s.refusedOf(r.Seq), true
}

// Last returns a node's latest request to have taken effect, without its Floor.
func (all Sessions) Last(node uint64) Request {
	last := Request{Node: node}
	if s := all[node]; s != nil {
		last.Boot = s.boot
		last.Seq = s.last
	}
	return last
}

// Append encodes the sessions, the same way on every replica.
func (all Sessions) Append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(all)))
	for _, node := range slices.Sorted(maps.Keys(all)) {
		s := all[node]
		dst = varint.Append(dst, node, s.boot, s.last, uint64(len(s.refusals)))
		for _, r := range s.refusals {
			dst = AppendRefused(varint.Append(dst, r.seq), r.messages)
		}
	}
	return dst
}

// ReadSessions reverses Append.
func ReadSessions(in *varint.Reader) Sessions {
	all := Sessions{}
	for range in.Count(4) {
		node := in.Uint()
		s := &session{boot: in.Uint(), last: in.Uint()}
		for range in.Count(2) {
			s.refusals = append(s.refusals, refusal{seq: in.Uint(), messages: ReadRefused(in)})
		}
		all[node] = s
	}
	return all
}

// AppendRefused encodes the places of refused messages in their request.
func AppendRefused(dst []byte, places []int) []byte {
	dst = varint.Append(dst, uint64(len(places)))
	for _, place := range places {
		dst = varint.Append(dst, uint64(place))
	}
	return dst
}

// ReadRefused reverses AppendRefused.
func ReadRefused(in *varint.Reader) (places []int) {
	for range in.Count(1) {
		places = append(places, int(in.Int()))
	}
	return places
}
