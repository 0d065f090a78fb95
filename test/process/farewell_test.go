package process_test

import (
	"bytes"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// amqplib lets its close overtake the publishes that it has queued.
func TestLastWordsArriveAlthoughTheClientGoesOnSending(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	harness.Connect(t, b.URL).DurableQueue("q")
	// This is more than the sockets' buffers hold, so it can be sent only if the broker reads it.
	burst := bytes.Repeat(harness.Message("", "q", make([]byte, 1000)), 16_000)
	sendAll := func(r *harness.Raw, first ...[]byte) {
		t.Helper()
		_, err := r.Write(bytes.Join(append(first, burst), nil))
		check(t, err)
	}
	closeFrame := wire.AppendMethod(nil, 0, &wire.ConnectionClose{ReplyCode: 200})

	r := harness.OpenRaw(t, b.URL)
	sendAll(r, harness.Message("", "q", []byte("before")), closeFrame)
	harness.Expect[*wire.ConnectionCloseOk](r)

	bothClose := harness.OpenRaw(t, b.URL)
	sendAll(bothClose, wire.AppendMethod(nil, 1, &wire.ChannelOpen{}), closeFrame)
	bothClose.WantClosure("connection 504 CHANNEL_ERROR 20/10")
	harness.Expect[*wire.ConnectionCloseOk](bothClose)

	stranger := harness.DialRaw(t, b.URL)
	sendAll(stranger, []byte("AMQP\x00\x01\x00\x00"))
	answer := make([]byte, len(wire.ProtocolHeader))
	if _, err := stranger.Read(answer); err != nil || string(answer) != wire.ProtocolHeader {
		t.Errorf("got %q, %v", answer, err)
	}
	harness.Connect(t, b.URL).WantDrained("q", "before")
}

// Bunny may write on an old channel while it reconnects, and takes a close for a wrong password.
func TestAStrayFrameBeforeTuningOnlyDropsTheSocket(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for _, stray := range [][]byte{
		wire.AppendAck(nil, 1, 1, false), harness.Frame(wire.FrameBody, 1, []byte("body")),
		wire.AppendMethod(nil, 0, &wire.ConnectionOpen{}), []byte("this is not a frame"),
	} {
		greeted, loggedIn := harness.DialRaw(t, b.URL), harness.DialRaw(t, b.URL)
		greeted.Greet()
		loggedIn.Login()
		for _, r := range []*harness.Raw{greeted, loggedIn} {
			r.Put(stray)
			r.WantClosure(harness.HangUp)
		}
	}
	awaitLog(t, b, "bad handshake: expected connection.start-ok")
}
