// Package backup carries a node's files to a directory elsewhere: a Sender
// writes a stream, and a Target turns that into a data directory. It knows
// nothing of what the files hold. docs/format/backup.md describes the stream.
//
// # Invariants
//
//  1. Bytes are reused only if their SHA-256 is that of the source's bytes, as
//     both read now. No name, size or earlier record stands in for that.
//  2. Nothing of the earlier backup changes until the whole stream has passed
//     its checksum and is synced.
//  3. A file that the source names as damaged never replaces other bytes.
//
// It starts no goroutine, and its only lock is the directory's.
package backup

import (
	"crypto/sha256"
	"slices"
	"time"
)

const (
	// Version is that of the request and the stream.
	Version = 1

	chunkSize  = 1 << 20
	sumSize    = 16
	headerSize = 5
)

// The kinds of frame.
const (
	frameBegin  = 'B'
	frameFile   = 'F'
	frameKeep   = 'K'
	frameData   = 'D'
	frameDamage = 'W'
	frameEnd    = 'E'
	frameError  = 'X'
)

// Request says what the target already holds.
type Request struct {
	Version int             `json:"version"`
	Files   map[string]Held `json:"files"`
	// Damage asks for frameDamage, which release 0.1 does not know.
	Damage bool `json:"damage,omitempty"`
}

// Held is one file of an earlier backup.
type Held struct {
	Size int64 `json:"size"`
	// Sums has the sum of each chunk, the last of which may be short.
	Sums []byte `json:"sums"`
}

// Add takes the file's next chunk, as a Sender reads it.
func (h *Held) Add(chunk []byte) {
	h.Size += int64(len(chunk))
	h.Sums = append(h.Sums, sumOf(chunk)...)
}

// Source describes a backup as it begins.
type Source struct {
	Node   string    `json:"node"`
	Taken  time.Time `json:"taken"`
	Member bool      `json:"cluster_member"`
	Bytes  int64     `json:"bytes"`
}

func sumOf(chunk []byte) []byte {
	sum := sha256.Sum256(chunk)
	return sum[:sumSize]
}

// buffer is scratch space that grows as far as it is used, up to a chunk.
type buffer []byte

func (b *buffer) sized(size int64) []byte {
	n := int(min(size, chunkSize))
	*b = slices.Grow((*b)[:0], n)[:n]
	return *b
}
