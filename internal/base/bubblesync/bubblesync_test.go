package bubblesync

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimePassesWhileGoroutinesWaitForALock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu RWMutex
		var running WaitGroup
		start := time.Now()
		for range 3 {
			running.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				time.Sleep(time.Second)
			})
		}
		synctest.Wait()
		for range 3 {
			running.Go(func() {
				mu.RLock()
				defer mu.RUnlock()
				time.Sleep(time.Second)
			})
		}
		running.Wait()
		if took := time.Since(start); took != 4*time.Second {
			t.Errorf("three writers in turn and three readers together took %v", took)
		}
	})
}

func TestPauseStopsChildrenAndTimersOfOneProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := func(p *Process) *atomic.Int32 {
			var mu Mutex
			var steps atomic.Int32
			step := func() {
				mu.Lock()
				defer mu.Unlock()
				steps.Add(1)
			}
			p.Go(func() {
				step()
				time.AfterFunc(time.Second, step)
				go func() {
					time.Sleep(2 * time.Second)
					step()
				}()
			})
			return &steps
		}
		p := NewProcess("paused")
		stopped, going := start(p), start(NewProcess("other"))
		synctest.Wait()
		p.Pause()
		time.Sleep(time.Minute)
		if stopped.Load() != 1 || going.Load() != 3 {
			t.Errorf("the paused process took %d steps, and the other %d", stopped.Load(), going.Load())
		}
		p.Resume()
		synctest.Wait()
		if stopped.Load() != 3 {
			t.Errorf("the resumed process took %d steps", stopped.Load())
		}
	})
}
