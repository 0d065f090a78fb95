package multiraft

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A replica that lacks messages which an entry rewinds fetches them before it applies
// that entry. ledger/lack.go says how that comes about. As in mending, silence is never
// taken for an answer: a message is lost only if the leader and all members have denied it,
// or if the group has lost its majority for good and is being reseated.

// lackPause follows a round that brought nothing. A peer may only have to apply the entry first.
const lackPause = 100 * time.Millisecond

// lacked is what a round has found out about one message.
type lacked struct {
	payload []byte
	// settled says that a committed entry has removed it again.
	settled bool
	// denials counts the peers that have it by neither number.
	denials int
}

// supply runs one round. It waits for peers and for the log, so not on the loop.
func (g *Group) supply(lack *ledger.Lack) error {
	e := g.engine
	status := g.Status()
	// The members are those of the last applied entry, which the leader need not be among.
	var peers []uint64
	for _, id := range slices.Concat([]uint64{status.Leader}, status.Voters, status.Learners) {
		if id != 0 && id != e.id && !slices.Contains(peers, id) {
			peers = append(peers, id)
		}
	}
	found := g.askForLack(peers, lack)

	var payloads [][]byte
	var lost int64
	for _, m := range found {
		isKnown := m.payload != nil || m.settled
		isDenied := m.denials == len(peers) && status.Leader != 0
		if !isKnown && !isDenied && g.reseating.Load() == 0 {
			break
		}
		if !isKnown {
			lost++
		}
		payloads = append(payloads, m.payload)
	}
	if len(payloads) == 0 {
		return g.pauseSupply()
	}
	if err := e.ledger.Supply(g.spec.Replica, lack, payloads); err != nil { // a full disk is reported elsewhere
		g.log.Debug("cannot store the messages that an entry rewinds", "error", err)
		return g.pauseSupply()
	}
	g.log.Info("fetched messages that an entry rewinds", "messages", len(payloads))
	e.ledger.ReportUnsupplied(g.spec.Replica, lost)
	return nil
}

func (g *Group) pauseSupply() error {
	select {
	case <-time.After(lackPause):
		return nil
	case <-g.engine.life.Done():
		return errStopping
	}
}

func (g *Group) askForLack(peers []uint64, lack *ledger.Lack) []lacked {
	found := make([]lacked, lack.Len())
	isOpen := func(m lacked) bool { return m.payload == nil && !m.settled }
	for _, peer := range peers {
		if !g.engine.Live(peer) || !slices.ContainsFunc(found, isOpen) {
			continue
		}
		var old ledger.Holding
		err := g.engine.fetch(peer, g.id, lack.Wants, func(i int, answer ledger.Answer) error {
			m := &found[i/2]
			switch {
			case answer.Holding == ledger.Intact:
				m.payload = slices.Clone(answer.Payload)
			case i%2 == 0:
				old = answer.Holding
			case answer.Holding == ledger.Settled:
				m.settled = true
			case answer.Holding == ledger.Absent && old != ledger.Unsure:
				m.denials++
			}
			return nil
		})
		if err != nil {
			g.log.Debug("a fetch of messages to rewind failed", "from", peer, "error", err)
		}
	}
	return found
}
