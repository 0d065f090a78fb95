package inspect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
)

// recount is what the indexes hold of one file.
type recount struct{ refs, bytes int64 }

// checkLedger checks each index entry against its record, and each summary
// against the entries.
func (v *verifier) checkLedger() error {
	l, err := v.openLedger(v.names, slog.New(rebuildWatch{v}))
	if err != nil {
		return fmt.Errorf("the store does not open: %w", err)
	}
	defer l.Close()
	v.Opens = true
	v.checkClaims(l)
	files := l.Store().Segments()
	c := entryCheck{verifier: v, ledger: l, files: files, recounts: make([]recount, len(files)), advance: v.bar.start("checking indexes", countReady(l))}
	for _, q := range l.Queues() {
		if err := l.Store().View(func(r *msgstore.Reader) error { return c.queue(r, q) }); err != nil {
			return err
		}
	}
	for i, file := range files {
		v.Summaries++
		if found := c.recounts[i]; found != (recount{refs: file.Refs, bytes: file.ReferencedBytes}) {
			v.report(v.pathOf(file), 0, fmt.Sprintf("its summary counts %d references to %d bytes, but the indexes hold %d to %d",
				file.Refs, file.ReferencedBytes, found.refs, found.bytes))
		}
	}
	// The engine's own counters are the net under the checks above.
	if mended, stats := l.Store().Stats().Mended, l.Stats(); v.FaultCount == v.definitionFaults && mended+stats.RebuiltIndexes+stats.LostMessages > 0 {
		return fmt.Errorf("reading mended %d bytes, rebuilt indexes %d times and lost %d messages", mended, stats.RebuiltIndexes, stats.LostMessages)
	}
	return nil
}

type entryCheck struct {
	*verifier
	ledger   *ledger.Ledger
	files    []msgstore.SegmentInfo
	recounts []recount
	advance  func(int64)
	refs     []msgstore.Ref
}

// badEntries are neighbours in one segment, which make one fault.
type badEntries struct {
	first  msgstore.Address
	reason string
	count  int64
}

func (c *entryCheck) queue(r *msgstore.Reader, q *ledger.Queue) error {
	var bad badEntries
	var queued int64
	err := eachReference(q, func(item *ledger.Item, purged bool) {
		c.advance(1)
		c.Entries++
		if !purged {
			queued++
		}
		addr := locate(item).Addr
		c.count(locate(item))
		if mended, found := c.ledger.CopyOf(item); found {
			c.count(mended)
			if _, err := r.Read(mended); err == nil {
				c.Mended++
				return
			}
		}
		reason := c.mismatch(r, q.ID(), item)
		if reason == "" || slices.Contains(c.damagedRecords[addr], q.ID()) {
			return
		}
		if bad.first.Segment() != addr.Segment() {
			c.reportEntries(q, bad)
			bad = badEntries{first: addr, reason: reason}
		}
		bad.count++
	})
	c.reportEntries(q, bad)
	q.Lock()
	defer q.Unlock()
	if ready := q.Ready().Count; err == nil && ready != queued {
		c.report(filepath.Join(c.data().Messages(), "index"), 0, fmt.Sprintf("the queue counts %d messages, but its index holds %d", ready, queued), q.ID())
	}
	return err
}

// count notes one reference to a record.
func (c *entryCheck) count(loc msgstore.Location) {
	if i, ok := fileOf(c.files, loc.Addr.Segment()); ok {
		c.recounts[i].refs++
		c.recounts[i].bytes += int64(loc.Size)
	}
}

func (c *entryCheck) reportEntries(q *ledger.Queue, bad badEntries) {
	if bad.count == 0 {
		return
	}
	file := msgstore.SegmentInfo{First: bad.first.Segment(), Last: bad.first.Segment()}
	if i, ok := fileOf(c.files, file.First); ok {
		file = c.files[i]
	}
	c.report(c.pathOf(file), bad.first, fmt.Sprintf("%s cannot be read from here on: %s", counted(bad.count, "message"), bad.reason), q.ID())
}

// mismatch says how an entry and its record disagree, if they do.
func (c *entryCheck) mismatch(r *msgstore.Reader, queue uint64, item *ledger.Item) string {
	record, err := r.Read(locate(item))
	if err != nil {
		if damage, ok := errors.AsType[*msgstore.DamageError](err); ok {
			return damage.Reason
		}
		return err.Error()
	}
	var m envelope.Envelope
	if records.RoleOf(record.Kind) != records.Message || !m.Decode(record.Payload) {
		return "the record is not a message"
	}
	c.refs = record.AppendRefs(c.refs[:0])
	i := slices.IndexFunc(c.refs, func(ref msgstore.Ref) bool {
		owner := records.Owner(ref.Owner)
		return owner.Queue() == queue && owner.Priority() == item.Priority && ref.Seq == item.Seq
	})
	switch {
	case i < 0:
		return "the record does not name this place in the queue"
	case c.refs[i].Tag != item.Tag():
		return "the record and its index entry differ in their expiry time"
	case len(m.Body) != int(item.BodySize):
		return "the record and its index entry differ in their body size"
	}
	return ""
}

// rebuildWatch turns the ledger's reports of rebuilt index blocks into faults.
// They come as early as recovery, so only its log can tell of them all.
type rebuildWatch struct{ *verifier }

func (rebuildWatch) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w rebuildWatch) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w rebuildWatch) WithGroup(string) slog.Handler                  { return w }

func (w rebuildWatch) Handle(_ context.Context, record slog.Record) error {
	attrs := map[string]string{}
	record.Attrs(func(a slog.Attr) bool {
		attrs[a.Key] = a.Value.String()
		return true
	})
	path := attrs["file"]
	if filepath.Ext(path) != ".idx" || w.damagedIndexes[path] {
		return nil
	}
	w.damagedIndexes[path] = true
	owner, err := strconv.ParseUint(attrs["owner"], 10, 64)
	w.report(path, 0, fmt.Sprintf("the index block at seq %s is damaged or missing; the broker can rebuild it from the log", attrs["from"]),
		records.Owner(owner).Queue())
	return err
}
