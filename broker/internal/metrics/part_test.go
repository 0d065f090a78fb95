package metrics

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPartThatHangsGivesItsLastReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := make(chan int, 1)
		p := part[int]{read: func() int { return <-disk }}
		want := func(reading int, stale bool, wait time.Duration) {
			t.Helper()
			start := time.Now()
			p.begin()
			got, isStale := p.await()
			if took := time.Since(start); *got != reading || isStale != stale || took != wait {
				t.Fatalf("got %d (stale: %t) after %v, want %d (%t) after %v", *got, isStale, took, reading, stale, wait)
			}
		}
		disk <- 1
		want(1, false, 0)
		want(1, true, scrapePatience)
		want(1, true, 0) // it neither waits again, nor starts another reading
		disk <- 2
		synctest.Wait()
		disk <- 3
		want(3, false, 0)
	})
}
