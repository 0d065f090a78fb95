package move

import (
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// maxRewindBatch is the most messages in one step of a rewind in place, which copies none.
	maxRewindBatch = 4096
	// A rewind waits up to fullPatience for consumers to make room, and looks every fullPause.
	fullPatience = 10 * time.Second
	fullPause    = 20 * time.Millisecond
)

// search returns that of the first step.
func (r *Request) search() queue.Search {
	search := queue.Search{Filter: r.Filter}
	if r.publishes() {
		search.BodyLimit = queue.Unlimited
	}
	if r.Action != Rewind {
		search.ReadyOnly = true
		search.Take = !r.DryRun
		return search
	}
	search.Past = new(r.Past)
	search.Past.Rewind = r.InPlace() && !r.DryRun
	search.Past.Hold = !r.DryRun
	return search
}

// InPlace reports whether r is a rewind into its own queue.
func (r *Request) InPlace() bool {
	return r.Action == Rewind && (r.Destination == "" || r.Destination == r.Queue)
}

// rewindPage does what is left to do with a page of the past, and returns how many messages that is.
func (m *Move) rewindPage(ctx context.Context, tx Transaction, page *queue.Page) (moved int64, err error) {
	request := &m.config.Request
	switch {
	case request.DryRun:
		return int64(len(page.Messages)), nil
	case request.InPlace():
		return page.Rewound, m.awaitRoom(ctx, page)
	case len(page.Messages) == 0:
		return 0, nil
	}
	messages := make([]*queue.Found, len(page.Messages))
	for i := range page.Messages {
		messages[i] = &page.Messages[i]
	}
	if err := tx.CopyTo(request.Destination, messages); err != nil {
		return 0, err
	}
	return int64(len(messages)), nil
}

// awaitRoom pauses after a page that found the queue full.
func (m *Move) awaitRoom(ctx context.Context, page *queue.Page) error {
	if !page.Full || page.Rewound > 0 {
		m.fullSince = time.Time{}
		return nil
	}
	if m.fullSince.IsZero() {
		m.fullSince = time.Now()
	}
	if time.Since(m.fullSince) > fullPatience {
		return fmt.Errorf("%v is full, and the rest stay in its past; make room and rewind again, or rewind into another queue", m.config.Source)
	}
	select {
	case <-time.After(fullPause):
	case <-ctx.Done():
	}
	return nil
}
