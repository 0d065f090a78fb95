package timeseries

// Point is a series at one time.
type Point struct {
	UnixMilli int64
	// Level is the one with the highest sum since the point before, so that no
	// peak falls between two points.
	Level [2]int64
	// Counts are all the growth since the series began. Within a frame they grow evenly.
	Counts [Counters]int64
}

// Read returns the points of a series at the given times, which must fall. The
// last time only bounds the point before it, and points in a gap are left out.
// A series is zero wherever nothing else is known of it.
func (s *Store) Read(key Key, times []int64) []Point {
	var w walk
	s.mu.RLock()
	w.frames = s.frames
	if known := s.byKey[key]; known != nil {
		w.id = known.id
		w.values = known.latest
	}
	s.mu.RUnlock()
	w.enter()

	points := make([]Point, 0, len(times))
	for i := 1; i < len(times); i++ {
		if p, known := w.point(times[i], times[i-1]); known {
			points = append(points, p)
		}
	}
	return points
}

// Level returns that of a series' last committed update, even if that was Unknown.
func (s *Store) Level(key Key) [2]int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	known := s.byKey[key]
	if known == nil {
		return [2]int64{}
	}
	latest := known.latest.level()
	return [2]int64{latest[0], latest[1]}
}

// walk follows one series back in time.
type walk struct {
	id uint64
	// frames are those not yet passed. The last has change, and ends with values.
	frames         []frame
	values, change row
}

func (w *walk) frame() *frame { return &w.frames[len(w.frames)-1] }

func (w *walk) enter() {
	if w.id != 0 && len(w.frames) > 0 {
		w.change = w.frame().find(w.id)
	}
}

func (w *walk) back() {
	w.values.undo(&w.change)
	w.frames = w.frames[:len(w.frames)-1]
	w.enter()
}

// point sums up the time after from and up to to.
func (w *walk) point(from, to int64) (p Point, known bool) {
	for len(w.frames) > 0 && w.frame().start >= to {
		w.back()
	}
	if len(w.frames) == 0 {
		return Point{}, false
	}
	f := w.frame()
	toCome := float64(max(f.end-to, 0)) / float64(f.end-f.start)
	for i := range p.Counts {
		p.Counts[i] = w.values[i] - int64(toCome*float64(w.change[i]))
	}
	highest := level{0, 0, 1}
	for len(w.frames) > 0 && w.frame().end > from {
		if peak := w.values.level().plus(w.change.peak()); peak.above(highest) {
			highest = peak
		}
		if w.frame().start < from {
			break // the next point has a part of this frame too
		}
		w.back()
	}
	p.UnixMilli = to
	p.Level = [2]int64{highest[0], highest[1]}
	return p, highest[2] == 0
}
