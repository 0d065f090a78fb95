package multiraft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
)

const (
	fetchService = "fetch"
	// maxFetch is how many bodies one request may name.
	maxFetch = 1024
	// fetchTimeout bounds the wait for each answer, since keep-alives go on
	// while a peer's disk hangs.
	fetchTimeout = 10 * time.Second
)

// The frames of a fetch.
const (
	// kindWants holds the group's id and the bodies that the sender cannot read.
	kindWants = iota + 1
	// kindAnswer is sent for each of them, in order.
	kindAnswer
)

// The flags of a want.
const (
	wantApplied = 1 << iota
	wantQuiet
)

var errBadFetch = errors.New("the peer left the fetch protocol")

func appendWants(dst []byte, wants []ledger.Want) []byte {
	for _, w := range wants {
		flags := varint.Bool(w.Applied)*wantApplied | varint.Bool(w.Quiet)*wantQuiet
		dst = varint.Append(dst, w.Seq, flags, w.Index, w.Term, uint64(w.Size))
	}
	return dst
}

func readWants(in *varint.Reader) (wants []ledger.Want, ok bool) {
	for len(in.Rest()) > 0 && len(wants) < maxFetch {
		var w ledger.Want
		w.Seq = in.Uint()
		flags := in.Uint()
		w.Applied = flags&wantApplied != 0
		w.Quiet = flags&wantQuiet != 0
		w.Index = in.Uint()
		w.Term = in.Uint()
		w.Size = uint32(in.Uint())
		wants = append(wants, w)
	}
	return wants, !in.Failed() && len(in.Rest()) == 0
}

// fetch asks one peer for bodies, and gives each answer to take with the place of its want.
func (e *Engine) fetch(peer, group uint64, wants []ledger.Want, take func(int, ledger.Answer) error) error {
	e.mu.Lock()
	address := e.addresses[peer]
	e.mu.Unlock()
	conn, _, err := e.node.Dial(e.life, address, fetchService, peer)
	if err != nil {
		return err
	}
	pipe := transport.NewPipe(conn)
	defer pipe.Close()
	defer context.AfterFunc(e.life, pipe.Close)()
	timeout := time.AfterFunc(fetchTimeout, pipe.Close)
	defer timeout.Stop()

	pipe.Send(kindWants, appendWants(varint.Append(nil, group), wants))
	for i := range wants {
		kind, payload, err := pipe.Receive()
		if err != nil {
			return err
		}
		in := varint.NewReader(payload)
		holding := in.Uint()
		tag := in.Uint()
		if kind != kindAnswer || in.Failed() || holding > uint64(ledger.Settled) {
			return errBadFetch
		}
		if err := take(i, ledger.Answer{Holding: ledger.Holding(holding), Tag: tag, Payload: in.Rest()}); err != nil {
			return err
		}
		timeout.Reset(fetchTimeout)
	}
	return nil
}

// serveFetch answers from the ledger alone, so it does not matter whether the group is open.
func (e *Engine) serveFetch(conn net.Conn, peer transport.Hello) {
	pipe := transport.NewPipe(conn)
	defer pipe.CloseAfterSend()
	if err := e.answerFetch(pipe); err != nil {
		e.log.Debug("a peer's fetch of damaged messages failed", "from", peer.Name, "error", err)
	}
}

func (e *Engine) answerFetch(pipe *transport.Pipe) error {
	kind, payload, err := pipe.Receive()
	if err != nil {
		return err
	}
	in := varint.NewReader(payload)
	group := in.Uint()
	wants, ok := readWants(&in)
	if kind != kindWants || !ok {
		return errBadFetch
	}
	for _, want := range wants {
		answer, err := e.ledger.Answer(group, want)
		if err != nil {
			return fmt.Errorf("reading message %d of group %d: %w", want.Seq, group, err)
		}
		pipe.Send(kindAnswer, varint.Append(nil, uint64(answer.Holding), answer.Tag), answer.Payload)
		if err := pipe.AwaitRoom(); err != nil {
			return err
		}
	}
	return nil
}
