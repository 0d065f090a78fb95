package remote

import (
	"slices"
	"sync"
)

// A node reaches its own leaders through its Gateway too, so that a change of leader
// has one path. But nothing is encoded for them, and on the path of a message no
// goroutine lies between:
//
//   - A batch names its messages in the Gateway's own bundle. The publisher's
//     goroutine calls the leader, unless another is at work on the session.
//   - The answer is a call from the Raft loop.
//   - A consumer's writer takes its deliveries from the leader, and reads them from
//     the log (direct.go).
//
// All else is queued in order, as on a connection.

// conn is the way to the other end: a transport.Pipe, or a localLink.
type conn interface {
	Send(kind uint8, parts ...[]byte)
	Done() <-chan struct{}
	Close()
}

// mailbox is an ordered queue whose items any goroutine may handle, one goroutine at a time.
type mailbox[T any] struct {
	wake chan struct{}

	mu    sync.Mutex
	items []T

	// handling is held while items are handled, and guards the rest.
	handling sync.Mutex
	taken    []T
	handle   func(*T) // nil until run, and after it
}

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = append(m.items, item)
}

func (m *mailbox[T]) signal() { signal(m.wake) }

// run handles the items that are signalled, until done is closed. None is handled after it returns.
func (m *mailbox[T]) run(handle func(*T), done <-chan struct{}) {
	for {
		m.handling.Lock()
		m.handle = handle
		m.handleAll()
		m.handling.Unlock()
		select {
		case <-m.wake:
		case <-done:
			m.handling.Lock()
			defer m.handling.Unlock()
			m.handle = nil
			return
		}
	}
}

// flush handles what was put on the caller's goroutine, or else leaves it to run.
func (m *mailbox[T]) flush() {
	if !m.handling.TryLock() {
		m.signal()
		return
	}
	defer m.handling.Unlock()
	if m.handle != nil { // or else run begins with them
		m.handleAll()
	}
}

func (m *mailbox[T]) handleAll() {
	m.mu.Lock()
	m.taken, m.items = m.items, m.taken // a swap, so that both arrays are used again
	m.mu.Unlock()
	for i := range m.taken {
		m.handle(&m.taken[i])
	}
	clear(m.taken)
	m.taken = m.taken[:0]
}

// localLink joins a node's Gateway to its own Server.
type localLink struct {
	gateway *Gateway
	session *session

	requests mailbox[request]
	replies  mailbox[reply]
	done     chan struct{}
	closing  sync.Once
}

// reply is a frame from the Server.
type reply struct {
	kind    uint8
	payload []byte
}

func newLocalLink(g *Gateway) *localLink {
	l := &localLink{gateway: g, done: make(chan struct{})}
	l.requests.wake = make(chan struct{}, 1)
	l.replies.wake = make(chan struct{}, 1)
	l.session = g.server.newSession(g.self, l)
	l.session.local = l
	return l
}

// Send queues a frame for the Gateway, which sends requests instead.
func (l *localLink) Send(kind uint8, parts ...[]byte) {
	select {
	case <-l.done:
	default:
		l.replies.put(reply{kind: kind, payload: slices.Concat(parts...)})
		l.replies.signal()
	}
}

func (l *localLink) Done() <-chan struct{} { return l.done }
func (l *localLink) Close()                { l.closing.Do(func() { close(l.done) }) }

// flushLocal has this node's leaders take the parts that were sent to them. It may
// call them, so the caller must hold no lock of this package.
func (g *Gateway) flushLocal() { g.local.Load().requests.flush() }

// signalLocal is flushLocal for a caller that is about to wait, and needs no lock released.
func (g *Gateway) signalLocal() { g.local.Load().requests.signal() }

// runLocal keeps the link to this node's Server, which ends it only when it has waited too long for a lease.
func (g *Gateway) runLocal() {
	for !g.closed() {
		local := g.local.Load()
		var both sync.WaitGroup
		both.Go(func() {
			s := local.session
			s.run(func() { local.requests.run(s.take, local.done) })
		})
		both.Go(func() {
			l := newLink(g.self, local)
			l.local = local
			g.use(l, func() {
				local.replies.run(func(r *reply) { _ = g.receive(l, r.kind, r.payload) }, local.done) // its own frames are sound
			})
		})
		select {
		case <-local.done:
		case <-g.closing:
		}
		local.Close()
		both.Wait()
		g.local.Store(newLocalLink(g))
	}
}
