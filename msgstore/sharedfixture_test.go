package msgstore

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

const prefixKind = 9

// prefixIndex is a mapIndex with prefixes, which keeps what replay gives it.
type prefixIndex struct {
	*mapIndex
	seen *[]seenRecord
}

func (prefixIndex) IsPrefix(kind uint8) bool { return kind == prefixKind }

func (x prefixIndex) Replay(w *Writer, record *Record) error {
	*x.seen = append(*x.seen, see(record))
	if record.Damaged {
		return nil
	}
	return x.mapIndex.Replay(w, record)
}

// seenRecord is all that a caller can learn of a record.
type seenRecord struct {
	Location
	kind     uint8
	payload  string
	refs     []Ref
	sharedAt Address
	damaged  bool
}

func see(r *Record) seenRecord {
	return seenRecord{Location: r.Location, kind: r.Kind, payload: string(r.Payload), refs: r.AppendRefs(nil), sharedAt: r.SharedAt(), damaged: r.Damaged}
}

// sharing is a fixture with a prefixIndex.
type sharing struct {
	*fixture
	replayed []seenRecord
}

func openSharing(tb testing.TB, dir string, options Options) *sharing {
	tb.Helper()
	s, err := Open(dir, options)
	noError(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	f := &sharing{fixture: &fixture{Store: s, tb: tb, refs: &mapIndex{}, payloads: map[uint64][]byte{}}}
	noError(tb, s.Recover(prefixIndex{mapIndex: f.refs, seen: &f.replayed}))
	return f
}

func fakeSharing(tb testing.TB, compression Compression) *sharing {
	options := manualOn(fakedisk.New(1))
	options.Compression = compression
	options.Formats = &formatGate{allows: true}
	return openSharing(tb, "/store", options)
}

// on opens what f has left on a disk.
func (f *sharing) on(files disk.FS, readOnly bool) *sharing {
	f.tb.Helper()
	options := f.options
	options.FS = files
	options.ReadOnly = readOnly
	next := openSharing(f.tb, f.dir, options)
	next.payloads = f.payloads
	return next
}

// body is a payload and its aliases so far.
type body struct {
	SharedPayload
	seq     uint64
	aliases []stored
	// prefix is the one before the payload.
	prefix Location
}

func (f *sharing) newBody(content []byte) *body {
	b := &body{seq: uint64(len(f.payloads))}
	f.payloads[b.seq] = content
	return b
}

func (f *sharing) flush(size int, write func(*Writer)) {
	f.tb.Helper()
	w := f.Lock()
	defer w.Unlock()
	noError(f.tb, w.Reserve(size))
	write(w)
	_, err := w.Flush()
	noError(f.tb, err)
}

// share flushes an alias for some owners, after a prefix and the payload if the segment lacks that.
func (f *sharing) share(b *body, firstOwner, owners int, volatile bool) stored {
	f.tb.Helper()
	var record stored
	for owner := range owners {
		record.refs = append(record.refs, Ref{Owner: uint64(firstOwner + owner), Seq: b.seq, Volatile: volatile})
	}
	content := f.payloads[b.seq]
	f.flush(RecordSize(8, 0)+RecordSize(len(content), 0)+AliasSize(owners), func(w *Writer) {
		if !w.Has(&b.SharedPayload) {
			b.prefix = w.Append(prefixKind, nil, noise(int(b.seq), 8))
			w.AppendPayload(&b.SharedPayload, content[:1], content[1:])
		}
		record.Location = w.AppendAlias(fixtureKind, record.refs, &b.SharedPayload)
		for _, ref := range record.refs {
			f.refs.held[ref] = record.Location
		}
	})
	b.aliases = append(b.aliases, record)
	return record
}

// fanOut writes bodies of 1,000 bytes, and has each group of owners come for all of them in turn.
func (f *sharing) fanOut(count, groups, owners int) (bodies []*body) {
	for range count {
		bodies = append(bodies, f.newBody(prose(len(f.payloads), 1000)))
	}
	for group := range groups {
		for _, b := range bodies {
			f.share(b, group*owners, owners, false)
		}
	}
	return bodies
}

// endSegment lets GC at all that was written.
func (f *sharing) endSegment() { f.drop(f.put(make([]byte, fixtureSegment), 1)) }

func (f *sharing) scanAll() (seen []seenRecord) {
	noError(f.tb, f.View(func(r *Reader) error {
		return r.Scan(0, func(record *Record) bool {
			seen = append(seen, see(record))
			return true
		})
	}))
	return seen
}

func (f *sharing) salvageAll() (seen []seenRecord, faults []Fault) {
	salvage, err := OpenSalvage(f.dir, Options{FS: f.fake().Kill()})
	noError(f.tb, err)
	noError(f.tb, salvage.Walk(0, SalvageVisitor{
		Fault:    func(fault Fault) { faults = append(faults, fault) },
		Progress: func(int64) {},
		Record: func(_ string, record *Record) error {
			seen = append(seen, see(record))
			return nil
		},
	}))
	return seen, faults
}

// storedIn lists the records of the first file that are of a form and a kind.
func (f *sharing) storedIn(form form, kind uint8) (found []Address) {
	noError(f.tb, f.walkFile(f.files.segments[0], &walk{to: noEnd, stored: true, visit: func(record *Record) error {
		if record.form == form && record.Kind == kind {
			found = append(found, record.Addr)
		}
		return nil
	}}))
	return found
}

// wantRest fails if GC goes on copying, or would measure a file again.
func (f *sharing) wantRest() {
	f.tb.Helper()
	f.wantNoMoreCopying()
	if run, _ := f.plan(map[*segment]bool{}, packRoom{ordinary: 1 << 30, borrowed: 1 << 30, utmost: 1 << 30}); run != nil {
		f.tb.Fatalf("GC would go on with %s: %+v", run[0].name(), run[0].summary)
	}
}
