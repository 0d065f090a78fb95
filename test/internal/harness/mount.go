package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// MountTmpfs returns an empty file system of a size such as "64m". Mounting needs
// root. Call it before New, so that the broker has ended when it is unmounted.
func MountTmpfs(t testing.TB, size string) (dir string) {
	t.Helper()
	dir, err := mount(t, "-t", "tmpfs", "-o", "size="+size, "tmpfs")
	Check(t, err)
	return dir
}

// MountExt4 is MountTmpfs for a real file system, whose cached pages the kernel
// can take back. Its image is in memory, so syncs are quick. The error says that
// the machine lacks mkfs.ext4 or loop devices.
func MountExt4(t testing.TB, bytes int64) (dir string, err error) {
	t.Helper()
	size := strconv.FormatInt(bytes, 10)
	image := filepath.Join(MountTmpfs(t, size), "image")
	// Pages that exist already are not charged to the cgroup of whoever writes them.
	if err := command("fallocate", "--length", size, image); err != nil {
		return "", err
	}
	if err := command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "32768", "-J", "size=4", "-E", "nodiscard", image); err != nil {
		return "", err
	}
	return mount(t, "-o", "loop,noinit_itable", image)
}

func mount(t testing.TB, args ...string) (dir string, err error) {
	dir = t.TempDir()
	if err := command("mount", append(args, dir)...); err != nil {
		return "", err
	}
	t.Cleanup(func() { Check(t, command("umount", dir)) })
	return dir, nil
}

func command(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}
