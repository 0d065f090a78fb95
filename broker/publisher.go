package broker

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Publishing is a message as a client sends it.
type Publishing struct {
	Channel                                *Channel
	Exchange, RoutingKey, Properties, Body []byte
	// Format is that of Properties. It is no part of the stable API, and zero for AMQP 0-9-1.
	Format envelope.Format
	// Unroutable is set by Publisher.Add.
	Unroutable bool
}

// Publisher gathers messages and settlements, and hands them to their queues
// as one batch. It belongs to one goroutine.
type Publisher struct {
	session *Session
	out     outgoing
	router  router
	stripe  *readerStripe
	replies []pendingReply
	load    load
	// traced holds the firehose's copies of the batch. An untraced Publisher is the broker's own, and makes none.
	traced   []tracedPublish
	untraced bool

	properties wire.Properties
	// rewritten holds the properties that differ from the client's.
	rewritten []byte
	// writable caches the exchanges that passed their checks, as of version.
	writable map[string]*exchange
	version  uint64
}

// An idle Publisher keeps scratch space for at most so many targets, and bytes of properties.
const (
	keptTargets   = 1024
	keptRewritten = 16 << 10
)

type pendingReply struct {
	to      replyTarget
	message int // its place in the batch
	content queue.Content
}

// NewPublisher returns a Publisher. Closing cancel ends its waits for the
// store, and stalled, if set, is told when one for disk space begins and ends.
func (s *Session) NewPublisher(cancel <-chan struct{}, stalled func(bool)) *Publisher {
	p := &Publisher{session: s, stripe: s.broker.readers.nextStripe()}
	p.out.broker = s.broker
	p.out.Cancel = cancel
	p.out.Stalled = stalled
	return p
}

// NewTransaction is NewPublisher for one that only commits. It may take its
// time, and may be dropped at any point.
func (s *Session) NewTransaction(cancel <-chan struct{}, stalled func(bool)) *Publisher {
	p := s.NewPublisher(cancel, stalled)
	p.out.tentative = true
	return p
}

// lastRoute is the outcome of routing the previous message, which most
// messages of a batch share.
type lastRoute struct {
	exchange *exchange
	// topicRule limits the keys on the exchange, unless it is nil.
	topicRule *access.Rule
	key       []byte
	queues    []queue.Queue
	// isCopied says that a message for them is copied before it is stored.
	isCopied bool
	// reusable says that another message with just this key goes to the same queues.
	reusable bool
	// in and out count the messages that came to the exchange and that it routed, until count adds them to its own.
	in, out int64
}

func (l *lastRoute) count(b *Broker) {
	if l.exchange != nil {
		l.exchange.publishedIn.Add(l.in)
		l.exchange.publishedOut.Add(l.out)
		b.noteChange(l.exchange)
	}
}

// Add checks and routes messages up to the first that is refused, and returns
// how many it took. Their bytes must not change until Send or Commit.
func (p *Publisher) Add(messages []Publishing) (int, error) {
	return p.AddPart(messages, math.MaxInt64)
}

// AddPart is Add that also stops, with no error, once writing what it took
// would need so many bytes of memory. That grows as messages times queues, and
// so does the time for which routing holds up changes and writing holds locks.
func (p *Publisher) AddPart(messages []Publishing, memory int64) (int, error) {
	b := p.session.broker
	if err := b.awaitLease(p.out.Cancel); err != nil {
		return 0, err
	}
	if p.out.publisher == nil {
		p.out.publisher = p.session.origin()
	}
	p.enterTables()
	defer p.leaveTables()
	var last lastRoute
	defer func() { last.count(b) }()
	p.out.grow(len(messages))
	tracing := p.session.vhost.tracing.Load() && !p.untraced
	for i := range messages {
		n := len(p.out.Messages)
		p.out.Messages = p.out.Messages[:n+1]
		if err := p.add(&messages[i], &p.out.Messages[n], &last); err != nil {
			p.out.Messages[n] = queue.Message{}
			p.out.Messages = p.out.Messages[:n]
			p.replies = slices.DeleteFunc(p.replies, func(r pendingReply) bool { return r.message == n })
			return i, err
		}
		if tracing {
			p.traceAdded(&messages[i])
		}
		if p.load.memory() >= memory {
			return i + 1, nil
		}
	}
	return len(messages), nil
}

