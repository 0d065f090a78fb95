package broker

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxBrowseLimit is the most messages in one page.
	maxBrowseLimit = 1000
	// maxBrowseBytes ends a page early.
	maxBrowseBytes = 16 << 20
	// browseTime is how long a page searches for matches before it returns what it has.
	browseTime = time.Second
)

// BrowseRequest asks for one page of a queue.
type BrowseRequest struct {
	Filter queue.Filter
	// Past, if set, asks for messages that have left and are still kept. It is no part of the stable API.
	Past *queue.Past
	// Cursor is the Next of an earlier page, or empty for the head. Offset
	// passes over so many messages first, whether or not they match.
	Cursor string
	Offset int64
	Limit  int
	// BodyLimit cuts the bodies, unless it is queue.Unlimited.
	BodyLimit int
}

// search returns what selects the request's messages, for a page and for an export alike.
func (r *BrowseRequest) search() queue.Search {
	search := queue.Search{Filter: r.Filter, Skip: r.Offset, BodyLimit: r.BodyLimit}
	if r.Past != nil {
		search.Past = new(*r.Past)
		search.Past.Rewind = false // looking changes nothing
	}
	return search
}

// BrowsePage is a stretch of a queue, in the order of delivery.
type BrowsePage struct {
	// Messages have Positions that count from the head as the first page found it.
	Messages []queue.Found
	// Next goes on after the page, which may be short, and is empty at the end of the queue.
	Next string
	// Position counts the messages before Next.
	Position int64
}

// cursorFormat holds a place in the queue, and its position.
const cursorFormat = "%x-%d"

// Browse returns copies of a queue's messages, ready or not, and changes nothing.
func (s *Session) Browse(name string, request BrowseRequest) (page BrowsePage, err error) {
	q, err := s.queueFor(access.Read, name)
	if err == nil && request.Past != nil && request.Cursor == "" {
		_, err = q.checkPast()
	}
	if err != nil && request.Past != nil {
		return page, s.explainIfSharded(name, err)
	}
	if err != nil {
		return page, err
	}
	search := request.search()
	switch {
	case request.Limit < 1 || request.Limit > maxBrowseLimit:
		return page, errorf(Invalid, "a page holds from 1 to %d messages, not %d", maxBrowseLimit, request.Limit)
	case request.Offset < 0:
		return page, errorf(Invalid, "the offset %d is negative", request.Offset)
	case request.Cursor != "":
		place, position, err := parseCursor(request.Cursor)
		if err != nil {
			return page, err
		}
		search.From = &place
		page.Position = position
	}
	size := 0
	deadline := time.Now().Add(browseTime)
	for {
		search.Limit = request.Limit - len(page.Messages)
		part, err := q.search(search)
		if err != nil {
			return BrowsePage{}, err
		}
		for _, m := range part.Messages {
			m.Position += page.Position
			page.Messages = append(page.Messages, m)
			size += len(m.Properties) + len(m.Body)
		}
		page.Position += part.Passed
		search.From = part.Next
		search.Skip = max(search.Skip-part.Passed, 0)
		if part.Next == nil {
			return page, nil
		}
		full := len(page.Messages) == request.Limit || size >= maxBrowseBytes
		// A cursor cannot say how much of the offset is left, so that is passed over first.
		overdue := search.Skip == 0 && time.Now().After(deadline)
		if full || overdue {
			page.Next = fmt.Sprintf(cursorFormat, *part.Next, page.Position)
			return page, nil
		}
	}
}

func parseCursor(cursor string) (place uint64, position int64, err error) {
	_, err = fmt.Sscanf(cursor, cursorFormat, &place, &position)
	// Sscanf ignores what follows the last number.
	if err != nil || cursor != fmt.Sprintf(cursorFormat, place, position) {
		return 0, 0, errorf(Invalid, "the cursor is not one that an earlier page gave")
	}
	return place, position, nil
}
