package broker

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Export copies a queue's messages page by page, and changes nothing. It is no part of the stable API.
//
// A message keeps its place in its queue whatever consumers do, and through a change
// of leader. Each page begins at the place where the last ended, and the first fixes
// where the export ends. So whatever is in the queue from the first page to the last,
// ready or unacknowledged, is exported once, in order.
type Export struct {
	session *Session
	name    string
	request BrowseRequest
	// queues are those not yet read to their end: one, or a sharded queue's shards.
	queues []*Queue
	// search, position and lostBefore are of the first of them.
	search     queue.Search
	position   int64
	lostBefore int64

	exported, damaged int64
}

// ExportPage is a stretch of an Export, and may be empty.
type ExportPage struct {
	Messages []queue.Found
	// Damage describes the messages that belong in the stretch and cannot be read, if any do.
	Damage string
}

// StartExport begins to export a queue or a sharded queue. A Limit of zero means
// all. The request's Cursor is not used. The caller must call End.
func (s *Session) StartExport(name string, request BrowseRequest) (*Export, error) {
	e := &Export{session: s, name: name, request: request}
	for _, part := range s.partsOf(name) {
		q, err := s.queueFor(access.Read, part)
		if err == nil && request.Past != nil {
			_, err = q.checkPast()
		}
		if err != nil {
			return nil, err
		}
		e.queues = append(e.queues, q)
	}
	e.beginQueue()
	s.broker.Record(e.event("messages.export.started"))
	return e, nil
}

// partsOf returns the name itself, or the shards of a sharded queue. Those that hand
// keys over come before those that take them, so that each key keeps its order.
func (s *Session) partsOf(name string) (parts []string) {
	b := s.broker
	if b.shards == nil || b.Queue(s.vhostName, name) != nil {
		return []string{name}
	}
	sharded, err := b.shards.Status(s.vhostName, name)
	if err != nil || len(sharded.Shards) == 0 {
		return []string{name}
	}
	rank := map[string]int{"leaving": -1, "joining": 1}
	slices.SortStableFunc(sharded.Shards, func(a, b Shard) int { return cmp.Compare(rank[a.State], rank[b.State]) })
	for _, shard := range sharded.Shards {
		parts = append(parts, shard.Queue)
	}
	return parts
}

func (e *Export) beginQueue() {
	e.search = e.request.search()
	e.position = 0
	e.lostBefore = e.queues[0].Status().Dropped.Of(drops.Damaged)
}

// Done reports whether there is no further page.
func (e *Export) Done() bool {
	return len(e.queues) == 0 || e.request.Limit > 0 && e.exported == int64(e.request.Limit)
}

// Next returns the next page. It must not be called once the export is Done.
func (e *Export) Next() (ExportPage, error) {
	q := e.queues[0]
	if err := e.session.may(access.Read, q.resource()); err != nil {
		return ExportPage{}, err
	}
	e.search.Limit = maxBrowseLimit
	if e.request.Limit > 0 {
		e.search.Limit = min(maxBrowseLimit, e.request.Limit-int(e.exported))
	}
	found, err := q.search(e.search)
	if err != nil {
		return ExportPage{}, err
	}
	page := ExportPage{Messages: found.Messages}
	if found.Damaged > 0 {
		page.Damage = fmt.Sprintf("%v has damaged messages at %s: %d", q.resource(), gapsOf(&found, e.position), found.Damaged)
	}
	e.exported += int64(len(found.Messages))
	e.damaged += found.Damaged
	e.position += found.Passed
	e.search.From = found.Next
	e.search.Ends = found.Ends
	if found.Next != nil {
		return page, nil
	}
	// A queue that rebuilds a damaged index drops what it cannot find, and no search meets that.
	if lost := q.Status().Dropped.Of(drops.Damaged) - e.lostBefore; lost > 0 && page.Damage == "" {
		page.Damage = fmt.Sprintf("%v lost damaged messages meanwhile: %d", q.resource(), lost)
		e.damaged = max(e.damaged, lost)
	}
	e.queues = e.queues[1:]
	if len(e.queues) > 0 {
		e.beginQueue()
	}
	return page, nil
}

// gapsOf describes the positions that a page has passed and has no message for. The page began at start.
func gapsOf(page *queue.Page, start int64) string {
	var first int64
	last := page.Passed - 1
	for i := range page.Messages {
		if page.Messages[i].Position == first {
			first++
		}
		if page.Messages[len(page.Messages)-1-i].Position == last {
			last--
		}
	}
	if first == last {
		return fmt.Sprint("position ", start+first)
	}
	return fmt.Sprintf("positions %d to %d", start+first, start+last)
}

// End records how the export went. delivered says that the last page reached the client.
func (e *Export) End(delivered bool) {
	event := e.event("messages.exported")
	event.Messages = new(e.exported)
	event.Note("state", "done")
	if !delivered {
		event.Note("state", "failed")
	}
	if e.damaged > 0 {
		event.Note("damaged", e.damaged)
	}
	e.session.broker.Record(event)
}

func (e *Export) event(kind string) audit.Event {
	event := audit.Event{Type: kind, VHost: e.session.vhostName, Name: e.name, Actor: e.session.actor}
	// The filter itself may quote a message.
	event.Note("filtered", !reflect.ValueOf(e.request.Filter).IsZero())
	if e.request.Past != nil {
		event.Note("past", true)
	}
	return event
}