// enterTables gives the router a pass.
func (p *Publisher) enterTables() {
	b := p.session.broker
	p.router.pass = b.readers.enter(p.stripe, &b.mu)
	if version := p.router.pass.version; p.version != version {
		p.version = version
		clear(p.writable)
	}
}

func (p *Publisher) leaveTables() {
	b := p.session.broker
	b.readers.leave(p.router.pass, &b.mu)
	p.router.pass = pass{}
}

// add checks one message, and fills in m with it and its queues.
func (p *Publisher) add(in *Publishing, m *queue.Message, last *lastRoute) error {
	s := p.session
	if last.exchange == nil || last.exchange.def.Name != string(in.Exchange) {
		x, err := p.exchange(in.Exchange)
		if err != nil {
			return err
		}
		last.count(s.broker)
		*last = lastRoute{exchange: x, topicRule: s.topicRule(access.Write, x)}
	}
	m.Exchange = in.Exchange
	m.RoutingKey = in.RoutingKey
	m.Properties = in.Properties
	m.Body = in.Body
	m.Format = in.Format
	copies, err := p.readProperties(in.Channel, m)
	if err != nil {
		return err
	}
	oneKey := len(copies) == 0 && len(m.HiddenKeys) == 0
	if !last.reusable || !oneKey || !bytes.Equal(last.key, in.RoutingKey) {
		r := &p.router
		r.setKeys(in.RoutingKey, copies, m.HiddenKeys)
		if last.topicRule != nil {
			for _, key := range r.keys {
				if !last.topicRule.Allows(string(key)) {
					return s.topicRefusal(access.Write, last.exchange, string(key))
				}
			}
		}
		r.route(s.broker, s.vhost, last.exchange, &p.properties)
		if r.delay > policy.MaxTTL {
			return errorf(Invalid, "invalid %s: it is longer than the limit of %d milliseconds, ten years", message.DelayHeader, policy.MaxTTL)
		}
		r.applyDelay(m)
		last.key = in.RoutingKey
		last.queues = p.out.addTargets(r.queues)
		last.reusable = oneKey && r.keyOnly && len(r.replies) == 0
		last.isCopied = anyCopies(r.queues)
		for _, to := range r.replies {
			p.replies = append(p.replies, pendingReply{to: to, message: len(p.out.Messages) - 1, content: m.Content})
		}
	}
	m.Queues = last.queues
	p.load.add(m, last.isCopied)
	if p.out.tentative {
		if err := p.load.checkOneWrite(); err != nil {
			return err
		}
	}
	last.in++
	in.Unroutable = len(m.Queues) == 0 && len(p.router.replies) == 0
	if !in.Unroutable {
		last.out++
	}
	return nil
}

// exchange returns an exchange that the session may publish to. It needs a pass.
func (p *Publisher) exchange(name []byte) (*exchange, error) {
	if x := p.writable[string(name)]; x != nil {
		return x, nil
	}
	s := p.session
	it := exchangeIn(s.vhostName, string(name))
	if err := s.permit(access.Write, it); err != nil {
		return nil, err
	}
	x := s.vhost.namesOn(p.router.pass.side).exchanges[it.name]
	if x == nil {
		return nil, it.missing()
	}
	if x.def.Internal && !s.principal.IsTrusted() {
		return nil, errorf(Refused, "cannot publish to internal %v", it)
	}
	if p.writable == nil {
		p.writable = map[string]*exchange{}
	}
	p.writable[it.name] = x
	return x, nil
}

