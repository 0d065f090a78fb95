package datadir

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

// maxSocketPath is the longest path that every supported kernel takes for a socket.
const maxSocketPath = 103

// The socket has a directory to itself, so that it is private from the moment it exists.
func (d Dir) controlDir() string { return filepath.Join(string(d), "control") }

// withSocket calls use with a path to the control socket that the kernel takes.
func (d Dir) withSocket(use func(path string) error) error {
	const name = "ctl.sock"
	// A leading @ would name an abstract socket, which any user can take or reach.
	if path := filepath.Join(d.controlDir(), name); len(path) <= maxSocketPath && path[0] != '@' {
		return use(path)
	}
	target, err := filepath.Abs(d.controlDir())
	if err != nil {
		return err
	}
	short, err := os.MkdirTemp("/tmp", "siltmq")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(short) }()
	if err := os.Symlink(target, filepath.Join(short, "d")); err != nil {
		return err
	}
	return use(filepath.Join(short, "d", name))
}

// ListenControl opens the socket that only the directory's owner can reach.
// The caller holds the lock, and calls remove after closing the listener.
func (d Dir) ListenControl() (l net.Listener, remove func() error, err error) {
	if err := os.Mkdir(d.controlDir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, nil, err
	}
	if err := os.Chmod(d.controlDir(), 0o700); err != nil {
		return nil, nil, err
	}
	err = d.withSocket(func(path string) error {
		_ = os.Remove(path) // left by a crash; if it stays, Listen says so
		l, err = net.Listen("unix", path)
		if err != nil {
			return err
		}
		if err := os.Chmod(path, 0o600); err != nil {
			return errors.Join(err, l.Close())
		}
		return nil
	})
	return l, func() error { return os.RemoveAll(d.controlDir()) }, err
}

// DialControl connects to the node that runs in the directory.
func (d Dir) DialControl(ctx context.Context) (conn net.Conn, err error) {
	err = d.withSocket(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}
