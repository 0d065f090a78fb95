package drops

import "encoding/json"

// Reason is why a copy of a message was dropped.
type Reason uint8

// The reasons. The first four are also those of dead letters, and count only in
// a queue that has no dead-letter exchange.
const (
	Expired Reason = iota
	MaxLength
	Rejected
	DeliveryLimit
	Purged
	QueueDeleted
	// Discarded messages were deleted by a move.
	Discarded
	DeadLetterUnroutable
	// DeadLetterRefused and DeadLetterCycle count once for each queue that goes without its copy.
	DeadLetterRefused
	DeadLetterCycle
	DelayedUnroutable
	Damaged
	// RefusedBacklog messages were nacked by reject-publish-dlx, and could not be dead-lettered.
	RefusedBacklog
	ReplyBacklog
	// EventBacklog and TraceBacklog are of the broker's own messages: events, and the firehose's copies.
	EventBacklog
	TraceBacklog
	reasonCount
)

// reasons gives each its name and, unless the user asked for such drops, the line that is logged.
var reasons = [reasonCount]struct{ name, warning string }{
	Expired:              {name: "expired"},
	MaxLength:            {name: "maxlen"},
	Rejected:             {name: "rejected"},
	DeliveryLimit:        {name: "delivery_limit", warning: "a message past its delivery limit was dropped"},
	Purged:               {name: "purged"},
	QueueDeleted:         {name: "queue_deleted"},
	Discarded:            {name: "discarded"},
	DeadLetterUnroutable: {name: "dead_letter_unroutable", warning: "a dead letter that reaches no queue was dropped"},
	DeadLetterRefused:    {name: "dead_letter_refused", warning: "a dead letter that a full queue refuses was dropped"},
	DeadLetterCycle:      {name: "dead_letter_cycle", warning: "a dead letter that would go round for ever was dropped"},
	DelayedUnroutable:    {name: "delayed_unroutable", warning: "a delayed message that reaches no queue was dropped"},
	Damaged:              {name: "damaged", warning: "a damaged message was dropped"},
	RefusedBacklog:       {name: "refused_backlog", warning: "a refused message that could not be dead-lettered was dropped"},
	ReplyBacklog:         {name: "reply_backlog", warning: "a direct reply that could not be passed on was dropped"},
	EventBacklog:         {name: "event_backlog", warning: "an event that could not be published was dropped"},
	TraceBacklog:         {name: "trace_backlog", warning: "a copy for the firehose that could not be published was dropped"},
}

// String returns the name that metrics, the API and x-death use.
func (r Reason) String() string { return reasons[r].name }

// Counts holds a number for each Reason. In JSON it is an object by name, without the zeros.
type Counts [reasonCount]int64

// Of returns the count for a reason. c may be nil.
func (c *Counts) Of(reason Reason) int64 {
	if c == nil {
		return 0
	}
	return c[reason]
}

// ByName returns the counts that are not zero. c may be nil.
func (c *Counts) ByName() map[string]int64 {
	named := map[string]int64{}
	for reason := range reasonCount {
		if n := c.Of(reason); n != 0 {
			named[reason.String()] = n
		}
	}
	return named
}

// MarshalJSON implements json.Marshaler.
func (c *Counts) MarshalJSON() ([]byte, error) { return json.Marshal(c.ByName()) }

// UnmarshalJSON ignores the reasons that only a later release knows.
func (c *Counts) UnmarshalJSON(text []byte) error {
	var named map[string]int64
	err := json.Unmarshal(text, &named)
	for reason := range reasonCount {
		c[reason] = named[reason.String()]
	}
	return err
}
