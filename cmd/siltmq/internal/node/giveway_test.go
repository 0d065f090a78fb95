package node

import (
	"testing"
	"time"
)

// The disk is modelled as the store behaves: what gives way is free two seconds later.
func TestKeptMessagesGiveWayBeforeTheDiskFills(t *testing.T) {
	const segment, tick = 16 << 20, 100 * time.Millisecond
	for _, c := range []struct{ rate, sharers int64 }{{1 << 20, 1}, {50 << 20, 1}, {800 << 20, 1}, {50 << 20, 10}} {
		headroom := 60*c.rate + 4*segment
		disk := headroom
		var kept int64
		freeing := map[int]int64{}
		now := 0
		w := wayGiver{segmentSize: segment, giveWay: func(bytes int64) bool {
			freed := min(bytes/c.sharers, kept)
			kept -= freed
			freeing[now+20] += freed
			return freed > 0
		}}
		for ; now < 6000; now++ {
			kept += c.rate / 10
			headroom += freeing[now] - c.rate/10
			w.observe(time.Unix(1, 0).Add(time.Duration(now)*tick), headroom)
			if headroom < 0 || now > 1200 && kept < disk/min(c.sharers+1, 4) {
				t.Fatalf("%+v: after %d ticks, %d of %d bytes are kept, with %d of headroom", c, now, kept, disk, headroom)
			}
		}
	}
}
