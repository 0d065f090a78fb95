package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// An import puts messages in queues that it names, under the exchange and the key
// that they have. Its caller must be able to go on after any failure, so what has
// been stored is always the start of the list, and its length is known.
//
// The list is committed in runs, each as a transaction. Replicated queues each decide
// alone, so a queue that may refuse gets runs to itself. If it refuses one, nothing of
// it is stored, and half of it is tried. For example, 10 messages go to a queue with
// room for 6: 10 are refused, 5 taken, 5 and 2 refused, 1 taken and 1 refused.

// Import is a message and the queues or sharded queues that it is for. It is no part of the stable API.
type Import struct {
	Content queue.Content
	Queues  []string
}

// Importer stores Imports with its session's rights. It belongs to one goroutine, and is no part of the stable API.
type Importer struct {
	publisher *Publisher
	// targets are those of the message that was last prepared.
	targets []target
}

// ErrImportRefused reports a queue that would not take a message. It is no part of the stable API.
var ErrImportRefused = errors.New("refuses messages, since it is full or is being deleted")

// NewImporter returns an Importer. Closing cancel ends its waits. It is no part of the stable API.
func (s *Session) NewImporter(cancel <-chan struct{}) *Importer {
	p := s.NewPublisher(cancel, nil)
	p.out.publisher = s.origin()
	return &Importer{publisher: p}
}

// Check returns why a message cannot be imported, and stores nothing.
func (im *Importer) Check(in *Import) error {
	b := im.publisher.session.broker
	b.mu.RLock()
	defer b.mu.RUnlock()
	_, err := im.prepare(in)
	return err
}

// CheckQueue returns why no message can be imported into a queue.
func (im *Importer) CheckQueue(name string) error {
	noProperties := []byte{0, 0}
	return im.Check(&Import{Content: queue.Content{Properties: noProperties}, Queues: []string{name}})
}

// prepare holds a message to the rules of a publish, and finds its targets. It needs Broker.mu.
func (im *Importer) prepare(in *Import) (queue.Message, error) {
	p := im.publisher
	s := p.session
	m := queue.Message{Content: in.Content}
	// Consumers may trust the exchange and the key, so a user can give only those that they could publish with.
	if err := s.permit(access.Write, exchangeIn(s.vhostName, string(m.Exchange))); err != nil {
		return m, err
	}
	if x := s.vhost.exchanges[string(m.Exchange)]; x != nil {
		if err := s.permitTopic(access.Write, x, string(m.RoutingKey)); err != nil {
			return m, err
		}
	}
	if _, err := p.readProperties(nil, &m); err != nil {
		return m, err
	}
	m.Persistent = true // or a restart would drop what has been counted as imported
	im.targets = im.targets[:0]
	for _, name := range in.Queues {
		if err := im.addTarget(name, m.RoutingKey); err != nil {
			return m, err
		}
	}
	return m, nil
}

// addTarget follows readProperties, since a sharded queue may hash a property.
func (im *Importer) addTarget(name string, key []byte) error {
	p := im.publisher
	s := p.session
	if x := s.vhost.exchanges[name]; x != nil && IsSharded(x.def) && s.vhost.queues[name] == nil {
		if err := s.permit(access.Write, exchangeIn(s.vhostName, name)); err != nil {
			return err
		}
		p.router.setKeys(key, nil, nil)
		p.router.route(s.broker, s.vhost, x, &p.properties)
		if len(p.router.queues) == 0 {
			return errorf(Invalid, "sharded queue '%s' has no shard for the message", name)
		}
		im.targets = append(im.targets, p.router.queues...)
		return nil
	}
	if err := s.permit(access.Write, exchangeIn(s.vhostName, "")); err != nil {
		return err
	}
	q, err := s.findQueue(name)
	if err != nil {
		return err
	}
	im.targets = append(im.targets, target{Queue: q})
	return q.refuseIfDelayQueue()
}

// Store commits messages in order, and returns how many are safe. After an error,
// doubtful counts those that follow and may be in their queues too.
func (im *Importer) Store(messages []Import) (stored, doubtful int, err error) {
	p := im.publisher
	most := len(messages)
	for stored < len(messages) {
		if err := p.session.broker.awaitLease(p.out.Cancel); err != nil {
			return stored, 0, err
		}
		r, err := im.gather(messages[stored:min(stored+most, len(messages))])
		if err != nil {
			return stored, 0, err
		}
		allOrNone := !r.mixed || !p.out.reachesRemote()
		err = p.commit(ErrImportRefused.Error())
		p.finish(err == nil)
		switch {
		case err == nil:
			stored += r.count
		case err.Error() != ErrImportRefused.Error():
			return stored, r.count, r.first.explain(err)
		case !allOrNone:
			return stored, r.count, fmt.Errorf("one of several queues %w", ErrImportRefused)
		case r.count > 1:
			most = r.count / 2
		case r.mixed:
			return stored, 0, fmt.Errorf("one of the message's queues %w", ErrImportRefused)
		default:
			return stored, 0, fmt.Errorf("%v %w", r.first.resource(), ErrImportRefused)
		}
	}
	return stored, 0, nil
}

// importRun describes the messages of one commit.
type importRun struct {
	count int
	first target
	// mixed says that there are other targets than the first, and limited that one refuses when it is full.
	mixed, limited bool
}

// gather adds a run of at least one message to the publisher.
func (im *Importer) gather(messages []Import) (r importRun, err error) {
	p := im.publisher
	b := p.session.broker
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i := range messages {
		m, err := im.prepare(&messages[i])
		if err != nil && i == 0 {
			return r, err
		}
		if err != nil {
			break // it begins the next run, and fails that
		}
		if i == 0 {
			r.first = im.targets[0]
		}
		longer := importRun{
			count:   i + 1,
			first:   r.first,
			mixed:   r.mixed || slices.ContainsFunc(im.targets, func(to target) bool { return to != r.first }),
			limited: r.limited || slices.ContainsFunc(im.targets, refusesWhenFull),
		}
		if i > 0 && longer.mixed && longer.limited {
			break
		}
		r = longer
		m.Queues = p.out.addTargets(im.targets)
		p.out.Messages = append(p.out.Messages, m)
		p.load.add(&m, false)
		if p.load.content >= forward.PageBytes || p.load.references >= forward.MaxReferences {
			break
		}
	}
	return r, nil
}

func refusesWhenFull(to target) bool { return queue.RefusesWhenFull(&to.settings.Load().Settings) }
