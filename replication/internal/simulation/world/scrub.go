//go:build simulation

package world

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/scrub"
)

// scrubs is false in some seeds, which leave rot for the readers to meet.
func (m *mix) scrubs() bool { return m.seed%3 == 1 }

func (n *node) startScrub(log *slog.Logger) (stop func()) {
	if !n.mix.scrubs() {
		return func() {}
	}
	return scrub.Start(n.ledger, scrub.Options{
		Interval: 2 * time.Second, Rate: scrub.DefaultRate, FS: n.storage.disk, Path: messagesDir + "/scrub.json",
		Name: func(queue uint64) string { return fmt.Sprint("#", queue) }, Logger: log,
	}).Close
}

// awaitScrubs requires that a queue's rot is mended with no reader's help, if the nodes scrub.
func (a *actor) awaitScrubs(def meta.Queue) {
	if !a.mix.scrubs() {
		return
	}
	for _, n := range a.holders(def) {
		a.await("the scrub of "+n.name+" to mend "+def.Name, func() error {
			return n.ask(func() error { return n.firstRot(n.stored(def.ID)) })
		})
	}
	a.count("scrubs awaited", 1)
}

func (n *node) firstRot(q *ledger.Queue) (found error) {
	err := n.eachStored(q, func(item *ledger.Item, _ *envelope.Envelope, _ string) {
		if rot, damaged := q.FindRot(item); damaged && found == nil {
			found = fmt.Errorf("message %d: %s", item.Seq, rot.Reason)
		}
	})
	if err != nil {
		return err
	}
	return found
}
