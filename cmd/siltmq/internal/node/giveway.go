package node

import "time"

const (
	// giveWayLead is how long before the disk alarm kept messages start to give way. A checkpoint
	// and GC come between that and the free space.
	giveWayLead = 6 * time.Second
	// giveWayPause lets one round take effect before the next is sized, unless half of the margin is gone.
	giveWayPause = 2500 * time.Millisecond
	urgentPause  = 500 * time.Millisecond
	// leastMargin is the headroom, in segments, that kept messages leave even on an idle node.
	leastMargin = 2
)

// wayGiver has the messages that are kept for a rewind or an undo make room before the disk alarm would go off.
type wayGiver struct {
	segmentSize int64
	// giveWay is the broker's.
	giveWay func(bytes int64) bool

	// rate is how fast the disk has lately filled at most, in bytes a second, as of a reading.
	rate         float64
	readAt       time.Time
	readHeadroom int64

	gaveAt time.Time
	// rounds counts those in a row.
	rounds int
}

// observe takes a reading of the disk's headroom, and reports whether kept messages have begun to give way.
func (w *wayGiver) observe(now time.Time, headroom int64) (began bool) {
	w.measure(now, headroom)
	margin := leastMargin*w.segmentSize + int64(w.rate*giveWayLead.Seconds())
	pause := giveWayPause
	if headroom < margin/2 {
		pause = urgentPause
	}
	if now.Sub(w.gaveAt) < pause {
		return false
	}
	if headroom >= margin {
		w.rounds = 0
		return false
	}
	// Queues may share the messages that they keep, so a round can free less than it gives up.
	wanted := (margin + margin/2 - headroom) << min(w.rounds, 10)
	w.gaveAt = now
	if !w.giveWay(wanted) {
		w.rounds = 0
		return false
	}
	w.rounds++
	return w.rounds == 1
}

func (w *wayGiver) measure(now time.Time, headroom int64) {
	const period = 500 * time.Millisecond
	elapsed := now.Sub(w.readAt)
	if elapsed < period {
		return
	}
	if !w.readAt.IsZero() { // what GC frees must not hide the publishers, so the rate falls only slowly
		w.rate = max(float64(w.readHeadroom-headroom)/elapsed.Seconds(), w.rate*0.8)
	}
	w.readAt = now
	w.readHeadroom = headroom
}
