package transport

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"
)

const (
	protocolVersion = 1
	handshakeLimit  = 3 * time.Second
)

// Hello is how each side of a connection introduces itself.
type Hello struct {
	Service, Cluster, Name string
	ID                     uint64
	// To is the id that the sender expects at the other end. Checking it is up to Admit.
	To uint64
	// Release is the sender's version, and Features a bit for each thing that
	// it can do beyond release 0.1, which sends neither.
	Release  string `json:",omitempty"`
	Features uint64 `json:",omitempty"`
}

// RefusedError reports that two nodes reached each other and would not talk.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return "refused: " + e.Reason }

// greeting travels once each way, as a 2-byte big-endian length and JSON, which
// any version can read.
type greeting struct {
	Version int
	Hello
	Refusal *RefusedError `json:",omitempty"`
}

func writeGreeting(w io.Writer, g greeting) error {
	body, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if len(body) > math.MaxUint16 {
		return fmt.Errorf("a greeting of %d bytes is too long", len(body))
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	return err
}

// readGreeting reads no further than the greeting's end.
func readGreeting(r io.Reader) (g greeting, err error) {
	var length [2]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return g, err
	}
	body := make([]byte, binary.BigEndian.Uint16(length[:]))
	if _, err := io.ReadFull(r, body); err != nil {
		return g, err
	}
	if err := json.Unmarshal(body, &g); err != nil {
		return g, fmt.Errorf("malformed greeting: %w", err)
	}
	return g, nil
}

func checkVersion(peer, own greeting) *RefusedError {
	if peer.Version <= own.Version {
		return nil
	}
	return &RefusedError{Reason: fmt.Sprintf("node %q speaks version %d of the cluster protocol, and node %q only up to %d",
		peer.Name, peer.Version, own.Name, own.Version)}
}

func (n *Node) greeting(service string, to uint64) greeting {
	n.mu.Lock()
	identify := n.identify
	n.mu.Unlock()
	h := identify()
	h.Service = service
	h.To = to
	return greeting{Version: protocolVersion, Hello: h}
}

// answer is the accepting side of the handshake.
func (n *Node) answer(conn net.Conn) (Hello, func(net.Conn, Hello), error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeLimit)); err != nil {
		return Hello{}, nil, err
	}
	g, err := readGreeting(conn)
	if err != nil {
		return Hello{}, nil, err
	}
	peer := g.Hello
	n.mu.Lock()
	admit := n.admit
	serve := n.services[peer.Service]
	n.mu.Unlock()

	own := n.greeting(peer.Service, peer.ID)
	own.Refusal = checkVersion(g, own)
	if own.Refusal == nil {
		switch err := admit(peer); {
		case errors.Is(err, ErrNotReady):
			return Hello{}, nil, err
		case err != nil:
			own.Refusal = &RefusedError{Reason: err.Error()}
		case serve == nil:
			own.Refusal = &RefusedError{Reason: fmt.Sprintf("node %q has no service %q", own.Name, peer.Service)}
		}
	}
	err = writeGreeting(conn, own)
	if own.Refusal != nil {
		err = errors.New(own.Refusal.Reason)
	}
	if err != nil {
		return Hello{}, nil, err
	}
	return peer, serve, conn.SetDeadline(time.Time{})
}

// greet is the dialling side of the handshake.
func greet(conn net.Conn, own greeting) (Hello, error) {
	if err := writeGreeting(conn, own); err != nil {
		return Hello{}, err
	}
	g, err := readGreeting(conn)
	if err != nil {
		return Hello{}, err
	}
	if g.Refusal == nil {
		g.Refusal = checkVersion(g, own)
	}
	if g.Refusal != nil {
		return Hello{}, g.Refusal
	}
	return g.Hello, nil
}
