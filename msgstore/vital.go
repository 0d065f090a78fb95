package msgstore

import "github.com/siltmq/siltmq/internal/disk"

// vitalShare is how many of the small segments that ReserveVital makes go into an ordinary one.
const vitalShare = 16

// ReserveVital is Reserve for records without which no space could be given
// back. On a full disk it draws on the room that Reserve keeps back, in small
// segments that Reserve does not use. Each leaves at least as much as it takes,
// for a checkpoint, and is freed like any other once that has passed it.
func (w *Writer) ReserveVital(size int) error {
	err := w.reserve(size, true)
	if !disk.IsFull(err) || w.store.Err() != nil {
		return err
	}
	s := w.store
	free, freeErr := s.Free()
	need := max(segmentHeaderSize+int64(size)+trailerSize, MinSegmentSize)
	if freeErr != nil || need > free/2 {
		return err
	}
	small := max(need, min(s.options.SegmentSize/vitalShare, free/4))
	if err := w.roll(small, small); err != nil {
		return err
	}
	w.vital = true
	return nil
}
