package cluster

import (
	"net"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	// unloggedService carries a node's requests about blocks (unlogged.go), and their answers in the same order.
	unloggedService = "unlogged"
	// answerTimeout is how long a follower has to answer, before the log is used instead.
	answerTimeout = time.Second
)

// The kinds of message. All but the last hold a request.
const (
	// kindFollow tells of a block that is about to open.
	kindFollow = iota + 1
	// kindChange holds one command.
	kindChange
	// kindClaim asks for a name, and kindUnclaim, which is not answered, gives it back.
	kindClaim
	kindUnclaim
	// kindClose asks the receiver to close its block, and is not answered.
	kindClose
	// kindAnswer holds whether a request was accepted, and the index that its receiver has applied.
	kindAnswer
)

// request is about the block that has token. Each kind uses only some of the other fields.
type request struct {
	token uint64
	// index is what the sender had applied. The receiver first applies that too.
	index uint64
	// asOf and commands make a meta.UnloggedChange.
	asOf     uint64
	commands []byte
	name     subject
}

func (r request) encode() []byte {
	b := varint.Append(nil, r.token, r.index, r.asOf)
	b = varint.AppendBytes(b, []byte(r.name.vhost))
	b = varint.AppendBytes(b, []byte(r.name.name))
	return append(b, r.commands...)
}

func decodeRequest(payload []byte) (r request, ok bool) {
	in := varint.NewReader(payload)
	r.token = in.Uint()
	r.index = in.Uint()
	r.asOf = in.Uint()
	r.name.kind = meta.KindQueue
	r.name.vhost = string(in.Bytes())
	r.name.name = string(in.Bytes())
	r.commands = in.Rest()
	return r, !in.Failed()
}

// outcome is what came of a request. That of several is the highest of theirs.
type outcome int

const (
	accepted outcome = iota
	refused
	unanswered
)

type answer struct {
	outcome outcome
	index   uint64
}

// poll gathers the answers to a request. Its channel has room for one from each follower.
type poll struct{ answers chan answer }

// await returns the outcome, and the highest index that a follower had applied.
func (p *poll) await(cancel <-chan struct{}) (index uint64, worst outcome) {
	timeout := time.NewTimer(answerTimeout)
	defer timeout.Stop()
	for range cap(p.answers) {
		select {
		case a := <-p.answers:
			index = max(index, a.index)
			worst = max(worst, a.outcome)
		case <-timeout.C:
			return 0, unanswered
		case <-cancel:
			return 0, unanswered
		}
	}
	return index, worst
}

// link is one connection on which this node sends requests to another.
type link struct {
	pipe *transport.Pipe

	mu      sync.Mutex
	waiting []*poll // in the order of their requests
	ended   bool
}

func (l *link) ask(kind uint8, encoded []byte, p *poll) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		p.answers <- answer{outcome: unanswered}
		return
	}
	l.waiting = append(l.waiting, p)
	l.pipe.Send(kind, encoded)
}

// receive takes the answer to the oldest request. It reports whether that was expected and well formed.
func (l *link) receive(payload []byte) bool {
	in := varint.NewReader(payload)
	a := answer{outcome: refused}
	if in.Bool() {
		a.outcome = accepted
	}
	a.index = in.Uint()
	l.mu.Lock()
	defer l.mu.Unlock()
	if in.Failed() || len(l.waiting) == 0 {
		return false
	}
	l.waiting[0].answers <- a
	l.waiting = l.waiting[1:]
	return true
}

func (l *link) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	for _, p := range l.waiting {
		p.answers <- answer{outcome: unanswered}
	}
	l.waiting = nil
}

// ask sends a request to the followers of b. It needs mu.
func (u *unlogged) ask(b *ownBlock, kind uint8, r request) *poll {
	r.token = b.Token
	r.index = u.state.Applied()
	encoded := r.encode()
	p := &poll{answers: make(chan answer, len(b.followers))}
	for _, l := range b.followers {
		l.ask(kind, encoded, p)
	}
	return p
}

// setPeers names the other members. None is dialled before all have the service.
func (u *unlogged) setPeers(r *roster, addresses map[uint64]string) {
	if r.Features.Has(feature.UnloggedQueues) {
		u.dialer.SetPeers(addresses)
	}
	signal(u.wake)
}

// runLink reads a peer's answers, until the pipe fails.
func (u *unlogged) runLink(id uint64, pipe *transport.Pipe) {
	l := &link{pipe: pipe}
	u.mu.Lock()
	u.links[id] = l
	u.mu.Unlock()
	for {
		kind, payload, err := pipe.Receive()
		if err != nil || kind != kindAnswer || !l.receive(payload) {
			break
		}
	}
	l.end()
	u.mu.Lock()
	delete(u.links, id)
	u.mu.Unlock()
	signal(u.wake)
}

// serve follows a peer's requests, until the connection ends or this node lags too far behind.
func (u *unlogged) serve(conn net.Conn, from transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	// A change may rest on any before it, so after one is refused, all of its block are.
	var spoiled uint64
	for {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return
		}
		r, ok := decodeRequest(payload)
		if !ok || !u.cluster.await(func() bool { return u.state.Applied() >= r.index }, nil, answerTimeout) {
			return
		}
		isAccepted := r.token != spoiled && u.handle(from.ID, kind, r)
		if kind == kindChange && !isAccepted {
			spoiled = r.token
		}
		if kind != kindUnclaim && kind != kindClose {
			pipe.Send(kindAnswer, varint.Append(nil, varint.Bool(isAccepted), u.state.Applied()))
		}
	}
}

// handle reports whether it accepted a request.
func (u *unlogged) handle(from uint64, kind uint8, r request) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch kind {
	case kindFollow:
		u.followed[from] = r.token
		return true
	case kindChange:
		commands, err := meta.DecodeCommands(r.commands)
		if err != nil || len(commands) != 1 || u.isContested(commands[0]) {
			return false
		}
		_, result := meta.ApplyUnlogged(u.state, meta.UnloggedChange{Token: r.token, AsOf: r.asOf, Command: commands[0]})
		return result.Err == nil
	case kindClaim:
		// Without a lease, this node may not have seen the end of its last run's proposals.
		return u.cluster.leases.held() && u.grant(r.token, r.name)
	case kindUnclaim:
		u.revoke(r.token, r.name)
	case kindClose:
		if b := u.own; b != nil && b.Token == r.token {
			u.startClosing(b)
		}
	}
	return false
}
