package mgmt

import (
	"fmt"
	"net/url"
	"reflect"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/base/moment"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A queue's past is the messages that have left it and are kept for a rewind or an undo.

// purgeFormat is that of a purge's id: its time, and how many messages it removed.
// With the number in it, an undo can tell what is missing after the queue has forgotten the purge.
const purgeFormat = "%d-%d"

// pastSelection is how a request chooses among kept messages. A part that is nil was not given.
type pastSelection struct{ since, leftAs, purge *string }

// parse calls the time by the name that it has in the request.
func (s pastSelection) parse(sinceName string) (past queue.Past, err error) {
	if s.since != nil {
		now := time.Now()
		since, err := moment.Parse(*s.since, now)
		if err != nil {
			return past, badRequest("%s: %v", sinceName, err)
		}
		if since.After(now) {
			return past, badRequest("%s lies in the future: the time on this node is %s", sinceName, now.UTC().Format(time.RFC3339))
		}
		past.Since = max(since.UnixMilli(), 1) // zero means that none was given
	}
	if s.leftAs != nil {
		why, err := leaving.ParseWhy(*s.leftAs)
		if err != nil {
			return past, badRequest("left_as: %v", err)
		}
		past.Why = &why
	}
	if s.purge != nil {
		past.Purge, past.PurgeSize, err = parsePurgeID(*s.purge)
	}
	return past, err
}

func parsePurgeID(id string) (at, size int64, err error) {
	if id == "last" {
		return broker.LastPurge, 0, nil
	}
	_, err = fmt.Sscanf(id, purgeFormat, &at, &size)
	// Sscanf ignores what follows the last number.
	if err != nil || at < 1 || size < 0 || id != fmt.Sprintf(purgeFormat, at, size) {
		return 0, 0, badRequest(`purge must be "last", or the id that an undoable purge gave`)
	}
	return at, size, nil
}

// forMove returns the Past of a move.
func (s pastSelection) forMove(action broker.MoveAction) (queue.Past, error) {
	switch rewinds := action == broker.MoveRewind; {
	case !rewinds && s != pastSelection{}:
		return queue.Past{}, badRequest("only the action rewind takes to, left_as and purge")
	case rewinds && s.since == nil && s.purge == nil:
		return queue.Past{}, badRequest("a rewind needs 'to', a time or an age such as 10m, or else a 'purge' to undo")
	}
	return s.parse("to")
}

// takePast removes from a browse's query what concerns the past. It returns nil if that is not asked for.
func takePast(query url.Values) (*queue.Past, error) {
	var wanted bool
	if err := takeFlags(query, map[string]*bool{"past": &wanted}); err != nil {
		return nil, err
	}
	take := func(name string) *string {
		defer query.Del(name)
		if !query.Has(name) {
			return nil
		}
		return new(query.Get(name))
	}
	selection := pastSelection{since: take("since"), leftAs: take("left_as")}
	switch {
	case wanted:
		past, err := selection.parse("since")
		return &past, err
	case selection != pastSelection{}:
		return nil, badRequest("since and left_as choose among messages that have left, so they need past=true")
	}
	return nil, nil
}

func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(min(unixMilli, lastJSONTime)).UTC()
}

// leftJSON is empty for a message that is still in its queue.
type leftJSON struct {
	LeftAt time.Time `json:"left_at,omitzero"`
	// Earliest is there if the message may have left a second or more before LeftAt.
	Earliest time.Time `json:"left_at_earliest,omitzero"`
	LeftAs   string    `json:"left_as,omitempty"`
}

func showLeft(left *queue.Left) (shown leftJSON) {
	if left == nil {
		return shown
	}
	shown.LeftAt = timeOf(left.Latest)
	shown.LeftAs = left.Why.String()
	if left.Latest-left.Earliest >= time.Second.Milliseconds() {
		shown.Earliest = timeOf(left.Earliest)
	}
	return shown
}

// rewindJSON is the part of a move that only a rewind has.
type rewindJSON struct {
	To     time.Time `json:"to,omitzero"`
	LeftAs string    `json:"left_as,omitempty"`
	Purge  string    `json:"purge,omitempty"`
	// Purged is how many messages that purge removed.
	Purged int64 `json:"purged,omitzero"`
	// Notice says why fewer messages come back than the user may expect.
	Notice string `json:"notice,omitempty"`
}

