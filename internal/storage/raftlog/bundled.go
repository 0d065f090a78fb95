package raftlog

import (
	"iter"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/qindex"
)

// An entry with messages has two forms. A Builder's carries them. The bundled form
// only names them, and needs the entry's Bundles beside it:
//
//	0, 1, the command, the messages' size, the bundles' IDs, and each message's name and tag
//
// The two mean the same, and are stored the same. Raft never compares the data of
// entries, so each node may hold or send either. A command is never empty, so the
// first byte tells them apart.
const bundledMark = "\x00\x01"

// IsBundled reports whether data is in the bundled form.
func IsBundled(data []byte) bool {
	return len(data) >= len(bundledMark) && string(data[:len(bundledMark)]) == bundledMark
}

// BundledBuilder makes an entry in the bundled form. The zero value is ready.
type BundledBuilder struct {
	Bundles bundle.Table
	names   []byte
	size    int
}

// Grow makes room for so many messages.
func (b *BundledBuilder) Grow(count int) {
	const usual = 4
	b.names = make([]byte, 0, usual*count)
}

// Add appends a message. Of place, only what its Tag holds is used.
func (b *BundledBuilder) Add(m bundle.Ref, place qindex.Entry) {
	b.names = varint.Append(b.Bundles.AppendRef(b.names, m), place.Tag())
	b.size += len(m.Payload())
}

// Data returns the entry's data, with a command that is not empty.
func (b *BundledBuilder) Data(command []byte) []byte {
	const usualHead = 32
	data := append(make([]byte, 0, usualHead+len(command)+len(b.names)), bundledMark...)
	data = varint.Append(varint.AppendBytes(data, command), uint64(b.size))
	return append(b.Bundles.Append(data), b.names...)
}

// splitBundled returns the command, the messages' size, and a reader of the rest.
func splitBundled(data []byte) (command []byte, size int, rest varint.Reader) {
	rest = varint.NewReader(data[len(bundledMark):])
	command = rest.Bytes()
	size = int(uint32(rest.Uint()))
	return command, size, rest
}

// CommandOf returns the command in data of either form.
func CommandOf(data []byte) (command []byte) {
	if IsBundled(data) {
		command, _, _ = splitBundled(data)
	} else {
		command, _ = Split(data)
	}
	return command
}

// FullSize returns about how long data of either form would be if it carried its messages.
func FullSize(data []byte) int {
	if !IsBundled(data) {
		return len(data)
	}
	_, size, _ := splitBundled(data)
	return len(data) + size
}

// FindBundles returns the bundles that bundled data names, unless find lacks one.
func FindBundles(data []byte, find func(bundle.ID) *bundle.Bundle) (bundle.Table, bool) {
	_, _, rest := splitBundled(data)
	return bundle.ReadTable(&rest, find)
}

// NamesAreValid reports whether all that a peer's bundled data names is in its bundles.
func NamesAreValid(data []byte, bundles bundle.Table) bool {
	command, _, rest := splitBundled(data)
	bundle.SkipTable(&rest)
	for len(rest.Rest()) > 0 {
		bundles.ReadRef(&rest)
		rest.Uint()
	}
	return len(command) > 0 && !rest.Failed()
}

// Named yields the tag of each message of bundled data, and the message.
func Named(data []byte, bundles bundle.Table) iter.Seq2[uint64, bundle.Ref] {
	return func(yield func(uint64, bundle.Ref) bool) {
		_, _, rest := splitBundled(data)
		bundle.SkipTable(&rest)
		for len(rest.Rest()) > 0 {
			m := bundles.ReadRef(&rest)
			if !yield(rest.Uint(), m) {
				return
			}
		}
	}
}

// Unbundle returns bundled data in the form that carries its messages.
func Unbundle(data []byte, bundles bundle.Table) []byte {
	b := NewBuilder(CommandOf(data), FullSize(data))
	var m envelope.Envelope
	for tag, named := range Named(data, bundles) {
		named.Read(&m)
		b.Add(&m, qindex.Entry{}.WithTag(tag))
	}
	return b.Data()
}
