package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"io"
)

// Sender writes the stream that answers a Request: Begin, each File, and End.
type Sender struct {
	to    io.Writer
	held  map[string]Held
	sum   hash.Hash
	chunk buffer
	begun bool
	// tellsDamage says that the target understands frameDamage.
	tellsDamage bool
}

// NewSender returns a Sender that writes to w at least once for each chunk that it reads.
func NewSender(w io.Writer, request Request) (*Sender, error) {
	if request.Version != Version {
		return nil, fmt.Errorf("the backup request has version %d, and this broker takes version %d", request.Version, Version)
	}
	return &Sender{to: w, held: request.Files, sum: sha256.New(), tellsDamage: request.Damage}, nil
}

// Begun reports whether anything was written.
func (s *Sender) Begun() bool { return s.begun }

func (s *Sender) frame(kind byte, length int, payload []byte) error {
	s.begun = true
	w := io.MultiWriter(s.to, s.sum)
	_, err := w.Write(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(length)))
	if err == nil && len(payload) > 0 {
		_, err = w.Write(payload)
	}
	return err
}

func (s *Sender) send(kind byte, payload []byte) error { return s.frame(kind, len(payload), payload) }

// Begin opens the stream. The source's Bytes are the sum of the sizes to come.
func (s *Sender) Begin(source Source) error {
	text, _ := json.Marshal(source) // it always encodes
	return s.send(frameBegin, text)
}

// File sends those of the first size bytes of content that the target lacks.
func (s *Sender) File(name string, size int64, content io.ReaderAt) error {
	if err := s.send(frameFile, []byte(name)); err != nil {
		return err
	}
	for offset := int64(0); offset < size; offset += chunkSize {
		chunk := s.chunk.sized(size - offset)
		if n, err := content.ReadAt(chunk, offset); n < len(chunk) {
			return fmt.Errorf("reading %s at %d: %w", name, offset+int64(n), err)
		}
		kept := s.held[name].shares(offset, chunk)
		if kept > 0 {
			if err := s.frame(frameKeep, kept, nil); err != nil {
				return err
			}
		}
		if kept < len(chunk) {
			if err := s.send(frameData, chunk[kept:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Damaged says that the file which was just sent is damaged at its source.
func (s *Sender) Damaged(reason string) error {
	if !s.tellsDamage {
		return nil
	}
	return s.send(frameDamage, []byte(reason))
}

// shares returns how much of the start of the chunk at offset the target is known to have.
func (h Held) shares(offset int64, chunk []byte) int {
	at := offset / chunkSize * sumSize
	if h.Size <= offset || at+sumSize > int64(len(h.Sums)) {
		return 0
	}
	n := int(min(chunkSize, h.Size-offset))
	if n <= len(chunk) && bytes.Equal(sumOf(chunk[:n]), h.Sums[at:at+sumSize]) {
		return n
	}
	return 0
}

// End closes the stream: as whole, or with the failure if there was one.
func (s *Sender) End(failure error) error {
	if failure != nil {
		return s.send(frameError, []byte(failure.Error()))
	}
	return s.send(frameEnd, s.sum.Sum(nil))
}
