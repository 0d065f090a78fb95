package broker

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// replyQueue is the pseudo-queue of direct reply-to.
	replyQueue = "amq.rabbitmq.reply-to"
	// maxWaitingReplyBytes bounds the replies that wait for a requester that does
	// not read. Replies are at most once, so those past it are dropped.
	maxWaitingReplyBytes = 32 << 20
	// ownReplyBytes is what a requester may have waiting however short memory is.
	ownReplyBytes = 64 << 10
	// replyOverhead is the memory that a waiting reply takes, beside its bytes.
	replyOverhead = 128
)

// replyConsumer is a queue.Consumer that publishers feed with no queue between.
type replyConsumer struct {
	channel *Channel
	vhost   *vhost
	address []byte
	sink    queue.Sink

	mu        sync.Mutex
	waiting   []queue.Delivery
	size      int
	cancelled bool
}

func (c *Channel) consumeReplies(sub Subscription, sink queue.Sink) (queue.Consumer, error) {
	switch {
	case !sub.NoAck:
		return nil, errorf(Invalid, "reply consumer cannot acknowledge")
	case c.reply != nil:
		return nil, errorf(Invalid, "reply consumer already set")
	}
	b := c.session.broker
	address := RandomName(fmt.Sprintf("%s.%d.", replyQueue, b.self()))
	c.reply = &replyConsumer{channel: c, vhost: c.session.vhost, address: []byte(address), sink: sink}
	b.replies.Store(address, c.reply)
	return c.reply, nil
}

// checkReplyQueue lets a responder ask whether its requester is still there.
func (b *Broker) checkReplyQueue(vhost, name string) (Declared, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if name != replyQueue && b.replyTarget(b.vhosts[vhost], name) == nil {
		return Declared{}, queueIn(vhost, name).missing()
	}
	return Declared{Name: name, Status: queue.Status{Consumers: 1}}, nil
}

// requester returns the consumer on this node that has a reply address, or nil.
func (b *Broker) requester(address string) *replyConsumer {
	entry, _ := b.replies.Load(address)
	c, _ := entry.(*replyConsumer)
	return c
}

// replyTarget returns where replies to an address go, or nil. It needs Broker.mu or a pass.
func (b *Broker) replyTarget(v *vhost, address string) replyTarget {
	if c := b.requester(address); c != nil && c.vhost == v {
		return c
	}
	if b.config.Cluster == nil || v == nil {
		return nil
	}
	number, _, _ := strings.Cut(strings.TrimPrefix(address, replyQueue+"."), ".")
	if node, err := strconv.ParseUint(number, 10, 64); err == nil && node != b.self() {
		return remoteRequester{broker: b, node: node, vhost: v.def.Name, address: address}
	}
	return nil
}

type replyTarget interface{ deliver(*queue.Content) }

// remoteRequester is a reply address on another node.
type remoteRequester struct {
	broker         *Broker
	node           uint64
	vhost, address string
}

func (r remoteRequester) deliver(m *queue.Content) {
	reply := *m
	reply.RoutingKey = []byte(r.address)
	r.broker.config.Cluster.ForwardReply(r.node, r.vhost, &reply)
}

// DeliverReply takes a reply that another node has forwarded.
func (b *Broker) DeliverReply(vhost string, reply *queue.Content) {
	b.mu.RLock()
	c := b.requester(string(reply.RoutingKey))
	found := c != nil && c.vhost == b.vhosts[vhost]
	b.mu.RUnlock()
	if found {
		c.deliver(reply)
	}
}

func replySize(m *queue.Content) int { return replyOverhead + len(m.Properties) + len(m.Body) }

func (r *replyConsumer) answers() *budget.Allowance {
	return r.channel.session.broker.config.Memory.Answers
}

// hasRoom leaves half of the allowance to requesters that keep up with their replies.
func (r *replyConsumer) hasRoom(size int) bool {
	answers := r.answers()
	switch {
	case r.size+size <= ownReplyBytes:
		return true
	case r.size <= ownReplyBytes:
		return !answers.Spent()
	}
	return r.size < maxWaitingReplyBytes && answers.Used() < answers.Limit()/2
}

func (r *replyConsumer) deliver(m *queue.Content) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cancelled {
		return
	}
	size := replySize(m)
	if !r.hasRoom(size) {
		r.channel.session.broker.dropReply(r.channel.session.vhostName)
		return
	}
	r.size += size
	r.answers().Charge(int64(size))
	r.waiting = append(r.waiting, queue.Delivery{Content: queue.Content{
		Exchange:   bytes.Clone(m.Exchange),
		RoutingKey: r.address,
		Properties: bytes.Clone(m.Properties),
		Body:       bytes.Clone(m.Body),
		Format:     m.Format,
	}})
	r.sink.Wake()
}

func (r *replyConsumer) Read(_ int, visit func(*queue.Delivery)) (bool, error) {
	r.mu.Lock()
	replies := r.waiting
	defer r.answers().Release(int64(r.size)) // visit may wait for the socket
	r.waiting = nil
	r.size = 0
	r.mu.Unlock()
	for i := range replies {
		visit(&replies[i])
	}
	return false, nil
}

// Replies need no credit, and have only one consumer.
func (r *replyConsumer) SetPrefetch(int) {}
func (r *replyConsumer) Resume()         {}
func (r *replyConsumer) Active() bool    { return true }

func (r *replyConsumer) Cancel() {
	b := r.channel.session.broker
	b.replies.Delete(string(r.address))
	r.channel.reply = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers().Release(int64(r.size))
	r.waiting = nil
	r.size = 0
	r.cancelled = true
}
