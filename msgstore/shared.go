package msgstore

import (
	"encoding/binary"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Shared payloads
//
// # Goal
//
// A record names all its references when it is written. But the owners of one
// payload may come at different moments, as the Raft groups of a fanout do. They
// should still have one copy between them.
//
// So such a payload is written by itself, with no references, and each owner gets
// an alias: a small record with that owner's references, which says where the
// payload is. Readers, replay and salvage are given the alias with the payload in
// it, and with the size that it would have had as an ordinary record. They never
// see the payload's own record. So an index need not know which of its records are
// aliases, and each owner's addresses still rise.
//
// # Invariants
//
//   - An alias is in the same segment as its payload, and after it. So no file
//     depends on another. Once the log has moved on, the payload is written again.
//   - An alias weighs its full size in the summary, and says how many references
//     its payload has with it. The summary's bounds thus hold as for any fanout.
//   - GC keeps a payload for as long as it keeps an alias of it.
//   - An alias whose payload is damaged is itself Damaged, with its references intact.
//
// # Example
//
// A payload of 4,000 bytes goes to owners A, B and C. Each reference takes 4 bytes.
//
//	100              4116     4141    ...     9000     9025
//	| payload, 4,016 | A's, 25 | other records | B's, 25 | C's, 25 |
//
// The log has grown by 4,091 bytes. A's Location is {4116, 4020}, and reading that
// gives the 4,000 bytes. After A and B have released theirs, compaction keeps the
// payload and C's alias.

// maxAliasPayload bounds the three numbers of an alias.
const maxAliasPayload = 3 * binary.MaxVarintLen32

// SharedPayload is where a payload was last written for aliases. The zero value
// is nowhere. It is for one Store, whose Writer guards it.
type SharedPayload struct {
	addr Address
	size uint32
	refs uint32 // of its aliases so far
}

// AliasSize bounds the log space that an alias takes, for Writer.Reserve.
func AliasSize(refs int) int { return RecordSize(maxAliasPayload, refs) }

// Has reports whether AppendAlias can use p. That may change with the next Reserve.
func (a *Appender) Has(p *SharedPayload) bool {
	return a.active != nil && p.addr.Segment() == a.active.first
}

// AppendPayload writes the parts joined, and notes where in p. It takes the
// RecordSize of a record with no references, and an alias must follow in the same flush.
func (a *Appender) AppendPayload(p *SharedPayload, parts ...[]byte) {
	loc := a.append(0, sharedPayload, nil, parts...)
	a.counts.countPayload(loc.Size)
	*p = SharedPayload{addr: loc.Addr, size: loc.Size - recordHeaderSize}
}

// AppendAlias is Append for a payload that the Appender Has. Release 0.1 cannot read the record.
func (a *Appender) AppendAlias(kind uint8, refs []Ref, p *SharedPayload) Location {
	checkKind(kind)
	if !a.Has(p) {
		panic("msgstore: an alias of a payload in another segment")
	}
	p.refs += uint32(len(refs))
	distance := a.offset() - p.addr.Offset()
	encoded := varint.Append(a.scratch[:0], uint64(distance), uint64(p.size), uint64(p.refs))
	stored := a.append(kind, alias, refs, encoded)
	loc := Location{Addr: stored.Addr, Size: stored.Size - uint32(len(encoded)) + p.size}
	a.counts.countAlias(stored.Size, loc.Size, refs, p.refs)
	return loc
}

// target returns what an alias says of its payload, unless it is damaged.
func (r *Record) target() (p SharedPayload, ok bool) {
	in := varint.NewReader(r.Payload)
	distance := in.Uint()
	size := in.Uint()
	refs := in.Uint()
	precedes := size < distance && distance <= uint64(r.Addr.Offset())
	if r.Damaged || in.Failed() || !precedes {
		return p, false
	}
	return SharedPayload{addr: r.Addr - Address(distance), size: uint32(size), refs: uint32(refs)}, true
}

// fullSize is the Size of an alias of p once it is resolved.
func (r *Record) fullSize(p SharedPayload) uint32 { return r.Size - uint32(len(r.Payload)) + p.size }

// resolve makes an alias look like an ordinary record. read returns the record at
// a location in the same file, or nil.
func (r *Record) resolve(read func(Location) *Record) {
	p, ok := r.target()
	if !ok {
		r.Damaged = true
		r.Payload = nil
		return
	}
	r.Size = r.fullSize(p)
	r.Payload = nil
	r.Damaged = true
	r.sharedAt = p.addr
	found := read(Location{Addr: p.addr, Size: recordHeaderSize + p.size})
	if found != nil && found.form == sharedPayload && len(found.Payload) == int(p.size) {
		r.Payload = found.Payload
		r.Damaged = found.Damaged
	}
}

// SharedAt returns where the record's payload is stored, if that is apart from
// the record so that others can share it. Otherwise it returns zero.
func (r *Record) SharedAt() Address { return r.sharedAt }

// resolve resolves the record that was just read, if it is an alias.
func (r *Reader) resolve() {
	if r.record.form == alias {
		r.record.resolve(r.readPayload)
	}
}

// readPayload reads with a Reader of its own. In a pack, aliases and their
// payloads lie in different blocks, and one Reader would expand each again and again.
func (r *Reader) readPayload(loc Location) *Record {
	if r.payloads == nil {
		r.payloads = new(Reader)
	}
	second := r.payloads
	second.store = r.store
	second.pinned = r.pinned
	second.glancing = r.glancing
	if second.readStored(loc) != nil {
		return nil
	}
	return &second.record
}

// forgetPayloads comes before the file is unpinned.
func (r *Reader) forgetPayloads() {
	if second := r.payloads; second != nil && second.pinned != nil {
		second.block.forgetMapped()
		second.store = nil
		second.pinned = nil
		second.record = Record{}
	}
}

// livePayloads returns the payloads of g that have an alias which snapshot holds.
func (s *Store) livePayloads(g *segment, snapshot Snapshot, pace *pacer) (map[Address]bool, error) {
	live := map[Address]bool{}
	var refs []Ref
	var stopped error
	err := s.walkFile(g, &walk{to: noEnd, stored: true, visit: func(record *Record) error {
		stopped = pace.spend(int64(len(record.raw)) / 4)
		if record.form != alias {
			return stopped
		}
		p, ok := record.target()
		if !ok || live[p.addr] {
			return stopped
		}
		refs = record.AppendRefs(refs[:0])
		for _, ref := range refs {
			if snapshot.Holds(ref) {
				live[p.addr] = true
				break
			}
		}
		return stopped
	}})
	if err != nil && stopped == nil {
		err = &unreadableError{file: g, err: err}
	}
	return live, err
}
