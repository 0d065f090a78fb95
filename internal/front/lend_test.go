package front

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sendOverTCP runs one round of a Writer, and returns its Conn and all that the client got.
func sendOverTCP(t *testing.T, work func(w *Writer)) (*Conn, []byte) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client := must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	c := newConn(NewServer(Config{}), must(listener.Accept()))
	if !c.Writer.Lends(minLent, minLentPiece) {
		t.Fatal("a TCP socket takes no loans")
	}
	go func() {
		c.Writer.WriteNow(func() { work(&c.Writer) })
		_ = c.socket.Close()
	}()
	return c, must(io.ReadAll(client))
}

func TestLentPiecesKeepTheirPlacesAmongTheFrames(t *testing.T) {
	var want []byte
	sizes := []int{minLentPiece, maxWrite - minLentPiece, 1, 3*maxWrite + 5}
	piece := func(i int) []byte { return bytes.Repeat([]byte{'a' + byte(i)}, sizes[i]) }
	for i := range sizes {
		want = slices.Concat(want, []byte("<"), piece(i), []byte(">"))
	}
	c, got := sendOverTCP(t, func(w *Writer) {
		for i := range sizes {
			w.Frames = append(w.Frames, '<')
			w.Lend(piece(i))
			w.Frames = append(w.Frames, '>')
		}
	})
	if !bytes.Equal(got, want) || c.Writer.Sent() != int64(len(want)) {
		t.Errorf("counted %d bytes, and the client got %d that are not the %d wanted", c.Writer.Sent(), len(got), len(want))
	}
}

func TestALentPageThatCannotBeReadEndsOnlyItsConnection(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	file := must(disk.OS.Create(path))
	defer file.Close()
	must(file.WriteAt(make([]byte, minLent), 0))
	mapping := must(file.Map(minLent))
	defer mapping.Close()
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	c, got := sendOverTCP(t, func(w *Writer) {
		w.Lend(mapping.Bytes())
		w.Flush()
		w.Frames = append(w.Frames, "more"...)
	})
	<-c.Stopped()
	if len(got) > 0 || !errors.Is(c.cause, syscall.EFAULT) {
		t.Errorf("the client got %d bytes, and the connection ended with %v", len(got), c.cause)
	}
}

func TestOnlyPlainTCPTakesLoans(t *testing.T) {
	pipe, _ := net.Pipe()
	for _, socket := range []net.Conn{pipe, tls.Server(new(net.TCPConn), nil)} {
		if newConn(NewServer(Config{}), socket).Writer.Lends(1<<20, 1<<20) {
			t.Errorf("a %T takes loans", socket)
		}
	}
}
