package multiraft

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

// jointChunk names one message, the first of the first group on offer.
func jointChunk() []byte {
	b := bundle.New(bundle.ID{}, 1, 0)
	b.Add(&envelope.Envelope{Body: []byte("body")}, bundle.Attributes{}, new(msgstore.SharedPayload))
	head, rest := b.Encode()
	return slices.Concat(varint.AppendBytes([]byte{kindChunk}, []byte{0, 0, 0, 0}), head, rest)
}

func TestAJointTransferIsTakenOnlyFromTheLeadersHistory(t *testing.T) {
	for name, c := range map[string]struct {
		// followed is the term of the replica's leader, or zero if it has none.
		followed, offered uint64
		damaged           bool
		want              int64
	}{
		"the leader's term":     {followed: 5, offered: 5, want: 1},
		"an earlier term":       {followed: 5, offered: 3, want: 1},
		"both after one seam":   {followed: seamGap + 5, offered: seamGap + 3, want: 1},
		"no leader":             {offered: firstTerm},
		"a later term":          {followed: 5, offered: 6},
		"from before a seam":    {followed: seamGap + 5, offered: 3},
		"from after a seam":     {followed: 5, offered: seamGap + 3},
		"for a damaged replica": {followed: 5, offered: 5, damaged: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			e, replica := follower(t)
			e.joint.patience.gaveUp = time.Now()
			if c.followed != 0 {
				heartbeat := &pb.Message{Type: pb.MsgHeartbeat.Enum(), From: new(peer.ID), To: new(uint64(1)), Term: new(c.followed)}
				e.loops[0].await(func() { e.loops[0].step(ordinaryGroup, heartbeat) })
			}
			replica.SetDamaged(c.damaged)
			send(e.serveJoint, varint.Append([]byte{kindOffer}, ordinaryGroup, c.offered, 1), jointChunk(), []byte{kindEnd})
			if _, messages := stateOf(e.ledger, replica); messages != c.want {
				t.Errorf("%s: the replica has %d messages, want %d", name, messages, c.want)
			}
		})
	}
}

func TestPatienceIsNotTriedAgainSoonAfterItFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p patience
		looksUntil := func(ready int) (looks int) {
			_ = p.await(context.Background(), func() (bool, error) { // neither can fail
				looks++
				return looks < ready, nil
			})
			return looks
		}
		got := []int{looksUntil(3), looksUntil(1000), looksUntil(1000)}
		time.Sleep(impatienceLasts)
		if got = append(got, looksUntil(3)); !slices.Equal(got, []int{3, leaderLooks + 1, 1, 3}) {
			t.Errorf("it looked %v times", got)
		}
	})
}
