package inspect

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// privateFile returns a new file, and a path that opens it until it is closed.
// It is in memory, since a container may have no other place to write.
func privateFile() (f *os.File, path string, err error) {
	fd, err := unix.MemfdCreate("siltmq", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, "", os.NewSyscallError("memfd_create", err)
	}
	path = fmt.Sprint("/proc/self/fd/", fd)
	return os.NewFile(uintptr(fd), path), path, nil
}
