package budget

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// Limit returns a listener whose connections are charged to s until they are
// closed. While s has no room, clients wait in the kernel's backlog.
func (s *Share) Limit(l net.Listener) net.Listener {
	open, cancel := context.WithCancel(context.Background())
	return &listener{Listener: l, share: s, open: open, cancel: cancel}
}

type listener struct {
	net.Listener
	share  *Share
	open   context.Context
	cancel func()
}

// Accept charges afterwards, so that a listener without clients takes nothing from the others.
func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.share.Acquire(l.open) != nil {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	return &socket{Conn: conn, share: l.share}, nil
}

func (l *listener) Close() error {
	l.cancel()
	return l.Listener.Close()
}

// Dial makes a TCP connection that is charged to s until it is closed. It waits for room until ctx ends.
func (s *Share) Dial(ctx context.Context, address string) (net.Conn, error) {
	if err := s.Acquire(ctx); err != nil {
		return nil, fmt.Errorf("no file descriptor is free under %s: %w", s.budget.limitSource, err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		s.Release()
		return nil, err
	}
	return &socket{Conn: conn, share: s}, nil
}

// socket is a connection that holds one descriptor of a Share.
type socket struct {
	net.Conn
	share    *Share
	released sync.Once
}

func (s *socket) Close() error {
	defer s.released.Do(s.share.Release)
	return s.Conn.Close()
}

// Unwrap returns the connection itself, for writes of several buffers at once. It must not be closed.
func (s *socket) Unwrap() net.Conn { return s.Conn }

// CloseWrite ends the sending direction.
func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
