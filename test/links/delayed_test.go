package links_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// pluginMock answers as a RabbitMQ with the delayed-message plugin does, for one
// exchange that routes nothing at once: it returns what is mandatory, and confirms.
type pluginMock struct {
	url string
	// declareRefusal answers a declaration that is not passive.
	declareRefusal wire.ChannelClose
	// delayed counts the messages with an x-delay that it was sent.
	delayed atomic.Int64
}

func newPluginMock(t *testing.T, code uint16, text string) *pluginMock {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	m := &pluginMock{url: "amqp://" + l.Addr().String(), declareRefusal: wire.ChannelClose{ReplyCode: code, ReplyText: text}}
	var serving sync.WaitGroup
	serving.Go(func() {
		for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
			serving.Go(func() { m.serve(socket) })
			serving.Go(func() {
				<-t.Context().Done()
				_ = socket.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		serving.Wait()
	})
	return m
}

func readFrame(socket net.Conn) (f wire.Frame, raw []byte, err error) {
	raw = make([]byte, wire.FrameOverhead)
	if _, err := io.ReadFull(socket, raw); err != nil {
		return f, nil, err
	}
	raw = append(raw, make([]byte, binary.BigEndian.Uint32(raw[3:]))...)
	if _, err := io.ReadFull(socket, raw[wire.FrameOverhead:]); err != nil {
		return f, nil, err
	}
	f, _, err = wire.ParseFrame(raw, harness.FrameMax)
	return f, raw, err
}

func (m *pluginMock) serve(socket net.Conn) {
	_, _ = io.ReadFull(socket, make([]byte, len(wire.ProtocolHeader))) // a failure ends the loop below
	_, _ = socket.Write(wire.AppendMethod(nil, 0, &wire.ConnectionStart{Mechanisms: "PLAIN", ServerProperties: wire.Table{"product": "RabbitMQ"}}))
	var confirming uint16 // the channel
	var tag uint64
	for {
		f, _, err := readFrame(socket)
		if err != nil {
			return
		}
		if f.Type != wire.FrameMethod {
			continue
		}
		var out []byte
		exchange, key, mandatory, _, isPublish := wire.ParsePublish(f.Payload)
		if isPublish && f.Channel == confirming {
			_, header, _ := readFrame(socket)
			_, body, _ := readFrame(socket)
			if mandatory {
				out = wire.AppendMethod(nil, f.Channel, &wire.BasicReturn{ReplyCode: wire.NoRoute, Exchange: string(exchange), RoutingKey: string(key)})
				out = append(append(out, header...), body...)
			}
			if bytes.Contains(header, []byte("x-delay")) {
				m.delayed.Add(1)
			}
			tag++
			out = wire.AppendAck(out, f.Channel, tag, false)
		} else if reply := m.answer(f.Payload); reply != nil {
			if reply.ID() == wire.IDConfirmSelectOk {
				confirming = f.Channel
			}
			out = wire.AppendMethod(nil, f.Channel, reply)
		}
		_, _ = socket.Write(out)
	}
}

func (m *pluginMock) answer(payload []byte) wire.Method {
	request, _ := wire.DecodeMethod(payload)
	if declare, ok := request.(*wire.ExchangeDeclare); ok && !declare.Passive {
		return &m.declareRefusal
	}
	return map[wire.MethodID]wire.Method{
		wire.IDConnectionStartOk: &wire.ConnectionTune{}, wire.IDConnectionOpen: &wire.ConnectionOpenOk{}, wire.IDConnectionClose: &wire.ConnectionCloseOk{},
		wire.IDChannelOpen: &wire.ChannelOpenOk{}, wire.IDChannelClose: &wire.ChannelCloseOk{}, wire.IDExchangeDeclare: &wire.ExchangeDeclareOk{},
		wire.IDConfirmSelect: &wire.ConfirmSelectOk{}, wire.IDTxSelect: &wire.TxSelectOk{}, wire.IDTxRollback: &wire.TxRollbackOk{},
	}[wire.PeekMethod(payload)]
}

func withDelay(delay any) amqp.Publishing {
	return amqp.Publishing{Body: []byte("delayed"), Headers: amqp.Table{"x-delay": delay}}
}

const otherType = "PRECONDITION_FAILED - inequivalent arg 'type' for exchange 'later' in vhost '/': received 'direct' but current is "

func TestShovelStoresOneCopyInADelayedExchangeThatReturnsIt(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	mock := newPluginMock(t, wire.PreconditionFailed, otherType+"''x-delayed-message''")
	h.DurableQueue("in")
	h.Send("", "in", withDelay(60_000), withDelay("60000"), withDelay(60_000.5))
	h.define("s", harness.Object{"dest-uri": mock.url, "dest-queue": nil, "dest-exchange": "later"})
	h.await("s", harness.Object{"state": "running", "forwarded": 3, "pending": 0})
	if n := mock.delayed.Load(); n != 3 {
		t.Errorf("3 messages became %d", n)
	}

	// The plugin stores none of these, so their return means what it says.
	h.Send("", "in", withDelay(0), withDelay(-5), withDelay(int64(1)<<32), harness.Persistent([]byte("plain")))
	h.awaitAbove("s", "refused", 4)
	h.await("s", harness.Object{"state": "blocked", "error": "cannot route", "forwarded": 3, "pending": 4})
}

func TestShovelNeitherDropsNorRepeatsWhatMayHaveBeenDelayed(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	for queue, mock := range map[string]*pluginMock{
		"ordinary": newPluginMock(t, wire.PreconditionFailed, otherType+"'topic'"),
		"unknown":  newPluginMock(t, wire.AccessRefused, "ACCESS_REFUSED - configure access to exchange 'later' in vhost '/' refused for user 'guest'"),
	} {
		h.DurableQueue(queue)
		h.Send("", queue, withDelay(60_000))
		h.define("s", harness.Object{"src-queue": queue, "dest-uri": mock.url, "dest-queue": nil, "dest-exchange": "later"})
		h.await("s", harness.Object{"src_queue": queue, "state": "blocked", "error": "cannot route or has stored"})

		// The retries of another message show that there was time for its own.
		h.SendText("", queue, "plain")
		h.awaitAbove("s", "refused", 3)
		h.api.Delete("shovels", "vhost", "/", "s")
		h.AwaitCounts(queue, 2, 0)
		if n := mock.delayed.Load(); n != 1 {
			t.Errorf("%s: one message became %d", queue, n)
		}
	}
}
