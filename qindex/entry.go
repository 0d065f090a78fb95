package qindex

// Entry says where one message is. The zero Entry is a hole, which is skipped.
type Entry struct {
	Addr uint64
	// Expires is a Unix time in milliseconds, or zero for never.
	Expires int64
	// Size is that of the record, and BodySize what counts towards the queue's bytes.
	Size, BodySize uint32
	// Volatile entries do not survive a restart.
	Volatile bool
	// Gated entries are subject to the barrier: Take passes over them until
	// OpenGate has moved it beyond them.
	Gated bool
	// Rewound entries are of messages that had left a queue, and always count as redelivered.
	Rewound bool
}

// set copies field by field. An argument arrives as separate fields, and to copy it whole would stall the CPU.
func (e *Entry) set(from *Entry) {
	e.Addr = from.Addr
	e.Expires = from.Expires
	e.Size = from.Size
	e.BodySize = from.BodySize
	e.Volatile = from.Volatile
	e.Gated = from.Gated
	e.Rewound = from.Rewound
}

// Tag returns Expires, Gated and Rewound as one number, as a record's reference keeps them.
func (e Entry) Tag() uint64 {
	tag := uint64(e.Expires)
	if e.Gated {
		tag |= flagGated
	}
	if e.Rewound {
		tag |= flagRewound
	}
	return tag
}

// WithTag returns e with what Tag stands for.
func (e Entry) WithTag(tag uint64) Entry {
	e.Expires = int64(tag & (flagVolatile - 1))
	e.Gated = tag&flagGated != 0
	e.Rewound = tag&flagRewound != 0
	return e
}

// Item is an entry as it leaves the queue.
type Item struct {
	Entry
	Seq uint64
	// Redelivered means that a consumer may have seen it before.
	Redelivered bool
	// Returns counts the times that it came back from a consumer.
	Returns uint32
}

// Tally counts messages and their body bytes.
type Tally struct{ Count, Bytes int64 }

func (t *Tally) add(e *Entry, sign int64) {
	t.Count += sign
	t.Bytes += sign * int64(e.BodySize)
}

func (t Tally) plus(other Tally) Tally {
	return Tally{Count: t.Count + other.Count, Bytes: t.Bytes + other.Bytes}
}