// SetBody replaces the body of the i-th message that was added. With it, an open
// transaction can keep bodies elsewhere until it commits.
func (p *Publisher) SetBody(i int, body []byte) {
	p.out.Messages[i].Body = body
	at, _ := slices.BinarySearchFunc(p.replies, i, func(r pendingReply, i int) int { return r.message - i })
	for ; at < len(p.replies) && p.replies[at].message == i; at++ {
		p.replies[at].content.Body = body
	}
}

// Settle adds the end of deliveries that came from one Source. ids must not
// change until Send or Commit.
func (p *Publisher) Settle(from *Source, outcome queue.Outcome, ids []uint64) {
	q := from.queue.queue
	p.out.Settlements = append(p.out.Settlements, queue.Settlement{Queue: q, Consumer: from.consumer, Outcome: outcome, IDs: ids})
	p.out.involve(q.Type())
}

// Send hands over what was gathered, and blocks while the store is behind.
// done is called once it is safe or has failed, perhaps on another goroutine,
// and must not block. refused lists the messages that a queue would not take,
// counted in the order that Add took them.
func (p *Publisher) Send(done func(refused []int, err error)) {
	p.out.Mode = queue.Independent
	p.out.Strict = false
	p.fillTraces()
	p.sendTraces() // before the copies of their deliveries
	p.out.send(done)
	p.finish(true)
}

// Commit is Send as a transaction: all of it happens or none. It returns once
// that is safe. Remote queues each decide alone, so with one of those the
// settlements follow only once all have taken their messages: a failure then
// repeats work, and loses none.
func (p *Publisher) Commit() error {
	if len(p.out.Messages) > 0 {
		if err := p.session.broker.awaitLease(p.out.Cancel); err != nil {
			return err
		}
	}
	if p.out.tentative {
		p.enterEpochs()
		defer func() { p.out.tentative = true }()
	}
	var later []queue.Settlement
	refusal := "transaction rolled back: a queue is full and refuses publishes"
	if p.out.reachesRemote() {
		later = p.out.Settlements
		p.out.Settlements = nil
		refusal = "transaction failed: a queue is full and refuses publishes; other queues may have taken theirs"
	}
	p.fillTraces()
	err := p.commit(refusal)
	if err == nil {
		p.sendTraces()
	}
	if err == nil && len(later) > 0 {
		p.out.Settlements = later
		for i := range later {
			p.out.involve(later[i].Queue.Type())
		}
		err = p.commit(refusal)
	}
	p.finish(err == nil)
	return err
}

func (p *Publisher) commit(refusal string) error {
	outcome := make(chan error, 1)
	p.out.Mode = queue.Transaction
	p.out.Strict = true
	p.out.send(func(refused []int, err error) {
		if err == nil && len(refused) > 0 {
			err = errorf(Invalid, "%s", refusal)
		}
		if errors.Is(err, queue.ErrStaleEpoch) {
			err = errorf(Invalid, "transaction failed: %v; other queues may have taken their messages", err)
		}
		outcome <- err
	})
	select {
	case err := <-outcome:
		return err
	case <-p.out.Cancel:
		return queue.ErrCancelled
	}
}

// finish delivers the direct replies if the batch was sent, and readies p for the next.
func (p *Publisher) finish(sent bool) {
	for i := range p.replies {
		if sent {
			p.replies[i].to.deliver(&p.replies[i].content)
		}
	}
	if sent && p.load.references > 0 {
		p.session.broker.routed.Add(p.load.references)
	}
	clear(p.replies)
	p.traced = nil
	// These point into the caller's buffer, and would keep it alive while idle.
	clear(p.router.keys[:cap(p.router.keys)])
	p.router.message = route.Message{}
	p.properties = wire.Properties{}
	p.replies = p.replies[:0]
	p.rewritten = p.rewritten[:0]
	p.load = load{}
	if cap(p.rewritten) > keptRewritten {
		p.rewritten = nil
	}
	p.shrinkRouter()
}

// shrinkRouter drops the scratch space of a very wide fanout, which thousands
// of idle publishers would otherwise keep.
func (p *Publisher) shrinkRouter() {
	if r := &p.router; cap(r.queues) > keptTargets {
		r.queues = nil
		r.found = nil
	}
}
