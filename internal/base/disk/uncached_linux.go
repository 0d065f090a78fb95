package disk

import "golang.org/x/sys/unix"

// BypassCache reports whether reads now go to the device. They must then be aligned.
func (f osFile) BypassCache() bool {
	err := f.control("bypass the cache", func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT)
		return err
	})
	return err == nil
}

func (f osFile) dropCache() {
	_ = f.control("drop the cache", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) }) // it is only advice
}
