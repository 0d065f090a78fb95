//go:build !linux

package bench

import "time"

// preciseTimer sleeps on the runtime's timers.
type preciseTimer struct{}

func newPreciseTimer() (preciseTimer, error) { return preciseTimer{}, nil }

func (preciseTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (preciseTimer) Close() error { return nil }
