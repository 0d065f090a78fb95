package clusterbackup

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/msgstore"
)

// member has a store that only says when its Writer is held.
type member struct {
	held, released time.Time
	// reach is how long it takes to get the Writer.
	reach time.Duration
	err   error
}

func (m *member) start(t *testing.T, name string) *session {
	s := &Service{copying: make(chan struct{}, 1), config: Config{Name: name, Definitions: meta.NewMemory()}}
	s.config.Send = func(_ *backup.Sender, at msgstore.Rendezvous, definitions func() (meta.Log, error)) error {
		at.Ready()
		time.Sleep(m.reach)
		m.held = time.Now()
		at.Held()
		m.released = time.Now()
		_, m.err = definitions()
		return m.err
	}
	conn, err := s.dial(t.Context(), name)
	if err == nil {
		_, err = conn.ask(order{Backup: &backup.Request{Version: backup.Version}}, askLimit)
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func holdAll(t *testing.T, members ...*member) error {
	c := &copying{sessions: map[int]*session{}}
	for i, m := range members {
		c.sessions[i] = m.start(t, string(rune('a'+i)))
	}
	_, err := c.holdTogether(func() {})
	for _, s := range c.sessions {
		s.close()
	}
	return err
}

func TestNoLogIsReleasedBeforeAllAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, slow := &member{}, &member{reach: holdLimit / 2}
		if err := holdAll(t, quick, slow); err != nil || quick.released.Before(slow.held) {
			t.Fatalf("one was released at %v, and the other held at %v: %v", quick.released, slow.held, err)
		}
	})
}

func TestACutFailsIfAMemberHoldsTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, slow := &member{}, &member{reach: 2 * holdLimit}
		if err := holdAll(t, quick, slow); err == nil || quick.err == nil || slow.err == nil {
			t.Fatalf("the cut gave %v, and its members %v and %v", err, quick.err, slow.err)
		}
	})
}

func TestAMemberReleasesItselfIfTheCoordinatorFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(member)
		coordinator := m.start(t, "a")
		defer coordinator.close()
		if _, err := coordinator.ask(order{}, askLimit); err != nil {
			t.Fatal(err)
		}
		_, err := coordinator.hear(coordinator.conn)
		if held := m.released.Sub(m.held); held != holdLimit || err == nil || !errors.Is(m.err, os.ErrDeadlineExceeded) {
			t.Fatalf("it held for %v, and said %v", held, err)
		}
	})
}
