package front

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// pumpBuffer is how far an adapted transport is read ahead, and so the most that one batch holds.
const pumpBuffer = 16 << 10

// WithDeadlines makes a socket of a transport whose Read and Write can be ended
// only by closing it. A WebSocket is one, since an expired deadline closes it.
//
// A goroutine copies the input into a net.Pipe, whose deadlines do no harm. A
// write that passes its deadline closes the transport, which is enough because a
// failed write ends a connection anyway. Close waits for the goroutine.
func WithDeadlines(transport io.ReadWriteCloser, local, remote net.Addr) net.Conn {
	input, feed := net.Pipe()
	s := &pumpedSocket{transport: transport, local: local, remote: remote, input: input}
	s.closeTransport = sync.OnceValue(transport.Close)
	s.pump.Go(func() {
		// The wrapper hides a WriteTo method, which would bring a buffer of its own.
		_, err := io.CopyBuffer(feed, struct{ io.Reader }{transport}, make([]byte, pumpBuffer))
		s.readErr = cmp.Or(err, io.EOF)
		_ = feed.Close()
	})
	return s
}

type pumpedSocket struct {
	transport      io.Writer
	closeTransport func() error
	local, remote  net.Addr

	pump  sync.WaitGroup
	input net.Conn
	// readErr is why the pump ended. It is set before input reaches its end.
	readErr error

	mu            sync.Mutex
	writing       bool
	writeDeadline time.Time
	writeTimer    *time.Timer
}

func (s *pumpedSocket) Read(b []byte) (int, error) {
	n, err := s.input.Read(b)
	if errors.Is(err, io.EOF) {
		err = s.readErr
	}
	return n, err
}

func (s *pumpedSocket) Write(b []byte) (int, error) {
	if !s.beginWrite() {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := s.transport.Write(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writing = false
	if err != nil && s.writeExpired() {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func (s *pumpedSocket) beginWrite() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writing = !s.writeExpired()
	return s.writing
}

// writeExpired needs the lock.
func (s *pumpedSocket) writeExpired() bool {
	return !s.writeDeadline.IsZero() && !time.Now().Before(s.writeDeadline)
}

func (s *pumpedSocket) SetWriteDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeDeadline = t
	if s.writeTimer != nil {
		s.writeTimer.Stop()
	}
	if !t.IsZero() {
		s.writeTimer = time.AfterFunc(time.Until(t), s.endLateWrite)
	}
	return nil
}

func (s *pumpedSocket) endLateWrite() {
	s.mu.Lock()
	late := s.writing && s.writeExpired()
	s.mu.Unlock()
	if late {
		_ = s.closeTransport()
	}
}

func (s *pumpedSocket) SetReadDeadline(t time.Time) error { return s.input.SetReadDeadline(t) }

func (s *pumpedSocket) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *pumpedSocket) Close() error {
	_ = s.input.Close()
	err := s.closeTransport()
	s.pump.Wait()
	return err
}

func (s *pumpedSocket) LocalAddr() net.Addr  { return s.local }
func (s *pumpedSocket) RemoteAddr() net.Addr { return s.remote }
