package budget

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func takeAll(s *Share) (n int) {
	for s.TryAcquire() {
		n++
	}
	return n
}

func TestNoShareCanTakeAnothersOwnDescriptors(t *testing.T) {
	d := NewDescriptors(256, 1<<30, 6, true, slog.New(slog.DiscardHandler))
	total := 0
	for i, want := range []int{88, 10, 5, 5, 29, 29, 5, 5} {
		if got := takeAll(d.shares[i]); got != want {
			t.Errorf("%s got %d, want %d", d.shares[i].name, got, want)
		}
		total += want
	}
	if int64(total) != d.Limit() {
		t.Errorf("the shares have %d of %d", total, d.Limit())
	}
	d.Control.Release()
	d.AMQP.Release()
	if amqp, control := takeAll(d.AMQP), takeAll(d.Control); amqp != 1 || control != 1 {
		t.Errorf("AMQP got %d back, and the control socket %d", amqp, control)
	}
}

func TestConnectionsAreBoundedByMemoryToo(t *testing.T) {
	d := NewDescriptors(1<<20, 256<<20, 6, false, slog.New(slog.DiscardHandler))
	if http := takeAll(d.HTTP); d.Limit() != 5461 || http != 341 {
		t.Errorf("the limit is %d, and %d for HTTP", d.Limit(), http)
	}
}

func TestSocketsAreChargedUntilTheyClose(t *testing.T) {
	d := NewDescriptors(256, 1<<30, 6, false, slog.New(slog.DiscardHandler))
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := d.HTTP.Limit(plain)
	defer l.Close()
	takeAll(d.HTTP)
	takeAll(d.Links)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := d.Links.Dial(ended, l.Addr().String()); err == nil || err.Error() != "no file descriptor is free under the limit of 256 open files: context canceled" {
		t.Fatalf("dialling without a descriptor gave %v", err)
	}

	d.Links.Release()
	conn, err := d.Links.Dial(t.Context(), l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = conn.Close(), conn.Close()
	if got := takeAll(d.Links); got != 1 {
		t.Errorf("closing twice gave %d descriptors back", got)
	}

	go func() { _ = l.Close() }()
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("accepting without a descriptor ended with %v", err)
	}
}

func TestWorkLargerThanItsPoolRunsAlone(t *testing.T) {
	writes := NewMemory(800).Writes
	release, err := writes.Admit(t.Context(), 600)
	if err != nil || writes.TryAcquire(1) {
		t.Fatalf("it does not run alone: %v", err)
	}
	release()
	_, err = writes.Admit(t.Context(), 601)
	if refusal, ok := errors.AsType[*TooLargeError](err); !ok || refusal.Limit != 600 || writes.Used() != 0 {
		t.Errorf("got %v, with %d in use", err, writes.Used())
	}
}

func TestSpillFilesLeaveRoomToBeWritten(t *testing.T) {
	const room = 100
	s := &Spill{FS: fakedisk.New(1), Dir: "/"}
	s.TakeRoom = func(n int64) (func(), bool) { return func() {}, s.Bytes()+n <= room }
	var files []*SpillFile
	// New work gets half of the room, and work that has begun all but one file's worth.
	for _, step := range []struct {
		begun bool
		want  int64
	}{{false, 50}, {true, 90}} {
		f, err := s.Create(10, step.begun)
		for ; err == nil; f, err = s.Create(10, step.begun) {
			files = append(files, f)
		}
		if !errors.Is(err, ErrNoDisk) || s.Bytes() != step.want {
			t.Fatalf("got %v at %d bytes, want %d", err, s.Bytes(), step.want)
		}
	}
	for _, f := range files {
		f.Discard()
	}
	if s.Bytes() != 0 {
		t.Errorf("%d bytes are left", s.Bytes())
	}
}
