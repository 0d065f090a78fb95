package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/pires/go-proxyproto"
)

const (
	// maxLine is the longest header of version 1. The library bounds version 2 at 4 KiB.
	maxLine = 107
	// readAhead is the most that is read beyond a header.
	readAhead = 256
)

var (
	// errNoClient is not worth a line in the log: it is a port check, or a browser's spare connection.
	errNoClient  = errors.New("the peer sent nothing")
	errUntrusted = errors.New("the peer is not among trusted_proxies")
)

// conn is a socket whose header has been read. The library's own would keep a
// buffer in the way of every read, and would hide the socket from the writer.
type conn struct {
	net.Conn
	local, remote net.Addr
	// ahead was read along with the header.
	ahead []byte
}

// open reads the header of socket, if it has one.
func open(socket net.Conn, trusted bool, timeout time.Duration) (*conn, error) {
	_ = socket.SetReadDeadline(time.Now().Add(timeout)) // if this fails, so does the read
	input := bufio.NewReaderSize(socket, readAhead)
	if _, err := input.Peek(1); trusted && errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("nothing came within %v", timeout)
	} else if err != nil {
		return nil, errNoClient
	}
	header, err := readHeader(input)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("it was not complete within %v", timeout)
	case err != nil:
		return nil, err
	case header != nil && !trusted:
		return nil, errUntrusted
	}
	c := &conn{Conn: socket, local: socket.LocalAddr(), remote: socket.RemoteAddr()}
	c.ahead, _ = input.Peek(input.Buffered()) // it reads nothing
	// A proxy's own checks name no client, and neither UDP nor a path is one of ours.
	if header != nil && header.Command.IsProxy() {
		if source, destination, isTCP := header.TCPAddrs(); isTCP {
			c.remote = source
			c.local = destination
		}
	}
	if trusted {
		c.remote = Addr{Addr: c.remote}
		c.local = Addr{Addr: c.local}
	}
	return c, socket.SetReadDeadline(time.Time{})
}

// readHeader returns nil, and consumes nothing, if input begins with something else.
func readHeader(input *bufio.Reader) (*proxyproto.Header, error) {
	if err := awaitLine(input); err != nil {
		return nil, err
	}
	header, err := proxyproto.Read(input)
	if errors.Is(err, proxyproto.ErrNoProxyProtocol) {
		err = nil
	}
	return header, err
}

// awaitLine buffers all of a header of version 1, which the library refuses if it comes in pieces.
func awaitLine(input *bufio.Reader) error {
	for size := 1; size <= maxLine; size++ {
		start, err := input.Peek(size)
		if err != nil {
			return fmt.Errorf("it ended after %q: %w", start, err)
		}
		couldBeHeader := bytes.HasPrefix(start, proxyproto.SIGV1) || bytes.HasPrefix(proxyproto.SIGV1, start)
		if !couldBeHeader || start[size-1] == '\n' {
			break
		}
	}
	return nil
}

func (c *conn) Read(b []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

// Unwrap returns the innermost socket, for writes of several buffers at once. It must not be read or closed.
func (c *conn) Unwrap() net.Conn {
	if wrapper, ok := c.Conn.(interface{ Unwrap() net.Conn }); ok {
		return wrapper.Unwrap()
	}
	return c.Conn
}

// CloseWrite ends the sending direction.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
