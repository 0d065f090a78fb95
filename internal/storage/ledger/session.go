package ledger

// session is what a replica remembers of one node's requests.
type session struct {
	boot, last uint64
	// refused holds the outcomes that the node may not have heard.
	refused []refusal
}

type refusal struct {
	seq      uint64
	messages []int
}

// admit reports whether the command is the next of its origin, and whether its
// outcome is known. One that comes too early has none: it will be sent again.
func (s *session) admit(c *Command) (next, known bool, refused []int) {
	if s.boot != c.Boot || s.last+1 < c.Floor {
		*s = session{boot: c.Boot, last: c.Floor - 1}
	}
	for len(s.refused) > 0 && s.refused[0].seq < c.Floor {
		s.refused = s.refused[1:]
	}
	if c.Seq == s.last+1 {
		s.last++
		if len(c.Refused) > 0 {
			s.refused = append(s.refused, refusal{seq: c.Seq, messages: c.Refused})
		}
		return true, true, c.Refused
	}
	for _, r := range s.refused {
		if r.seq == c.Seq {
			refused = r.messages
		}
	}
	return false, c.Seq <= s.last, refused
}
