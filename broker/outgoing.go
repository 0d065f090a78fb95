package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/msgstore"
)

// outgoing is a batch under construction, and the queue types that it concerns.
type outgoing struct {
	queue.Batch
	broker *Broker
	// publisher is the encoded origin of a client's messages. It is nil if they were stored before, and have their own.
	publisher []byte
	arrivals  message.Arrivals

	targets []queue.Queue // backs the messages' Queues
	types   []queue.Type
	// epochUses has the epochs of the entrances that the batch takes.
	epochUses []epochUse
	// tentative is set in an open transaction, which no epoch waits for.
	tentative bool
	// storedByType, if set, is told of each of several types that ends without an error.
	storedByType func(queue.Type)
	// borrowed is where Messages and targets go back to, so that an idle
	// publisher keeps no space.
	borrowed *batchSpace
}

// batchSpace is the memory of a batch, which goes from one publisher to the next.
type batchSpace struct {
	messages []queue.Message
	targets  []queue.Queue
	// wide holds the batch's long lists of targets, by a hash of their queues.
	wide map[uint64][]queue.Queue
}

const (
	// wideList is the length from which messages that route alike share their list of targets.
	wideList = 8
	// maxPooled is the most messages or targets whose space is kept for the next batch.
	maxPooled = 1 << 16
)

var batchSpaces = sync.Pool{New: func() any { return new(batchSpace) }}

// grow makes room for n more messages.
func (o *outgoing) grow(n int) {
	if o.borrowed == nil {
		o.borrowed = batchSpaces.Get().(*batchSpace)
		o.Messages = o.borrowed.messages
		o.targets = o.borrowed.targets
	}
	o.Messages = slices.Grow(o.Messages, n)
}

// involve notes that a type has a part in the batch.
func (o *outgoing) involve(t queue.Type) {
	if !slices.Contains(o.types, t) {
		o.types = append(o.types, t)
	}
}

// addTargets returns the queues in the form that a Message takes.
func (o *outgoing) addTargets(queues []target) []queue.Queue {
	from := len(o.targets)
	for _, q := range queues {
		to := q.queue
		if q.via != nil {
			to = q.via.queue
			o.useEpoch(q.via)
		}
		o.targets = append(o.targets, to)
		o.involve(q.queue.Type())
	}
	if len(queues) >= wideList && o.borrowed != nil {
		return o.share(queues, from)
	}
	return o.targets[from:]
}

// share returns the list that was just added at from, or takes that back if an earlier one is equal.
func (o *outgoing) share(queues []target, from int) []queue.Queue {
	const prime = 1099511628211 // FNV's
	var hash uint64
	for _, q := range queues {
		hash = (hash ^ q.def.ID) * prime
	}
	space := o.borrowed
	list := o.targets[from:]
	if earlier := space.wide[hash]; slices.Equal(earlier, list) {
		clear(list)
		o.targets = o.targets[:from]
		return earlier
	}
	if space.wide == nil {
		space.wide = map[uint64][]queue.Queue{}
	}
	space.wide[hash] = list
	return list
}

func (o *outgoing) reachesRemote() bool {
	isRemote := func(q queue.Queue) bool {
		_, is := q.(queue.Remote)
		return is
	}
	settlesRemote := func(s queue.Settlement) bool { return isRemote(s.Queue) }
	return slices.ContainsFunc(o.targets, isRemote) || slices.ContainsFunc(o.Settlements, settlesRemote)
}

// send hands the batch to each type, calls done once all are through, and empties it.
func (o *outgoing) send(done func(refused []int, err error)) {
	o.annotate()
	if len(o.epochUses) > 0 {
		done = afterEpochUses(o.epochUses, done)
		o.epochUses = nil
	}
	switch len(o.types) {
	case 0:
		done(nil, nil)
	case 1:
		o.types[0].Apply(&o.Batch, done)
	default:
		o.shareAcrossTypes()
		all := queue.NewJoin(len(o.types), done)
		for _, t := range o.types {
			t.Apply(&o.Batch, o.reporting(t, all.Finish))
		}
	}
	o.reset()
}

// shareAcrossTypes has a message whose queues are of several types stored once for all of them.
func (o *outgoing) shareAcrossTypes() {
	if len(o.Messages) == 0 {
		return
	}
	o.Shares = make([]bundle.Share, len(o.Messages))
	var payloads []msgstore.SharedPayload
	for i := range o.Messages {
		queues := o.Messages[i].Queues
		differs := func(q queue.Queue) bool { return q.Type() != queues[0].Type() }
		if len(queues) < 2 || !slices.ContainsFunc(queues[1:], differs) {
			continue
		}
		if payloads == nil {
			payloads = make([]msgstore.SharedPayload, len(o.Messages))
		}
		o.Shares[i].Payload = &payloads[i]
	}
}

// annotate gives the messages their origins, with one look at the clock.
func (o *outgoing) annotate() {
	if len(o.Messages) == 0 {
		return
	}
	allowed := o.broker.config.AllowsOrigins
	switch {
	case allowed != nil && !allowed():
		message.MakePlain(o.Messages)
	case o.publisher != nil:
		o.arrivals.Publish(o.Messages, o.publisher, time.Now())
	default:
		o.arrivals.Republish(o.Messages, time.Now())
	}
	// A type that was written for release 0.1 may keep only the fields that it knows.
	isUndescribed := func(t queue.Type) bool {
		_, described := t.(queue.Describer)
		return !described
	}
	if o.publisher == nil && slices.ContainsFunc(o.types, isUndescribed) {
		for i := range o.Messages {
			queue.Envelope(&o.Messages[i].Content).MarkKeys()
		}
	}
}

// reporting returns a done for one type that also tells storedByType.
func (o *outgoing) reporting(t queue.Type, done func([]int, error)) func([]int, error) {
	tell := o.storedByType
	if tell == nil {
		return done
	}
	return func(refused []int, err error) {
		if err == nil {
			tell(t)
		}
		done(refused, err)
	}
}

func (o *outgoing) reset() {
	o.Stored = nil
	o.Shares = nil
	o.storedByType = nil
	endEpochUses(o.epochUses)
	o.epochUses = nil
	clear(o.Messages)
	clear(o.Settlements)
	clear(o.targets)
	if o.borrowed != nil && max(cap(o.Messages), cap(o.targets)) <= maxPooled {
		clear(o.borrowed.wide)
		o.borrowed.messages = o.Messages[:0]
		o.borrowed.targets = o.targets[:0]
		batchSpaces.Put(o.borrowed)
	}
	o.Messages = nil
	o.Settlements = o.Settlements[:0]
	o.targets = nil
	o.types = o.types[:0]
	o.borrowed = nil
}
