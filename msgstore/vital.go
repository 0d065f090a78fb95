package msgstore

import "github.com/siltmq/siltmq/internal/base/disk"

// vitalShare is how many of the small segments that ReserveVital makes go into an ordinary one.
const vitalShare = 16

// ReserveVital is Reserve for records without which no space could be given
// back. On a full disk it draws on the store's reserve, in small segments that
// Reserve does not use. Each leaves at least as much as it takes, for a
// checkpoint, and is freed like any other once that has passed it.
func (w *Writer) ReserveVital(size int) error {
	err := w.reserve(size, true)
	if !disk.IsFull(err) || w.store.Err() != nil {
		return err
	}
	need := max(segmentHeaderSize+int64(size)+trailerSize, MinSegmentSize)
	f, err := w.store.newVitalFile(w.nextPath(), need)
	if err != nil {
		return err
	}
	err = w.roll(f)
	w.vital = true
	return err
}

func (s *Store) newVitalFile(path string, need int64) (f segmentFile, err error) {
	p, err := s.Space()
	if err != nil || need > p.Unused()/2 {
		return f, errNoRoom(path)
	}
	size := max(need, min(s.options.SegmentSize/vitalShare, p.Unused()/4))
	if p.Free-p.Promised < size {
		most := min(p.Unused()/2, s.options.SegmentSize)
		taken := s.takePiece(path, func(pieces []piece) int {
			// The first of the small pieces stays for checkpoints.
			for i := len(pieces) - 1; i > largePiece+1; i-- {
				if need <= pieces[i].size && pieces[i].size <= most {
					return i
				}
			}
			return -1
		})
		if taken > 0 {
			// A piece that came back after a crash with these records in it could be
			// used for the same segment again, and they would pass for new ones.
			if err := s.syncRenames(); err != nil {
				return f, err
			}
			return s.reuseFile(path, taken)
		}
	}
	err = s.WithReserve(func() error {
		f, err = s.createFile(path, size)
		return err
	})
	return f, err
}
