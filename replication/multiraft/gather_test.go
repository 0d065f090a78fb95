package multiraft

import (
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// soleVoter is a group's only replica, and the Machine that notes what it applies.
type soleVoter struct {
	idle
	group *Group

	mu      sync.Mutex
	term    uint64
	applied []uint64 // the numbers of the requests
}

func (v *soleVoter) Lead(term uint64, _ bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.term = term
}

func (v *soleVoter) Applied(receipts []ledger.Receipt) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range receipts {
		v.applied = append(v.applied, r.Seq)
	}
}

// onSoleVoter runs test on a fake clock, once the group leads and its loop has stopped ticking.
func onSoleVoter(t *testing.T, test func(*testing.T, *soleVoter)) {
	synctest.Test(t, func(t *testing.T) {
		l := openLedger(t)
		e := New(Config{ID: 1, Ledger: l, Logger: slog.New(slog.DiscardHandler), Loops: 1})
		t.Cleanup(e.Close)
		v := new(soleVoter)
		v.group = e.Open(Spec{Replica: l.Replica(l.Queue(ordinaryGroup, true)), Machine: v, Founders: []uint64{1}, FirstIndex: 1, Size: 1})
		time.Sleep(time.Second)
		synctest.Wait()
		if v.group.loop.ticking.Load() {
			t.Fatal("the loop of an idle group ticks")
		}
		test(t, v)
	})
}

// request returns the arguments for proposing an empty request with a number.
func (v *soleVoter) request(seq uint64) (term uint64, data []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := queuemachine.Command{Request: raftlog.Request{Node: 2, Boot: 1, Seq: seq, Floor: 1}}
	return v.term, c.Data()
}

// wantApplied lets no time go by.
func (v *soleVoter) wantApplied(t *testing.T, want ...uint64) {
	t.Helper()
	synctest.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Equal(v.applied, want) {
		t.Fatalf("the requests %v are applied, want %v", v.applied, want)
	}
}

func TestProposalThatCanWaitIsAppliedAtTheNextTickIfNoneFollows(t *testing.T) {
	onSoleVoter(t, func(t *testing.T, v *soleVoter) {
		// The first must wake the loop, and the second finds it ticking.
		v.group.ProposeLater(v.request(1))
		v.wantApplied(t)
		time.Sleep(tickPeriod)
		v.wantApplied(t, 1)
		v.group.ProposeLater(v.request(2))
		v.wantApplied(t, 1)
		time.Sleep(tickPeriod)
		v.wantApplied(t, 1, 2)
	})
}

func TestProposalThatCanWaitGoesAheadOfTheNext(t *testing.T) {
	onSoleVoter(t, func(t *testing.T, v *soleVoter) {
		v.group.ProposeLater(v.request(1))
		v.wantApplied(t)
		v.group.ProposeLater(v.request(2))
		v.group.Propose(v.request(3))
		v.wantApplied(t, 1, 2, 3)
	})
}

func TestHurryEndsTheWaitOfAProposal(t *testing.T) {
	onSoleVoter(t, func(t *testing.T, v *soleVoter) {
		v.group.ProposeLater(v.request(1))
		v.wantApplied(t)
		v.group.Hurry()
		v.wantApplied(t, 1)
	})
}
