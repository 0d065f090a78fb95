package front

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// fragile is like a WebSocket: a deadline that expires closes it.
type fragile struct{ net.Conn }

func (f fragile) SetReadDeadline(t time.Time) error  { return f.SetDeadline(t) }
func (f fragile) SetWriteDeadline(t time.Time) error { return f.SetDeadline(t) }

func (f fragile) SetDeadline(t time.Time) error {
	if !t.IsZero() {
		time.AfterFunc(time.Until(t), func() { _ = f.Close() })
	}
	return nil
}

func adapted(pipe net.Conn) net.Conn { return WithDeadlines(fragile{pipe}, nil, nil) }

var transports = map[string]func(net.Conn) net.Conn{
	"socket":            func(pipe net.Conn) net.Conn { return pipe },
	"fragile transport": adapted,
}

// start replaces the rig's Conn with one that runs.
func (r *rig) start(wrap func(net.Conn) net.Conn) {
	r.server.Start(wrap(r.conn.socket), func(c *Conn) Protocol {
		r.conn = c
		return r
	})
}

func (r *rig) clientSends(text string) {
	r.Helper()
	_, err := io.WriteString(r.client, text)
	r.is(err, nil)
}

// clientGets reads until the socket is closed.
func (r *rig) clientGets(want string) {
	r.Helper()
	all, err := io.ReadAll(r.client)
	r.is(err, nil)
	r.is(string(all), want)
	r.server.Wait()
}

func TestTasksWakeAnIdleReaderAndLoseNoInput(t *testing.T) {
	forEach(t, transports, func(r *rig, wrap func(net.Conn) net.Conn) {
		r.start(wrap)
		for range 3 {
			synctest.Wait()
			r.conn.Interrupt(func() {
				r.record("first")
				r.conn.Interrupt(func() { r.record("second") })
			})
			r.saw("first; second")
			r.clientSends("x")
			r.saw("read x")
		}
		_ = r.client.Close()
		r.server.Wait()
		r.saw("leave; close: EOF")
	})
}

func TestAFragileTransportDiesOfAnInterruptUnlessItIsAdapted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(func(pipe net.Conn) net.Conn { return fragile{pipe} })
		r.conn.Interrupt(func() { r.record("task") })
		r.clientGets("")
		r.saw("leave; close: io: read/write on closed pipe")
	})
}

func TestTheFirstCauseIsToldAfterTheConnectionHasLeft(t *testing.T) {
	forEach(t, transports, func(r *rig, wrap func(net.Conn) net.Conn) {
		r.start(wrap)
		synctest.Wait()
		r.conn.Evict("go away")
		r.conn.Stop(errors.New("too late"))
		r.conn.Interrupt(func() { r.record("task") })
		r.clientGets("bye")
		r.saw("leave; close: go away")
	})
}

// cancelled is a Protocol whose wait is ended by Stop.
type cancelled struct {
	*rig
	err error
}

func (c cancelled) Serve() error {
	<-c.conn.Stopped()
	return c.err
}

func TestACancelledWaitIsReportedAsItsCause(t *testing.T) {
	forEach(t, map[string]error{"in this package": ErrStopped, "in the core": queue.ErrCancelled}, func(r *rig, err error) {
		r.conn.protocol = cancelled{rig: r, err: err}
		r.server.launch(r.conn)
		r.conn.Evict("go away")
		r.clientGets("bye")
		r.saw("leave; close: go away")
	})
}

func TestAClientThatSendsBeforeItReadsGetsTheLastFrames(t *testing.T) {
	forEach(t, transports, func(r *rig, wrap func(net.Conn) net.Conn) {
		r.start(wrap)
		r.conn.Stop(errors.New("done"))
		for range 3 {
			time.Sleep(closeTimeout / 4)
			r.clientSends("more")
		}
		r.clientGets("bye")
	})
}

func TestShutdownOutlastsAnyClient(t *testing.T) {
	clients := map[string]func(*rig){
		"deaf": func(r *rig) { r.write("never read") },
		"endless": func(r *rig) {
			for {
				time.Sleep(time.Second)
				if _, err := r.client.Write([]byte("x")); err != nil {
					return
				}
			}
		},
	}
	for name, client := range clients {
		t.Run(name, func(t *testing.T) {
			forEach(t, transports, func(r *rig, wrap func(net.Conn) net.Conn) {
				r.start(wrap)
				r.begin(func() error {
					client(r)
					return nil
				})
				synctest.Wait()
				began := time.Now()
				r.server.Close("shutdown")
				r.is(time.Since(began) <= 3*closeTimeout, true)
				time.Sleep(time.Second) // The client notices.
			})
		})
	}
}

func TestAClosedServerTakesNoConnection(t *testing.T) {
	forEach(t, transports, func(r *rig, wrap func(net.Conn) net.Conn) {
		r.server.Close("shutdown")
		r.start(wrap)
		r.clientGets("")
		r.saw("")
	})
}

// scriptedListener returns its errors, then its socket, and then is closed.
type scriptedListener struct {
	net.Listener
	failures int
	socket   net.Conn
}

func (l *scriptedListener) Accept() (net.Conn, error) {
	l.failures--
	switch {
	case l.failures >= 0:
		return nil, errors.New("too many open files")
	case l.failures == -1:
		return l.socket, nil
	}
	return nil, net.ErrClosed
}

func TestAcceptingGoesOnAfterFailures(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.Serve(&scriptedListener{failures: 3, socket: r.conn.socket}, func(c *Conn) Protocol {
			r.conn = c
			return r
		})
		r.clientSends("x")
		_ = r.client.Close()
		r.server.Wait()
		r.saw("read x; leave; close: EOF")
	})
}

func TestAWriteDeadlineClosesAnAdaptedTransportOnlyDuringAWrite(t *testing.T) {
	withRig(t, func(r *rig) {
		socket := adapted(r.conn.socket)
		defer socket.Close()
		for range 2 {
			r.is(socket.SetWriteDeadline(time.Now().Add(time.Second)), nil)
			time.Sleep(2 * time.Second)
			_, err := socket.Write([]byte("late"))
			r.is(err, os.ErrDeadlineExceeded)
		}
		r.clientSends("still open")

		r.is(socket.SetWriteDeadline(time.Now().Add(time.Second)), nil)
		_, err := socket.Write([]byte("never read"))
		r.is(err, os.ErrDeadlineExceeded)
		r.clientGets("")
	})
}

func TestHeartbeats(t *testing.T) {
	type test struct {
		listening, sending bool
		cause              string
	}
	forEach(t, map[string]test{
		"a silent client is stopped":  {listening: true, cause: "missed heartbeats from client, timeout: 2s"},
		"one that sends is not":       {listening: true, sending: true, cause: "test over"},
		"nor is one that is not read": {cause: "test over"},
	}, func(r *rig, c test) {
		finish := r.runWriter()
		if c.listening {
			go func() { _ = r.Serve() }()
		}
		r.conn.StartHeartbeat(2*time.Second, []byte("."))
		for range 5 {
			time.Sleep(1100 * time.Millisecond) // a tick, and its move to a slot
			if c.sending {
				r.clientSends("x")
			}
		}
		synctest.Wait()
		r.conn.heartbeat.stop()
		r.conn.Stop(errors.New("test over"))
		r.is(r.conn.cause, c.cause)
		r.is(finish(), ".....")
	})
}
