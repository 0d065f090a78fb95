package broker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// Channel groups consumers that share credit. It belongs to one goroutine,
// though any may read its Activity and list its Consumers.
type Channel struct {
	session *Session
	number  int
	window  queue.Window
	reply   *replyConsumer
	// consumers changes under Session.mu.
	consumers []*Consumer
	// resumes rotates the consumer that is offered shared credit first.
	resumes int

	// Activity is kept up by the front end, for those who watch.
	Activity Activity
}

// Activity is what a channel has done, and its state.
type Activity struct {
	Published, Confirmed, Returned, Dropped atomic.Int64
	Delivered, Redelivered, Acked           atomic.Int64
	Unacked, Unconfirmed, Prefetch          atomic.Int64
	Confirming, Transactional               atomic.Bool
	// Details is no part of the stable API.
	Details [details]atomic.Int64
}

// OpenChannel opens a channel under the number that the client knows it by.
func (s *Session) OpenChannel(number int) (*Channel, error) {
	b := s.broker
	b.mu.RLock()
	b.sessionsMu.Lock()
	err := b.admitChannel(s)
	b.sessionsMu.Unlock()
	b.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	c := &Channel{session: s, number: number}
	c.announce("channel.created")
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.channels == nil {
		s.channels = map[*Channel]struct{}{}
	}
	s.channels[c] = struct{}{}
	return c, nil
}

// Close ends the channel. Its consumers must be cancelled first.
func (c *Channel) Close() {
	c.announce("channel.closed")
	s := c.session
	s.broker.sessionsMu.Lock()
	defer s.broker.sessionsMu.Unlock()
	s.broker.usage.addChannel(s, -1)
	s.vhost.pastTraffic = s.vhost.pastTraffic.plus(c.Activity.Traffic())
	s.broker.totals.add(&c.Activity)
	s.broker.totals.ChannelsClosed++
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.channels, c)
}

// Channels lists the session's channels.
func (s *Session) Channels() []*Channel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.channels))
}

// Number returns what was given to OpenChannel.
func (c *Channel) Number() int { return c.number }

// Consumers lists the channel's consumers.
func (c *Channel) Consumers() []*Consumer {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return slices.Clone(c.consumers)
}

// SharedPrefetch returns the limit that all its consumers share, or zero.
func (c *Channel) SharedPrefetch() int { return max(c.window.Limit(), 0) }

// SetSharedPrefetch bounds the unsettled deliveries of all consumers together.
// Zero means no bound.
func (c *Channel) SetSharedPrefetch(limit int) {
	c.window.SetLimit(limit)
	c.resumeAll()
}

// Settled follows the settling of deliveries, and offers any shared credit
// that this freed to all consumers.
func (c *Channel) Settled() {
	if c.window.Limit() > 0 {
		c.resumeAll()
	}
}

func (c *Channel) resumeAll() {
	c.resumes++
	for i := range c.consumers {
		c.consumers[(c.resumes+i)%len(c.consumers)].consumer.Resume()
	}
}
