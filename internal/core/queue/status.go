package queue

import (
	"math"
	"time"

	"github.com/siltmq/siltmq/internal/base/drops"
)

// Status is a queue's counts at one moment. Taking it does no I/O.
type Status struct {
	Ready, ReadyBytes, Unacked int64
	// Held is those of the ready that wait behind a Barrier for its next epoch.
	Held      int64
	Consumers int
	// These four count since the queue was opened.
	Published, Delivered, Redelivered, Acked int64

	// The rest is no part of the stable API.

	// Dropped is nil until the serving node drops any of the queue's messages. It must not be modified.
	Dropped *drops.Counts `json:",omitempty"`
	// ActiveAt is when a Status first showed the present counts, in Unix milliseconds. It is
	// zero if the queue tells nothing of the fields below, as on a node of release 0.1.
	ActiveAt     int64      `json:",omitempty"`
	UnackedBytes int64      `json:",omitempty"`
	Oldest       Oldest     `json:",omitzero"`
	Saturation   Saturation `json:",omitzero"`
	Kept         Kept       `json:",omitzero"`
	// Finder is set while this node has yet to read the message that is now the oldest.
	Finder Finder `json:"-"`
	// Heard is when the counts came from the node that serves the queue. It is zero if they were read here.
	Heard time.Time `json:"-"`
	// Unknown says that none have come since this node started. The counts are then zero, and mean nothing.
	Unknown bool `json:"-"`
}

// ReportPeriod is how often a node tells the others the counts that have changed.
const ReportPeriod = 500 * time.Millisecond

// Oldest describes the message, ready or unacknowledged, that has been in a queue
// longest, or was so a moment ago. It is zero if there is none, or it is not known.
type Oldest struct {
	// Arrived is in Unix milliseconds. Release 0.1 recorded none.
	Arrived int64 `json:",omitempty"`
	// Timestamp is the property of that name, if the publisher set it.
	Timestamp uint64 `json:",omitempty"`
}

// Age returns how long the message has been in its queue, if that is known.
func (o Oldest) Age(now time.Time) (age time.Duration, known bool) {
	if o.Arrived == 0 {
		return 0, false
	}
	return max(now.Sub(time.UnixMilli(o.Arrived)), 0), true // another node's clock may be ahead
}

// Finder reads queues' oldest messages in the background, once a Status has found them changed.
type Finder interface {
	// Await has it read them now, and waits for that, but no longer than patience.
	Await(patience time.Duration)
}

// saturationMemory is the time constant of a Saturation, in milliseconds.
const saturationMemory = 5000

// Saturation is a moving average of the time in which messages waited although
// the queue had consumers. It changes only when such a spell begins or ends.
type Saturation struct {
	// Saturated has been so Since a time in Unix milliseconds, when the average was Level.
	Saturated bool    `json:",omitempty"`
	Since     int64   `json:",omitempty"`
	Level     float32 `json:",omitempty"`
}

// At returns the average at a time in Unix milliseconds, from 0 to 1.
func (s Saturation) At(now int64) float64 {
	kept := math.Exp(-float64(max(now-s.Since, 0)) / saturationMemory)
	level := float64(s.Level) * kept
	if s.Saturated {
		level += 1 - kept
	}
	return level
}

// Flipped returns s as it is after a spell has begun or ended.
func (s Saturation) Flipped(now int64) Saturation {
	return Saturation{Saturated: !s.Saturated, Since: now, Level: float32(s.At(now))}
}

// ConsumerCapacity returns the share of the last seconds in which the queue could
// have delivered a new message at once. It is zero with no consumer.
func ConsumerCapacity(s *Status, now time.Time) float64 {
	if s.Consumers == 0 {
		return 0
	}
	return max(1-s.Saturation.At(now.UnixMilli()), 0)
}

// Replicated is a Remote queue of which this node may hold a replica. It is no part of the stable API.
type Replicated interface {
	OwnReplica() (replica OwnReplica, found bool)
}

// OwnReplica is a replica as its own node sees it, whether or not the queue has a leader.
type OwnReplica struct {
	Term uint64
	// Its log has the entries after Compacted up to Last.
	Compacted, Applied, Commit, Last uint64
	// Messages and their Bytes are those that no applied entry has removed.
	Messages, Bytes int64
	// KeptMessages and KeptBytes are those of its past.
	KeptMessages, KeptBytes int64
	// CommitLatency is how long the last messages took to be committed and applied, in
	// milliseconds. It is zero unless this replica leads, and has taken some.
	CommitLatency int64
}
