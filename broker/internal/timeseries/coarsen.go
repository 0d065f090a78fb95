package timeseries

import "slices"

// Frames grow wider as they age, and sooner if they would outgrow the budget.
//
// One number, the detail, sets the pace: a frame that is up to detail×w old may be
// w wide, for the least w of widths. At full detail that is 5 s for ten minutes,
// 30 s for an hour, 5 min for ten hours and 15 min beyond. Each new frame starts
// from there, and lowers the detail until all fit. Should the least detail not do,
// the oldest frames go.
//
// Age is counted in recorded time, so neither a gap nor a clock that leaps ahead
// ages anything. Frames are never merged across a gap, which would hide it.

// widths are in milliseconds, and each divides the next.
var widths = []int64{5_000, 30_000, 300_000, 900_000, 1_800_000, 3_600_000, 7_200_000}

const (
	fullDetail  = 120
	leastDetail = 2
)

func widthAt(age, detail int64) int64 {
	for _, width := range widths {
		if age < detail*width {
			return width
		}
	}
	return widths[len(widths)-1]
}

// withFrame returns the frames with a new one after them, within the limits.
func (p *past) withFrame(newest frame) []frame {
	frames := slices.Concat(p.frames, []frame{newest})
	moveBack(frames[:len(frames)-1], newest.start)
	for detail := int64(fullDetail); detail >= leastDetail; detail -= max(detail/8, 1) {
		frames = p.coarsen(frames, detail)
		if sizeOf(frames) <= p.budget {
			return frames
		}
	}
	dropped := 0
	for size := sizeOf(frames); size > p.budget; dropped++ {
		size -= frames[dropped].size()
	}
	return slices.Delete(frames, 0, dropped)
}

// moveBack has frames end by limit, after the clock was set back. Gaps close
// first, so a clock that leaps ahead and returns leaves the older frames where they were.
func moveBack(frames []frame, limit int64) {
	for i := len(frames) - 1; i >= 0 && frames[i].end > limit; i-- {
		f := &frames[i]
		f.start -= f.end - limit
		f.end = limit
		limit = f.start
	}
}

// coarsen merges and drops frames in place, as their ages ask.
func (p *past) coarsen(frames []frame, detail int64) []frame {
	var age int64
	for i := range frames {
		age += frames[i].end - frames[i].start
	}
	kept := frames[:0]
	for _, f := range frames {
		age -= f.end - f.start
		if age >= p.keep {
			continue
		}
		// The newest frame stays as it is: the series that it begins are not in byID yet.
		if n := len(kept); n > 0 && age > 0 && belongTogether(&kept[n-1], &f, widthAt(age, detail)) {
			kept[n-1] = p.builder.merge(&kept[n-1], &f, p.byID)
		} else {
			kept = append(kept, f)
		}
	}
	clear(frames[len(kept):])
	return kept
}

// belongTogether reports whether two frames touch, and end between the same multiples of width.
func belongTogether(older, newer *frame, width int64) bool {
	return older.end == newer.start && (older.end-1)/width == (newer.end-1)/width
}

func sizeOf(frames []frame) (size int) {
	for i := range frames {
		size += frames[i].size()
	}
	return size
}
