package repair

import (
	"errors"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// copySurvivors leaves a closed ledger of the survivors in dir.
func (p *Plan) copySurvivors(dir string) error {
	loader, err := ledger.NewLoader(dir, p.options.FS)
	if err != nil {
		return err
	}
	var segment uint64 // the last that had an alias
	err = p.survivors("copying messages", func(record *msgstore.Record, m *envelope.Envelope, refs []msgstore.Ref) error {
		if at := record.SharedAt(); at != 0 && at.Segment() != segment {
			segment = at.Segment()
			if err := loader.KeepTogether(p.together[segment]); err != nil {
				return err
			}
		}
		for i := range refs {
			refs[i].Tag = p.retag(refs[i])
		}
		return loader.Add(m, refs, record.SharedAt())
	})
	return errors.Join(err, loader.Close())
}

// retag returns a reference's tag for the fresh ledger. That knows no epochs, so
// a message is held back there only if its barrier has yet to open.
func (p *Plan) retag(ref msgstore.Ref) uint64 {
	owner := records.Owner(ref.Owner)
	e := qindex.Entry{}.WithTag(ref.Tag)
	if p.options.Ageless != nil && p.options.Ageless(owner.Queue()) {
		e.Expires = 0
	}
	if p.lanes[owner].rewinds.queued.Has(ref.Seq) { // the tag is that of its first stay
		e = qindex.Entry{}
	}
	behindBarrier := ref.Seq >= p.lanes[owner].replica.machine.Barrier.Seq
	e.Gated = e.Gated && behindBarrier && p.options.AwaitsEpoch[owner.Queue()]
	return e.Tag()
}
