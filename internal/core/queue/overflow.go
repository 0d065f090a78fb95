package queue

// These are functions and not methods, since Settings and Batch are also public types.

// IsOverLimit reports whether so many ready messages and bytes are more than a queue may hold.
func IsOverLimit(s *Settings, count, bytes int64) bool {
	tooMany := s.MaxLength != Unlimited && count > s.MaxLength
	return tooMany || s.MaxBytes != Unlimited && bytes > s.MaxBytes
}

// RefusesWhenFull reports whether a queue has a limit, and refuses what would take it past that.
func RefusesWhenFull(s *Settings) bool {
	hasLimit := s.MaxLength != Unlimited || s.MaxBytes != Unlimited
	return hasLimit && s.Overflow != DropHead
}

// DeadLettersRefused reports whether a queue dead-letters what it refuses for being full.
func DeadLettersRefused(s *Settings) bool { return s.Overflow == RejectPublishDLX && s.DeadLetters }

// CarriesLetters reports whether a batch is this node's forwarding of dead letters or
// due messages, which alone asks who refuses. No publisher would send those again.
func CarriesLetters(b *Batch) bool { return b.Refusing != nil }
