package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// preciseTimer sleeps on a timerfd. An idle Go runtime on Linux wakes its own timers up
// to a millisecond late, which a fixed-rate run would report as broker latency.
type preciseTimer struct {
	*os.File
	fd int // File.Fd would make reads block a thread
}

func newPreciseTimer() (preciseTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return preciseTimer{}, err
	}
	return preciseTimer{File: os.NewFile(uintptr(fd), "timerfd"), fd: fd}, nil
}

// sleep needs a positive duration: zero would disarm the timer.
func (t preciseTimer) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.Read(expirations[:])
	return err
}
