package multiraft

import (
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/replication/transport"
)

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestQuiescedGroupWakesNobodyUntilItHasWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, g := leadWithLearner(t)
		changed := g.Changed()
		time.Sleep(time.Minute)
		if isClosed(changed) {
			t.Error("the status of a quiesced group was renewed")
		}
		g.Remove(peer.ID)
		for len(g.Status().Learners) > 0 {
			<-changed
			changed = g.Changed()
		}
	})
}

func TestPausedSnapshotEndsWhenItsGroupIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, g := leadWithLearner(t)
		near, far := net.Pipe()
		defer far.Close()
		pipe := transport.NewPipe(near)
		defer pipe.Close()
		e.snapshotSlots(g, peer.ID) <- struct{}{}
		ended := make(chan error, 1)
		go func() { ended <- e.pauseSnapshot(g, peer.ID, pipe, nil) }()
		synctest.Wait()
		if len(ended) > 0 {
			t.Fatalf("it did not wait: %v", <-ended)
		}
		g.Close()
		synctest.Wait()
		if len(ended) == 0 || !errors.Is(<-ended, errUnfitToSend) {
			t.Error("it did not give up as unfit to send")
		}
	})
}