func showRewind(m *broker.MoveStatus) rewindJSON {
	past := &m.Past
	shown := rewindJSON{To: timeOf(past.Since), Notice: m.Notice}
	if past.Why != nil {
		shown.LeftAs = past.Why.String()
	}
	if past.Purge == 0 {
		return shown
	}
	shown.Purge = fmt.Sprintf(purgeFormat, past.Purge, past.PurgeSize)
	shown.Purged = past.PurgeSize
	asksForAll := past.Since == 0 && past.Why == nil && m.Limit == 0 && reflect.ValueOf(m.Filter).IsZero()
	if m.State == broker.MoveDone && asksForAll && m.Moved < past.PurgeSize {
		verb := "came back"
		if m.DryRun {
			verb = "would come back"
		}
		shown.Notice = fmt.Sprintf("%d of the %d purged messages %s. %s", m.Moved, past.PurgeSize, verb, explainShortUndo(m))
	}
	return shown
}

func explainShortUndo(m *broker.MoveStatus) string {
	if m.Started.Sub(timeOf(m.Past.Purge)) >= broker.UndoWindow {
		return "The ten minutes in which the purge could be undone are over."
	}
	return "The others were brought back earlier, gave way because disk space was short, or were transient and ended with their node."
}

// keptJSON is a queue's past. What is zero is left out.
type keptJSON struct {
	Window    int64      `json:"rewind_window,omitzero"`
	MaxBytes  int64      `json:"rewind_max_bytes,omitzero"`
	Kept      int64      `json:"messages_kept,omitzero"`
	KeptBytes int64      `json:"message_bytes_kept,omitzero"`
	KeptSince time.Time  `json:"kept_since,omitzero"`
	Purge     *purgeJSON `json:"undoable_purge,omitzero"`
}

func showKept(q *broker.Queue, kept *queue.Kept) keptJSON {
	shown := keptJSON{Kept: kept.Messages, KeptBytes: kept.Bytes, KeptSince: timeOf(kept.Since)}
	shown.Window, shown.MaxBytes = q.RewindWindow()
	if purge := showPurge(kept.Purge); purge.TimeLeft > 0 {
		shown.Purge = purge
	}
	return shown
}

type purgeJSON struct {
	ID string `json:"id"`
	// Kept are those of the purged Messages that an undo would bring back.
	Messages int64     `json:"messages"`
	Kept     int64     `json:"messages_kept"`
	At       time.Time `json:"purged_at"`
	Until    time.Time `json:"until"`
	// TimeLeft is in milliseconds, for those whose clock is wrong.
	TimeLeft int64 `json:"time_left"`
}

func showPurge(purge queue.UndoablePurge) *purgeJSON {
	if purge.At == 0 {
		return &purgeJSON{}
	}
	return &purgeJSON{
		ID: fmt.Sprintf(purgeFormat, purge.At, purge.Size), Messages: purge.Size, Kept: purge.Messages,
		At: timeOf(purge.At), Until: timeOf(purge.Until), TimeLeft: max(purge.Until-time.Now().UnixMilli(), 0),
	}
}

// purgeFinality says whether a purge could be undone. Release 0.1 shows neither field.
type purgeFinality struct {
	PurgeUndoable bool   `json:"purge_undoable,omitempty"`
	WhyPurgeFinal string `json:"purge_final_because,omitempty"`
}

func purgeFinalityOf(q *broker.Queue) purgeFinality {
	reason := q.WhyPurgeIsFinal()
	return purgeFinality{PurgeUndoable: reason == "", WhyPurgeFinal: reason}
}

func purgeQueue(c *call, session *broker.Session) (any, error) {
	undoable, err := c.wantsUndo()
	if err != nil {
		return nil, err
	}
	if undoable {
		purge, err := session.PurgeQueueUndoably(c.names["queue"])
		return showPurge(purge), err
	}
	ready, err := session.PurgeQueue(c.names["queue"])
	return c.reportLoss(&tally{ready: ready}), err
}
