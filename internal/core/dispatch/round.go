package dispatch

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	// roundBytes is how much is copied for one round, unless one message is larger.
	roundBytes = 1 << 20
	// letterCost is the memory that a round takes for each letter, beside its bytes.
	letterCost = 256
	// routingAllowance is paid ahead for each letter, so that the usual round needs nothing more.
	routingAllowance = 1 << 10
)

// round is the first of the evicted, on its way to the core.
type round struct {
	forward.Round
	// items has one for each eviction.
	items []roundItem
	// wasRetry says that it began with a letter that had waited for an obstacle.
	wasRetry bool
}

// sent counts the letters that went.
func (r *round) sent() (count int) {
	for _, obstacle := range r.Waits {
		if obstacle == 0 {
			count++
		}
	}
	return count
}

type roundItem struct {
	ledger.Item
	reason drops.Reason
	// gone says that it was purged or is damaged, and makes no letter.
	gone bool
}

// transfers returns nil, which has no limit, if the host knows no budget.
func (d *Dispatcher) transfers() *budget.Pool {
	if host, ok := d.host.(forward.Host); ok {
		return host.Transfers()
	}
	return nil
}

// planRound returns how many of the evicted make the next round, and the memory to charge for it.
func (d *Dispatcher) planRound() (count int, cost int64) {
	limit := maxEvicted
	if retry := d.retry; retry != nil {
		limit = retry.roundLimit
		cost = retry.cost
		d.rejoinWaiting()
	}
	var item ledger.Item
	size := 0
	for _, e := range d.evicted[:min(limit, d.evictedAlike())] {
		if d.store.Lookup(e.key, &item) {
			if count > 0 && size+int(item.Size) > roundBytes {
				break
			}
			size += int(item.Size)
		}
		count++
	}
	return count, max(cost, int64(size+count*(letterCost+routingAllowance)))
}

func (d *Dispatcher) beginRound(count int, charge *forward.Charge) *round {
	r := &round{items: make([]roundItem, count), wasRetry: d.evicted[0].obstacle != 0}
	r.Charge = charge
	if d.retry != nil {
		r.Obstacles = d.retry.obstacles
		r.Recipients = d.retry.recipients
	}
	r.Source = d.source
	r.Why = leaving.ForDrop(d.evicted[0].reason)
	purged := int64(0)
	for i, e := range d.evicted[:count] {
		item := &r.items[i]
		item.reason = e.reason
		item.gone = !d.store.Lookup(e.key, &item.Item)
		if item.gone {
			purged++
		}
	}
	d.countDrop(drops.Purged, purged)
	if invariant.Enabled {
		d.checkEvictedAreNowhereElse(d.evicted[:count])
	}
	return r
}

// runRound is called with no lock held.
func (d *Dispatcher) runRound(r *round) error {
	damaged, err := d.readLetters(r)
	if len(damaged) > 0 { // at once, or the next try would count them again
		d.owner.Discard(damaged, leaving.Damaged)
	}
	if err != nil || len(r.Letters) == 0 {
		return err
	}
	if err := d.forward(&r.Round); err != nil {
		r.Waits = nil
		return err
	}
	if r.Source == nil {
		var sent []ledger.Key
		for i, obstacle := range r.Waits {
			if obstacle == 0 {
				sent = append(sent, r.IDs[i])
			}
		}
		if len(sent) > 0 {
			d.owner.Discard(sent, r.Why)
		}
	}
	return nil
}

// readLetters copies the messages, since the core may take long over them.
func (d *Dispatcher) readLetters(r *round) (damaged []ledger.Key, err error) {
	size := 0
	for i := range r.items {
		size += int(r.items[i].Size)
	}
	r.Cost = int64(size + len(r.items)*letterCost)
	r.Letters = make([]queue.Letter, 0, len(r.items))
	r.IDs = make([]uint64, 0, len(r.items))
	copies := make([]byte, 0, size)
	var origins ledger.Origins
	err = d.pool.ledger.Store().View(func(reader *msgstore.Reader) error {
		for i := range r.items {
			item := &r.items[i]
			if item.gone {
				continue
			}
			var m queue.Content
			err := d.store.ReadWithOrigin(reader, &item.Item, queue.Envelope(&m), &origins)
			if errors.Is(err, ledger.ErrLost) {
				item.gone = true
				damaged = append(damaged, item.Key())
				continue
			}
			if err != nil {
				return err
			}
			copies = queue.Envelope(&m).DetachInto(copies)
			r.Letters = append(r.Letters, queue.Letter{Content: m, Reason: letterReason(item.reason)})
			r.IDs = append(r.IDs, item.Key())
		}
		return nil
	})
	return damaged, err
}

// forward falls back on the plain contract, in which all letters go or none.
func (d *Dispatcher) forward(r *forward.Round) error {
	if host, ok := d.host.(forward.Host); ok {
		return host.Forward(r)
	}
	r.Waits = make([]uint64, len(r.Letters))
	return d.host.DeadLetter(r.Letters, queue.Settlement{Queue: r.Source, Outcome: queue.Ack, Why: r.Why, IDs: r.IDs})
}

// applyRound takes from the evicted what the round dealt with.
func (d *Dispatcher) applyRound(r *round) {
	if len(r.Obstacles) > 0 {
		d.needRetry().obstacles = r.Obstacles
	}
	if len(r.Recipients) > 0 {
		d.needRetry().recipients = r.Recipients
	}
	kept := 0
	waits := r.Waits
	for i, e := range d.evicted[:len(r.items)] {
		if r.items[i].gone {
			continue
		}
		if len(waits) == 0 {
			d.evicted[kept] = e
			kept++
			continue
		}
		e.obstacle = waits[0]
		waits = waits[1:]
		if e.obstacle != 0 {
			d.wait(e)
		} else if invariant.Enabled && r.Source != nil && d.isTaken(e.key) {
			invariant.Failf("queue %s still has message %d after the write of its dead letter", d.name, e.key)
		}
	}
	d.evicted = slices.Delete(d.evicted, kept, len(r.items))
}
