//go:build linux && (tools || soak)

package stress

import (
	"fmt"
	"strings"
	"time"
)

// shape is all that a seed decides.
type shape struct {
	Tmpfs       bool // or else ext4
	SegmentSize int
	HTTPClients int
	// Hold is how long the backlog stands before the drain, for TTLs to act.
	Hold   time.Duration
	Events []event
	Flows  []flowShape
}

// event happens when the share At of all messages has been published, or
// publishing has stopped. One with an At above 1 happens during the drain.
type event struct {
	Kind eventKind
	At   float64
}

type eventKind string

const (
	kill       eventKind = "kill"
	fillDisk   eventKind = "fill-disk"
	shrinkDisk eventKind = "shrink-disk" // to what the broker can just work with
	idleAMQP   eventKind = "idle-amqp-sockets"
	idleHTTP   eventKind = "idle-http-sockets"
)

type flowShape struct {
	Kind string
	// Keys is the number of routing keys. Each has its own queues in the first stage.
	Keys                 int
	Messages, Publishers int
	MinSize, MaxSize     int
	// Burst is how many messages a publisher sends before it waits for their confirms, or commits.
	Burst         int
	Transactional bool
	Priorities    int
	// Expiration and Delay are the longest that a message has, in milliseconds.
	Expiration, Delay int
	Shuffled          bool // the expirations differ, and some messages do not expire
	Stages            []stageShape
}

type stageShape struct {
	// Width is the number of queues that get a copy of each message.
	Width int
	// QuorumEvery is 0 for classic queues, 1 for quorum queues, and more for a mix.
	QuorumEvery         int
	MaxPriority         int
	TTL                 int // in milliseconds; 0 is none
	MaxLength, MaxBytes int // 0 is no limit
	Overflow            string
	Habit               habit
	Connections         int
	Prefetch            int
	// RejectEvery is how many messages come to one that the consumer rejects; 0 is none.
	RejectEvery int
}

// habit is how a consumer behaves until the drain, when all become prompt.
type habit string

const (
	prompt   habit = "prompt"
	slow     habit = "slow"
	stalled  habit = "stalled"  // does not read its socket
	hoarding habit = "hoarding" // settles nothing, and then reconnects
	absent   habit = "absent"
	steady   habit = "steady" // the bystander's, which lasts through the drain
)

const (
	dropHead         = "drop-head"
	rejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"
)

func (s *stageShape) limited() bool { return s.MaxLength > 0 || s.MaxBytes > 0 }

func (s *stageShape) refusesWhenFull() bool { return s.limited() && s.Overflow != dropHead }

func (s shape) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "tmpfs %t, segments of %d KiB, %d HTTP clients, hold %v, events %v\n", s.Tmpfs, s.SegmentSize>>10, s.HTTPClients, s.Hold, s.Events)
	for i, f := range s.Flows {
		stages := f.Stages
		f.Stages = nil
		fmt.Fprintf(&text, "f%d %s\n", i, withoutZeros(f))
		for j, stage := range stages {
			fmt.Fprintf(&text, "  s%d %s\n", j, withoutZeros(stage))
		}
	}
	return text.String()
}

func (e event) String() string { return fmt.Sprintf("%s@%.2f", e.Kind, e.At) }

// withoutZeros prints the fields of a struct that are set.
func withoutZeros(value any) string {
	var set []string
	for field := range strings.FieldsSeq(strings.Trim(fmt.Sprintf("%+v", value), "{}")) {
		switch _, v, _ := strings.Cut(field, ":"); v {
		case "", "0", "false", "[]":
		default:
			set = append(set, field)
		}
	}
	return strings.Join(set, " ")
}
