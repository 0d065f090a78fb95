// Package peertest plays the other node, for the fuzz targets of the peer protocol.
package peertest

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/replication/internal/fakenet"
	"github.com/siltmq/siltmq/replication/transport"
)

// SkipMinimizing is for a target whose coverage depends on scheduling. The
// fuzzer would spend nearly all its time on shrinking each new input, in search
// of coverage that a second run does not repeat.
func SkipMinimizing(f *testing.F) {
	if err := flag.Set("test.fuzzminimizetime", "1x"); err != nil { // the flag takes zero only once
		f.Fatal(err)
	}
}

// Play sends messages, each a kind and a payload, to serve, and hangs up once they have been read.
func Play(serve func(net.Conn), messages ...[]byte) {
	near, far := net.Pipe()
	var running sync.WaitGroup
	running.Go(func() { serve(near) })
	running.Go(func() { _, _ = io.Copy(io.Discard, far) })
	for _, m := range append(messages, nil) { // the last is a keep-alive
		frame := binary.BigEndian.AppendUint32(nil, uint32(len(m)))
		frame = append(frame, m...)
		_, _ = far.Write(frame) // serve may have hung up
	}
	_ = far.Close()
	running.Wait()
}

// Isolated returns a network that reaches nobody, whatever address an input names.
func Isolated() transport.Network { return isolated{fakenet.New(0).Host("")} }

type isolated struct{ transport.Network }

func (isolated) Dial(context.Context, string) (net.Conn, error) {
	return nil, errors.New("the node is isolated")
}
