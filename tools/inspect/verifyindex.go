package inspect

import (
	"context"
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
	if v.loose != nil {
		return nil
	}
	v.log = slog.New(rebuildWatch{v})
	if err := v.open(); err != nil {
		return fmt.Errorf("the store does not open: %w", err)
	}
	defer v.close()
	v.Opens = true
	if !v.running && !v.aside { // a broker has done so at its start
		v.checkClaims(v.Ledger)
	}
	c := entryCheck{verifier: v, recounts: map[uint64]recount{}, advance: v.bar.start("checking indexes", countReady(v.Ledger))}
	for _, q := range v.view.Queues() {
		if err := c.queue(q.ID()); err != nil {
			return err
		}
	}
	if v.openings > 1 { // the counts are not of one moment
		return nil
	}
	for _, file := range v.files {
		v.Summaries++
		if found := c.recounts[file.First]; found != (recount{refs: file.Refs, bytes: file.ReferencedBytes}) {
			v.report(v.pathOf(file), 0, fmt.Sprintf("its summary counts %d references to %d bytes, but the indexes hold %d to %d",
				file.Refs, file.ReferencedBytes, found.refs, found.bytes))
		}
	}
	// The engine's own counters are the net under the checks above. Bytes that a broker is writing over would fool them.
	mended, stats := v.Store().Stats().Mended, v.Stats()
	if !v.running && v.FaultCount == v.definitionFaults && mended+stats.RebuiltIndexes+stats.LostMessages > 0 {
		return fmt.Errorf("reading mended %d bytes, rebuilt indexes %d times and lost %d messages", mended, stats.RebuiltIndexes, stats.LostMessages)
	}
	return nil
}

type entryCheck struct {
	*verifier
	// recounts is by each file's first segment.
	recounts map[uint64]recount
	advance  func(int64)
	refs     []msgstore.Ref
	bad      badEntries
}

// badEntries are neighbours in one segment, which make one fault.
type badEntries struct {
	first  msgstore.Address
	reason string
	count  int64
}

func (c *entryCheck) queue(id uint64) error {
	var count int64
	err := c.eachQueued(id, func(m *queued) error {
		if !m.unapplied { // eachPurged has those
			count++
			c.entry(id, m)
		}
		return nil
	})
	if err == nil {
		err = c.eachPurgedRecord(id, func(m *queued) error {
			c.entry(id, m)
			return nil
		})
	}
	c.reportEntries(id)
	if err != nil {
		return err
	}
	q := c.Queue(id, true)
	q.Lock()
	defer q.Unlock()
	if ready := q.Ready().Count; c.openings == 1 && ready != count {
		c.report(filepath.Join(c.messages, "index"), 0, fmt.Sprintf("the queue counts %d messages, but its index holds %d", ready, count), id)
	}
	return nil
}

func (c *entryCheck) entry(queue uint64, m *queued) {
	c.advance(1)
	c.Entries++
	addr := locate(m.Item).Addr
	c.count(locate(m.Item))
	if m.mended {
		c.count(m.at)
		if m.record != nil {
			c.Mended++
			return
		}
	}
	reason := m.damage
	if m.record != nil {
		reason = c.mismatch(m.record, queue, m.Item)
	}
	if reason == "" || slices.Contains(c.damagedRecords[addr], queue) {
		return
	}
	if c.bad.first.Segment() != addr.Segment() {
		c.reportEntries(queue)
		c.bad = badEntries{first: addr, reason: reason}
	}
	c.bad.count++
}

// count notes one reference to a record.
func (c *entryCheck) count(loc msgstore.Location) {
	if i, ok := fileOf(c.files, loc.Addr.Segment()); ok {
		sum := c.recounts[c.files[i].First]
		c.recounts[c.files[i].First] = recount{refs: sum.refs + 1, bytes: sum.bytes + int64(loc.Size)}
	}
}

func (c *entryCheck) reportEntries(queue uint64) {
	bad := c.bad
	c.bad = badEntries{}
	if bad.count == 0 {
		return
	}
	file := msgstore.SegmentInfo{First: bad.first.Segment(), Last: bad.first.Segment()}
	if i, ok := fileOf(c.files, file.First); ok {
		file = c.files[i]
	}
	c.report(c.pathOf(file), bad.first, fmt.Sprintf("%s cannot be read from here on: %s", counted(bad.count, "message"), bad.reason), queue)
}

// mismatch says how an entry and its record disagree, if they do.
func (c *entryCheck) mismatch(record *msgstore.Record, queue uint64, item *ledger.Item) string {
	var m envelope.Envelope
	if records.RoleOf(record.Kind) != records.Message || !m.Decode(record.Payload) {
		return "the record is not a message"
	}
	seq := c.RecordedAs(queue, item)
	c.refs = record.AppendRefs(c.refs[:0])
	i := slices.IndexFunc(c.refs, func(ref msgstore.Ref) bool {
		owner := records.Owner(ref.Owner)
		return owner.Queue() == queue && owner.Priority() == item.Priority && ref.Seq == seq
	})
	switch {
	case i < 0:
		return "the record does not name this place in the queue"
	case c.refs[i].Tag != item.Tag() && seq == item.Seq: // a rewind starts the time to live again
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
