package msgstore

// Usage adds up the log's files. Its fields are those of SegmentInfo.
type Usage struct {
	Files, FileBytes                 int64
	Refs, ReferencedBytes, LiveBytes int64
	// SavedByCompression is by how much files are smaller than their records.
	SavedByCompression int64
}

// Usage returns the totals of what Segments lists. Its cost follows the files
// that have changed since it was last called, and not their number.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	return s.gc.usage
}

func (g *segment) usage() Usage {
	size := g.size.Load()
	return Usage{
		Files:              1,
		FileBytes:          size,
		Refs:               g.refs,
		ReferencedBytes:    g.weight,
		LiveBytes:          g.likelyLive(),
		SavedByCompression: max(g.used.Load()-size, 0),
	}
}

// add adds other to u, or takes it away if sign is -1.
func (u *Usage) add(other Usage, sign int64) {
	u.Files += sign * other.Files
	u.FileBytes += sign * other.FileBytes
	u.Refs += sign * other.Refs
	u.ReferencedBytes += sign * other.ReferencedBytes
	u.LiveBytes += sign * other.LiveBytes
	u.SavedByCompression += sign * other.SavedByCompression
}
