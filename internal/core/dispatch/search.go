package dispatch

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// One Search reads at most so many messages and bytes, and copies pageBytes.
const (
	searchMessages = 4096
	searchBytes    = 32 << 20
	pageBytes      = forward.PageBytes
)

type candidate struct {
	ledger.Item
	taken bool
}

// Search lists under the lock and reads without it, so a message may leave in between.
func (d *Dispatcher) Search(s queue.Search) (queue.Page, error) {
	if s.Past != nil {
		return d.searchPast(&s)
	}
	page, candidates, err := d.list(&s)
	if err != nil {
		return page, err
	}
	deadline := time.Now().Add(ledger.MendPatience)
	err = d.pool.ledger.Store().View(func(r *msgstore.Reader) error {
		var m queue.Content
		var origins ledger.Origins
		size := 0
		for i := range candidates {
			c := &candidates[i]
			if len(page.Messages) == s.Limit || size >= pageBytes {
				page.Next = new(c.Key())
				break
			}
			page.Passed++
			if c.taken && (s.ReadyOnly || s.Take) {
				continue
			}
			found, err := d.look(r, &c.Item, &m, &origins, deadline)
			// Only a move must not pass over a message that is still being mended.
			if err != nil && (s.Take || asMending(err) == nil) {
				return err
			}
			if !found && d.stillHas(c.Key()) {
				page.Damaged++
			}
			if found && message.Matches(&s.Filter, m) {
				page.Messages = append(page.Messages, c.copyOf(m, page.Passed-1, s.BodyLimit))
				size += len(m.Properties) + len(page.Messages[len(page.Messages)-1].Body)
			}
		}
		return nil
	})
	if err != nil {
		return queue.Page{}, err
	}
	if !s.Take {
		return page, nil
	}
	d.store.Lock()
	defer d.store.Unlock()
	page.Messages = slices.DeleteFunc(page.Messages, func(m queue.Found) bool { return !d.takeAt(m.ID) })
	return page, nil
}

func (d *Dispatcher) stillHas(key ledger.Key) bool {
	d.store.Lock()
	defer d.store.Unlock()
	return d.state != stopped && d.store.Has(key)
}

// takeAt releases the lock to read a page.
func (d *Dispatcher) takeAt(key ledger.Key) bool {
	for d.state != stopped {
		taken, done := d.store.TakeAt(key)
		if done || !d.store.PageIn(true) {
			return taken
		}
	}
	return false
}

// list returns the messages to look at, and the page as it is if all are.
func (d *Dispatcher) list(s *queue.Search) (page queue.Page, candidates []candidate, err error) {
	d.store.Lock()
	defer d.store.Unlock()
	if d.store.Dropped() || d.state == stopped {
		return page, nil, queue.ErrDeleted
	}
	page.Ends = s.Ends
	if s.Ends == nil {
		page.Ends = d.store.Ends()
	}
	from := ledger.FirstKey
	if s.From != nil {
		from = *s.From
	}
	if s.Skip > 0 {
		var more bool
		from, page.Passed, more, err = d.store.Skip(from, s.Skip)
		if err != nil || !more {
			return page, nil, err
		}
		if page.Passed < s.Skip {
			page.Next = &from
			return page, nil, nil
		}
	}
	size := 0
	err = d.store.EachBefore(from, page.Ends, func(item *ledger.Item, taken bool) bool {
		// A few times the limit keeps a short page cheap, and a rare match near.
		if len(candidates) >= min(4*s.Limit+256, searchMessages) || size >= searchBytes {
			page.Next = new(item.Key())
			return false
		}
		candidates = append(candidates, candidate{Item: *item, taken: taken})
		size += int(item.Size)
		return true
	})
	return page, candidates, err
}

func (c *candidate) copyOf(m queue.Content, position int64, bodyLimit int) queue.Found {
	found := queue.Found{Position: position, BodySize: len(m.Body), Expires: c.Expires, Unacked: c.taken}
	if bodyLimit != queue.Unlimited {
		m.Body = m.Body[:min(max(bodyLimit, 0), len(m.Body))]
	}
	queue.Envelope(&m).Detach()
	found.Delivery = queue.Delivery{Content: m, ID: c.Key(), Redelivered: c.Redelivered, Returns: c.Returns}
	return found
}
