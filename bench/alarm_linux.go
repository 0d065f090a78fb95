package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps on a timerfd. An idle Go runtime on Linux wakes its own timers up
// to a millisecond late, which a fixed-rate run would report as broker latency.
type alarm struct {
	*os.File
	fd int // File.Fd would make reads block a thread
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, err
	}
	return alarm{File: os.NewFile(uintptr(fd), "timerfd"), fd: fd}, nil
}

// sleep needs a positive duration: zero would disarm the timer.
func (a alarm) sleep(d time.Duration) error {
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := a.Read(expirations[:])
	return err
}
