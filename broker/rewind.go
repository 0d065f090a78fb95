package broker

import (
	"fmt"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A rewind brings back only what is kept, which may be less than its user takes for
// granted. This file says so: by a refusal if the queue keeps nothing, and else by a notice.

// LastPurge, as the Purge of a MoveRequest's Past, stands for the latest that can still be
// undone. It is no part of the stable API.
const LastPurge = -1

// RewindWindow returns for how long the queue keeps the messages that leave it, and up to
// how many bytes. Zero keeps none, and is no bound. It is no part of the stable API.
func (q *Queue) RewindWindow() (milliseconds, maxBytes int64) {
	settings := q.settings.Load()
	return settings.RewindWindow, settings.RewindBytes
}

// WhyPurgeIsFinal returns the reason for which the queue could keep nothing for an
// undo or a rewind, or "" if it could. It is no part of the stable API.
func (q *Queue) WhyPurgeIsFinal() string {
	_, keeps := q.queue.(queue.Keeper)
	log, isReplicated := q.broker.config.Definitions.(undoableLog)
	switch {
	case q.delaysFor != nil:
		return "it belongs to an exchange"
	case !keeps:
		return "its type keeps no messages"
	case isReplicated && !log.AllowsUndo():
		return "not every member of the cluster is upgraded from release 0.1"
	}
	return ""
}

// explainIfSharded replaces the error for a missing queue if the name is that of a sharded queue.
func (s *Session) explainIfSharded(name string, err error) error {
	if KindOf(err) != NotFound {
		return err
	}
	parts := s.partsOf(name)
	if parts[0] == name {
		return err
	}
	return errorf(Invalid, "'%s' is a sharded queue, and each shard keeps its own messages; name one of %s", name, strings.Join(parts, ", "))
}

// keptNow asks the node that serves the queue, since its last report may be from before a purge.
func (q *Queue) keptNow() (queue.Kept, error) {
	if reason := q.WhyPurgeIsFinal(); reason != "" {
		return queue.Kept{}, errorf(Invalid, "%v keeps no messages that have left it: %s", q.resource(), reason)
	}
	status, err := q.currentStatus()
	return status.Kept, q.explain(err)
}

// checkPast is keptNow, but fails for a queue that has no past and will have none.
func (q *Queue) checkPast() (queue.Kept, error) {
	kept, err := q.keptNow()
	if window, _ := q.RewindWindow(); err == nil && window == 0 && kept.Messages == 0 {
		return kept, errorf(Invalid, "%v keeps no messages that have left it: no policy gives it a rewind-window", q.resource())
	}
	return kept, err
}

// prepareRewind completes the request, and notes what the queue keeps.
func (h *moveHost) prepareRewind() (err error) {
	q := h.source
	past := &h.request.Past
	if past.Purge == 0 {
		h.kept, err = q.checkPast()
		h.request.Notice = q.describeReach(&h.kept, past.Since)
		return err
	}
	h.kept, err = q.keptNow()
	if err != nil || past.Purge != LastPurge {
		return err
	}
	if h.kept.Purge.At == 0 {
		return errorf(Invalid, "%v has no purge that can still be undone: that takes an undoable one, within the last ten minutes", q.resource())
	}
	past.Purge = h.kept.Purge.At
	past.PurgeSize = h.kept.Purge.Size
	return nil
}

// describeReach returns why messages that arrived since a time may be missing from the past, or "" if none are.
func (q *Queue) describeReach(kept *queue.Kept, since int64) string {
	window, _ := q.RewindWindow()
	switch {
	case kept.Messages == 0:
		return fmt.Sprintf("Nothing is kept at present. The queue's rewind-window is %v.", time.Duration(window)*time.Millisecond)
	case window == 0:
		return "No policy gives the queue a rewind-window, so it keeps only what an undoable purge removed."
	case since < kept.Since:
		return fmt.Sprintf("Messages are kept from %s on. Any that left the queue before then cannot come back.", timeText(kept.Since))
	}
	return ""
}

// noteRewind adds to a move's event what a rewind selects.
func noteRewind(e *audit.Event, request *move.Request) {
	past := &request.Past
	if past.Since != 0 {
		e.Note("to", timeText(past.Since))
	}
	if past.Why != nil {
		e.Note("left_as", past.Why.String())
	}
	if past.Purge != 0 {
		e.Note("purged_at", timeText(past.Purge))
	}
}

func timeText(unixMilli int64) string { return time.UnixMilli(unixMilli).UTC().Format(time.RFC3339) }
