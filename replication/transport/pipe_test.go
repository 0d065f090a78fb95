package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func pipeOn(t testing.TB, conn net.Conn) *Pipe {
	p := NewPipe(conn)
	t.Cleanup(p.Close)
	return p
}

func TestPipeKeepsOrderOverTLS(t *testing.T) {
	near, far := connected(t)
	from, to := pipeOn(t, near), pipeOn(t, far)
	const senders, each = 4, 200
	body := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 1<<(i%21)-1) }
	var sending sync.WaitGroup
	for kind := range uint8(senders) {
		sending.Go(func() {
			for i := 0; i < each && from.AwaitRoom() == nil; i++ {
				b := body(i)
				from.Send(kind, b[:len(b)/2], b[len(b)/2:])
				clear(b)
			}
		})
	}
	var next [senders]int
	for range senders * each {
		kind, payload, err := to.Receive()
		is(t, err, nil)
		if !bytes.Equal(payload, body(next[kind])) {
			t.Fatalf("message %d of sender %d differs", next[kind], kind)
		}
		next[kind]++
	}
	sending.Wait()
	from.Send(9, []byte("last"))
	sending.Go(from.CloseAfterSend)
	if _, payload, err := to.Receive(); string(payload) != "last" {
		t.Errorf("got %q, %v", payload, err)
	}
	_, _, err := to.Receive()
	is(t, err, io.EOF)
	sending.Wait()
}

func TestIdlePipeLivesAndShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		from, to := pipeOn(t, near), pipeOn(t, far)
		from.Send(1, make([]byte, 3<<20))
		time.Sleep(time.Minute) // time outside Receive does not count
		_, _, err := to.Receive()
		is(t, err, nil)
		time.AfterFunc(time.Minute, func() { from.Send(2) })
		if kind, _, err := to.Receive(); kind != 2 || len(to.in.buf) != chunkSize {
			t.Errorf("kind %d, error %v, buffer of %d", kind, err, len(to.in.buf))
		}
	})
}

func TestReceiveFromRawBytes(t *testing.T) {
	length := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	for want, tail := range map[string][]byte{
		errSilent.Error():                 length(maxPayload),
		oversized(maxPayload + 1).Error(): length(maxPayload + 2),
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			p := pipeOn(t, near)
			go func() { _, _ = far.Write(append([]byte{0, 0, 0, 1, 7, 0, 0, 0, 0, 0, 0, 0, 1, 8}, tail...)) }()
			for _, want := range []uint8{7, 8} {
				if kind, _, err := p.Receive(); kind != want {
					t.Fatalf("kind %d, error %v", kind, err)
				}
			}
			if _, _, err := p.Receive(); err == nil || err.Error() != want || len(p.in.buf) != chunkSize {
				t.Errorf("got %v with a buffer of %d, want %s", err, len(p.in.buf), want)
			}
			<-p.Done()
		})
	}
}

func TestLateBytesGetASecondLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		time.AfterFunc(silenceLimit+recheckAfter/2, func() { _, _ = far.Write([]byte{0, 0, 0, 1, 7}) })
		_, _, err := pipeOn(t, near).Receive()
		is(t, err, nil)
	})
}

func TestStuckPeerHoldsSendersButNotClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		p := pipeOn(t, near)
		p.Send(1, make([]byte, queueWatermark))
		room := make(chan error, 1)
		go func() { room <- p.AwaitRoom() }()
		p.CloseAfterSend()
		is(t, <-room, net.ErrClosed)

		near, _ = net.Pipe()
		p = pipeOn(t, near)
		p.queued = maxQueue
		p.Send(1)
		is(t, p.AwaitRoom(), errBacklog)
	})
}

func TestSharedMessagesKeepLittleMemoryWhileTheyWait(t *testing.T) {
	const count = 50
	near, far := net.Pipe()
	sender := pipeOn(t, near)
	shared := bytes.Repeat([]byte("body"), leastLent/4)
	for i := range count {
		sender.SendShared(1, []byte{byte(i)}, shared)
	}
	sender.mu.Lock()
	kept := 0
	for _, c := range sender.queue {
		kept += cap(c.data)
	}
	sender.mu.Unlock()
	if kept > 2*count*len(shared) {
		t.Errorf("messages of %d bytes in all keep %d", count*len(shared), kept)
	}
	receiver := pipeOn(t, far)
	for i := range count {
		_, payload, err := receiver.Receive()
		is(t, err, nil)
		if !bytes.Equal(payload, append([]byte{byte(i)}, shared...)) {
			t.Fatalf("message %d was altered", i)
		}
	}
}

func BenchmarkPipeOverTLS(b *testing.B) {
	near, far := connected(b)
	from, to, body := pipeOn(b, near), pipeOn(b, far), make([]byte, 1024)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	go func() {
		for from.AwaitRoom() == nil {
			from.Send(1, body)
		}
	}()
	for b.Loop() {
		if _, _, err := to.Receive(); err != nil {
			b.Fatal(err)
		}
	}
}
