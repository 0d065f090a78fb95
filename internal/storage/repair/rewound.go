package repair

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// A message that was rewound is queued under a new number, while its record names the
// old one, which was settled. A repair keeps such a record. It gives the message its
// first place in the order, since it copies the log from start to end.

// rewinds is what is known of a lane's rewound messages.
type rewinds struct {
	// since has those that were rewound after the checkpoint.
	since qindex.Forwards
	// queued has all numbers that the queued ones have had, and saved the part of that which the checkpoint had queued.
	queued, saved qindex.Set
	// kept has the messages that have left since the checkpoint, and were kept.
	kept qindex.Set
	// unfound counts the queued ones that were rewound after the checkpoint, less those whose records are found.
	unfound int64
}

func (l *lane) noteRemoval(from, to uint64, left leaving.Note) {
	if left.Keeps() {
		l.rewinds.kept.Add(from, to)
	}
	l.settled.Add(from, to)
}

func (l *lane) noteRewind(first uint64, plan qindex.Plan) {
	for offset, run := range plan.Places {
		l.rewinds.since.Add(run.From, first+offset, run.Count)
	}
}

// findRewound follows the reading of the tail. Without a checkpoint, GC may have
// dropped the record of any rewind, so whatever was kept may be queued again.
func (l *lane) findRewound(hasCheckpoint bool) {
	r := &l.rewinds
	if !hasCheckpoint {
		l.settled.Subtract(&r.kept)
	}
	var before qindex.Forwards
	if l.saved != nil {
		before = l.saved.Forwards()
		r.saved = l.saved.QueuedRewound()
		r.queued = l.saved.QueuedRewound()
	}
	r.saved.Subtract(&l.settled)
	before.AddSources(&r.saved)

	var targets qindex.Set
	for from, to := range r.since.Targets {
		r.queued.Add(from, to)
		targets.Add(from, to)
	}
	if hasCheckpoint {
		r.unfound = int64(targets.CountOutside(&l.settled))
	}
	r.queued.Subtract(&l.settled)
	r.since.AddSources(&r.queued)
	before.AddSources(&r.queued)
}

// countUnfound looks for the records of the messages that were rewound after the checkpoint, which does not expect them.
// It reads the log only if there are any. A transient one is found too: it does not survive, but is no loss.
func (p *Plan) countUnfound() error {
	var unfound int64
	for _, l := range p.lanes {
		unfound += l.rewinds.unfound
	}
	if unfound == 0 {
		return nil
	}
	return p.messages("finding rewound messages", func(_ *msgstore.Record, _ *envelope.Envelope, refs []msgstore.Ref) error {
		for _, ref := range refs {
			if l := p.lanes[records.Owner(ref.Owner)]; l != nil && !l.wasQueued(ref.Seq) {
				l.rewinds.unfound--
			}
		}
		return nil
	})
}

// wasQueued reports whether a survivor was in its queue at the checkpoint, and so is among those that are expected.
func (l *lane) wasQueued(seq uint64) bool {
	return !l.rewinds.queued.Has(seq) || l.rewinds.saved.Has(seq)
}

// reservedIn returns the numbers that unapplied entries have taken for rewinds.
func reservedIn(log *raftlog.Log) *qindex.Set {
	var reserved qindex.Set
	for i := range log.Unapplied {
		entry := &log.Unapplied[i]
		reserved.Add(entry.FirstSeq+uint64(len(entry.Bodies)), entry.EndSeq())
	}
	return &reserved
}
