package disk

import "golang.org/x/sys/unix"

// BypassCache reports whether reads now leave the cache alone. Pages that are in it are still read from there.
func (f osFile) BypassCache() bool {
	err := f.control("bypass the cache", func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1)
		return err
	})
	return err == nil
}
