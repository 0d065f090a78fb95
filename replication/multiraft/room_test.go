package multiraft

import (
	"bytes"
	"net"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/replication/transport"
)

func TestNewConnectionEndsARememberedShortage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := follower(t)
		near, far := net.Pipe()
		ours, theirs := transport.NewPipe(near), transport.NewPipe(far)
		defer ours.Close()
		defer theirs.Close()
		e.running.Go(func() { e.runControl(peer.ID, ours) })
		if kind, payload, err := theirs.Receive(); kind != kindRoom || !bytes.Equal(payload, []byte{0, 0}) {
			t.Errorf("the first message is of kind %d with %v (%v), want word that there is room", kind, payload, err)
		}
	})
}
