package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
)

// secureConn is a TLS connection that moves many records with one system call,
// where crypto/tls makes one for each 16 KiB. It closes without TLS's close_notify
// alert, which could block. The framing shows a truncation anyway.
//
// Lock order: reading or writing, then crypto/tls's own, then socket.mu.
type secureConn struct {
	net.Conn // the TCP connection, for addresses, deadlines and Close
	tls      *tls.Conn
	socket   *socket

	reading, writing sync.Mutex
}

func newSecureConn(tcp net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *secureConn {
	s := &socket{Conn: tcp, in: bufio.NewReaderSize(tcp, chunkSize)}
	return &secureConn{Conn: tcp, tls: side(s, config), socket: s}
}

func (c *secureConn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.tls.Read(p)
	if err != nil || n == 0 {
		return n, translateAlert(err)
	}
	// Take the further records that have arrived already, and wait for none.
	c.socket.noWait = true
	for n < len(p) && err == nil { // a real error comes again at the next Read
		var more int
		more, err = c.tls.Read(p[n:])
		n += more
	}
	c.socket.noWait = false
	return n, nil
}

func (c *secureConn) Write(p []byte) (int, error) { return c.write(p, false) }

// WriteMore implements corker.
func (c *secureConn) WriteMore(p []byte) (int, error) { return c.write(p, true) }

// write may keep the last of p for the next call, if more follows at once.
func (c *secureConn) write(p []byte, more bool) (n int, err error) {
	if err := c.tls.Handshake(); err != nil {
		return 0, translateAlert(err)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	for n < len(p) {
		part := p[n:min(len(p), n+chunkSize)]
		c.socket.cork()
		_, err := c.tls.Write(part)
		if flushErr := c.socket.flush(err == nil && (more || n+len(part) < len(p))); err == nil {
			err = flushErr
		}
		if err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// CloseWrite ends the sending direction.
func (c *secureConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// socket is the buffered connection under TLS.
type socket struct {
	net.Conn
	in     *bufio.Reader
	noWait bool // Read gives only what is buffered

	mu     sync.Mutex // TLS also writes while it reads
	corked bool
	out    []byte
	err    error
}

func (s *socket) Read(p []byte) (int, error) {
	if s.noWait && s.in.Buffered() == 0 {
		return 0, os.ErrDeadlineExceeded // the one error after which TLS can go on
	}
	return s.in.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	if !s.corked {
		return s.Conn.Write(p)
	}
	s.out = append(s.out, p...)
	return len(p), nil
}

// cork collects writes until flush.
func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

// flush writes what was collected, unless that is under a chunk and more follows.
func (s *socket) flush(more bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if more && len(s.out) < chunkSize {
		return s.err
	}
	if s.err == nil {
		_, s.err = s.Conn.Write(s.out)
	}
	s.corked = false
	s.out = s.out[:0]
	return s.err
}
