package timeseries

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Counters is how many counters a series has.
const Counters = 7

// Key names a series.
type Key uint64

// Update is the news of one series.
type Update struct {
	// Level is an amount in two parts, such as ready and unacknowledged messages.
	Level [2]int64
	// Unknown makes a gap in the series, until an update without it.
	Unknown bool
	// Growth is what the counters have gained since the last update.
	Growth [Counters]int64
}

// Options are the limits of a Store, and its file if it is to have one.
type Options struct {
	// Keep is how much recorded time is kept.
	Keep time.Duration
	// Budget is the most bytes that the past may take. The latest values come on top.
	Budget int

	FS   disk.FS
	Path string
	// TakeRoom sets bytes of the disk aside until they are written, if it can spare them.
	TakeRoom func(bytes int64) (release func(), ok bool)
	Logger   *slog.Logger
}

// Store is a set of series. Read is for any goroutine, and the other methods for
// one: Await, then any number of Set and Forget before each Commit, and Close last.
type Store struct {
	// mu guards the past, which only the recording goroutine changes.
	mu sync.RWMutex
	*past
	// commits counts the calls of Commit.
	commits uint64

	pending record
	// changes are many times the size of their frame, so only their number is kept between commits.
	changes     []entry
	lastChanges int
	// file is nil for a Store that has none.
	file *file
}

// past is all that a Store knows.
type past struct {
	keep   int64
	budget int

	byKey   map[Key]*series
	byID    map[uint64]*series
	lastID  uint64
	frames  []frame
	builder builder
}

type series struct {
	key    Key
	id     uint64
	latest row
}

type entry struct {
	id     uint64
	change row
}

func newPast(o *Options) *past {
	return &past{keep: o.Keep.Milliseconds(), budget: o.Budget, byKey: map[Key]*series{}, byID: map[uint64]*series{}}
}

// Open returns an empty Store at once, and begins to read its file.
func Open(o Options) *Store {
	s := &Store{past: newPast(&o)}
	if o.FS != nil {
		s.file = startFile(s, o)
	}
	return s
}

// Await takes over what the file holds. If giveUp closes first, the Store
// stays empty, and replaces the file once the disk answers.
func (s *Store) Await(giveUp <-chan struct{}) {
	if s.file == nil {
		return
	}
	if loaded := s.file.await(giveUp); loaded != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.past = loaded
	}
}

// Set updates a series, at most once for each Commit. One that has only ever been zero is not stored.
func (s *Store) Set(key Key, u Update) {
	var change row
	copy(change[:], u.Growth[:])
	now := level{u.Level[0], u.Level[1], 0}
	if u.Unknown {
		now[2] = 1
	}
	known := s.byKey[key]
	if known != nil && s.pending.forgotten[known.id] {
		known = nil
	}
	if known != nil {
		now = now.minus(known.latest.level())
	}
	copy(change[levelAt:], now[:])
	if change == (row{}) {
		return
	}
	if known == nil {
		s.lastID++
		known = &series{key: key, id: s.lastID}
		s.pending.born = append(s.pending.born, *known)
	}
	if s.changes == nil {
		s.changes = make([]entry, 0, s.lastChanges)
	}
	s.changes = append(s.changes, entry{id: known.id, change: change})
}

// Forget removes a series and its past. A Set that follows begins a new one.
func (s *Store) Forget(key Key) {
	if known := s.byKey[key]; known != nil {
		s.pending.forget(known.id)
	}
}

// ForgetAllBut forgets the series whose keys are not in a set.
func (s *Store) ForgetAllBut(keys map[Key]bool) {
	for key := range s.byKey {
		if !keys[key] {
			s.Forget(key)
		}
	}
}

// Commit records the updates as those of the time after start and up to end, in
// Unix milliseconds. If start is later than the last end, the time between is a gap.
func (s *Store) Commit(start, end int64) {
	slices.SortFunc(s.changes, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
	for i := range s.changes {
		s.builder.add(s.changes[i].id, &s.changes[i].change)
	}
	r := s.pending
	r.frame = s.builder.finish(start, end)
	s.pending = record{}
	s.lastChanges = len(s.changes)
	s.changes = nil

	frames := s.withFrame(r.frame)
	s.mu.Lock()
	s.update(&r)
	s.frames = frames
	s.commits++
	s.mu.Unlock()
	if s.file != nil {
		s.file.offer(s.commits, &r)
	}
}

// update brings the latest values up to the end of a record.
func (p *past) update(r *record) {
	for id := range r.forgotten {
		if gone := p.byID[id]; gone != nil {
			delete(p.byID, id)
			delete(p.byKey, gone.key)
		}
	}
	for _, born := range r.born {
		p.byKey[born.key] = &born
		p.byID[born.id] = &born
		p.lastID = max(p.lastID, born.id)
	}
	for c := newCursor(r.frame.entries); c.next(); {
		p.lastID = max(p.lastID, c.id)
		if changed := p.byID[c.id]; changed != nil {
			changed.latest.apply(&c.change)
		}
	}
}

// Close lets the file catch up, unless giveUp closes first.
func (s *Store) Close(giveUp <-chan struct{}) {
	if s.file != nil {
		s.file.close(giveUp)
	}
}
