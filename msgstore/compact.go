package msgstore

import (
	"errors"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	unfinishedSuffix = ".tmp"
	// packWriteSize is written and synced at a time, so that the log's own
	// syncs never queue behind much.
	packWriteSize = 1 << 20
)

// compact replaces a run of neighbours by one pack of their live records.
func (s *Store) compact(run []*segment, snapshot Snapshot, pace *pacer) error {
	pack := &segment{
		first:       run[0].first,
		last:        run[len(run)-1].last,
		packed:      true,
		compression: s.options.Compression,
	}
	path := s.files.path(pack)
	found, err := s.writePack(path+unfinishedSuffix, pack, run, snapshot, pace)
	// Only a lone pack keeps its name. The walk has just read all of it.
	sameName := s.files.path(run[0]) == path
	var aside string
	if err == nil && sameName && run[0].damage.found.Load() {
		aside, err = s.copyAside(run[0])
	}
	if err == nil {
		err = s.fs.Rename(path+unfinishedSuffix, path)
	}
	if err != nil {
		_ = s.fs.Remove(path + unfinishedSuffix) // or else start-up does
		if aside != "" {
			_ = s.fs.Remove(aside) // the original is still in use
		}
		return err
	}
	if err := s.fs.SyncDir(s.files.dir); err != nil {
		return s.fail(err)
	}
	if sameName {
		damaged := run[0].markGone()
		if damaged && aside != "" {
			s.noteSetAside(run[0], aside)
		}
	}

	freed := -pack.size.Load()
	s.mu.Lock()
	for _, g := range run {
		pack.add(&g.summary)
		pack.checkpointed.refs += g.checkpointed.refs
		pack.checkpointed.weight += g.checkpointed.weight
		freed += g.size.Load()
	}
	pack.setMeasured(found)
	pack.changedAt = time.Now()
	s.checkPack(pack, run)
	unused := s.files.replace(run, pack)
	s.writer.released = nil
	s.mu.Unlock()
	unmap(unused)

	s.counters.compacted.Add(int64(len(run)))
	s.counters.freed.Add(max(freed, 0))
	if sameName {
		return nil // the rename has removed the old pack
	}
	return s.dispose(run)
}

// writePack writes and syncs the live records of run at path, and fills in the sizes of pack.
func (s *Store) writePack(path string, pack *segment, run []*segment, snapshot Snapshot, pace *pacer) (total measurement, err error) {
	f, err := s.createPack(path, run)
	if err != nil {
		return total, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	w := packWriter{file: f, pace: pace, table: packTable{compression: pack.compression, salt: s.salt}}
	w.mayTrim = sync.OnceValue(s.allowsNewFormat)
	for _, g := range run {
		found, err := s.walkLive(g, snapshot, pace, w.add)
		if err != nil {
			return total, err
		}
		total.weight += found.weight
		total.prefixes += found.prefixes
	}
	total.live = w.table.used
	w.endBlock()
	w.out = w.table.append(w.out)
	err = w.write()
	pack.size.Store(w.written)
	pack.used.Store(w.table.used)
	s.counters.copied.Add(w.written)
	return total, err
}

// packWriter gathers records into blocks, and blocks into writes.
type packWriter struct {
	file       disk.File
	pace       *pacer
	table      packTable
	block, out []byte
	first      Address // in block
	written    int64
	mayTrim    func() bool
}

// add appends a record with the encoded references in keep, or with all of its
// own if the store may not use the format for trimmed records.
func (w *packWriter) add(record *Record, keep []byte) error {
	if len(keep) < len(record.refs) && !w.mayTrim() {
		keep = record.refs
	}
	size := record.sizeWith(keep)
	if len(w.block)+size > packBlockSize {
		w.endBlock()
	}
	if len(w.block) == 0 {
		w.first = record.Addr
	}
	w.block = w.table.salt.appendPacked(w.block, record, keep)
	w.table.used += int64(size)
	w.table.trimmed = w.table.trimmed || size != int(record.Size)
	if len(w.out) >= packWriteSize {
		if err := w.write(); err != nil {
			return err
		}
	}
	return w.pace.spend(int64(size))
}

func (w *packWriter) endBlock() {
	if len(w.block) == 0 {
		return
	}
	at := len(w.out)
	entry := packEntry{first: w.first, offset: w.written + int64(at)}
	w.out, entry.compression = w.table.compression.compress(w.out, w.block)
	w.out = seal(w.out, at)
	w.table.blocks = append(w.table.blocks, entry)
	w.block = w.block[:0]
}

func (w *packWriter) write() error {
	if _, err := w.file.WriteAt(w.out, w.written); err != nil {
		return err
	}
	w.written += int64(len(w.out))
	w.out = w.out[:0]
	return w.file.Sync()
}

// pacer spreads GC's work over time, and ends it when the store closes.
type pacer struct {
	store *Store
	since time.Time
	spent int64
}

func (p *pacer) spend(bytes int64) error {
	const step = 256 << 10
	p.spent += bytes
	if p.spent < step {
		return nil
	}
	s := p.store
	seconds := float64(p.spent) / float64(s.options.GCRate)
	wait := time.Duration(seconds*float64(time.Second)) - time.Since(p.since)
	if s.options.Manual || s.collectBehind.Load() {
		wait = 0
	}
	select {
	case <-s.closing:
		return ErrClosed
	case <-time.After(wait):
	}
	p.since = time.Now()
	p.spent = 0
	return nil
}
