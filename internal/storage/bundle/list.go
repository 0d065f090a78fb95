package bundle

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// A part of a batch and a Raft entry name their messages in the same way: a table
// of the bundles' IDs, and then for each message a place in that table and an index.

// Table is the bundles that one list of messages is in. There are seldom more than a few.
type Table []*Bundle

// Include adds b unless it is there, and returns its place.
func (t *Table) Include(b *Bundle) int {
	if last := len(*t) - 1; last >= 0 && (*t)[last] == b {
		return last
	}
	if place := slices.Index(*t, b); place >= 0 {
		return place
	}
	*t = append(*t, b)
	return len(*t) - 1
}

// Append encodes the IDs.
func (t Table) Append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(t)))
	for _, b := range t {
		dst = b.ID.Append(dst)
	}
	return dst
}

// ReadTable reverses Append, and reports false if find returns nil for any ID.
func ReadTable(in *varint.Reader, find func(ID) *Bundle) (t Table, found bool) {
	found = true
	for range in.Count(2) {
		id := ReadID(in)
		if found {
			t = append(t, find(id))
			found = t[len(t)-1] != nil
		}
	}
	return t, found && !in.Failed()
}

// SkipTable passes over what Append encoded.
func SkipTable(in *varint.Reader) {
	for range in.Count(2) {
		ReadID(in)
	}
}

// AppendRef encodes a message, and includes its bundle.
func (t *Table) AppendRef(dst []byte, r Ref) []byte {
	return varint.Append(dst, uint64(t.Include(r.Bundle)), uint64(r.Index))
}

// ReadRef reverses AppendRef. One that names no message makes in fail.
func (t Table) ReadRef(in *varint.Reader) Ref {
	place := in.Uint()
	index := in.Uint()
	if place >= uint64(len(t)) || index >= uint64(t[place].Len()) {
		in.Fail()
		return Ref{}
	}
	return Ref{Bundle: t[place], Index: int(index)}
}
