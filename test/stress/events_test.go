//go:build linux && (tools || soak)

package stress

import (
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	idleSockets = descriptorCap + 50
	// idleTime outlasts the pause between checkpoints, which open files.
	idleTime = 1100 * time.Millisecond
)

func (r *run) perform(e event) {
	r.logf("%v", e)
	switch l := r.life.Load(); e.Kind {
	case kill:
		r.killed.Store(true)
		l.killed.Store(true)
		r.broker.Kill()
		r.startBroker()
		r.note(killedNode)
	case fillDisk:
		r.fillDisk(diskCap)
		r.filled = true
	case shrinkDisk:
		free, _, err := r.diskSpace()
		harness.Check(r.t, err)
		r.fillDisk(min(diskCap-r.keptSpace(), free) - workingSpace - 4<<20)
	case idleAMQP:
		r.holdSockets(l.url, wire.ProtocolHeader)
	case idleHTTP:
		r.holdSockets(l.httpURL, "GET /api/whoami HTTP/1.1\r\nHost: stress\r\n\r\n")
	}
	r.awaitBystander("after " + string(e.Kind))
}

// diskSpace sees the files that have lost their names too, unlike a walk of the directory.
func (r *run) diskSpace() (free, used int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(r.disk, &fs)
	return int64(fs.Bavail) * fs.Frsize, int64(fs.Blocks-fs.Bfree) * fs.Frsize, err
}

func (r *run) ballast() string { return filepath.Join(r.disk, "ballast") }

// fillDisk takes so many bytes or else every block that is free, as another program might.
func (r *run) fillDisk(most int64) {
	file, err := os.Create(r.ballast())
	harness.Check(r.t, err)
	defer file.Close()
	for step := int64(4 << 20); step >= 4096 && r.ballastSize < most; {
		switch err := unix.Fallocate(int(file.Fd()), 0, r.ballastSize, step); {
		case err == nil:
			r.ballastSize += step
		case errors.Is(err, unix.ENOSPC):
			step /= 2
		case !errors.Is(err, unix.EINTR):
			r.t.Fatal(err)
		}
	}
	r.logf("the ballast takes %d MiB", r.ballastSize>>20)
}

// holdSockets opens more sockets than the broker may have, greets it on each, and
// leaves them idle for a while.
func (r *run) holdSockets(target, greeting string) {
	u, err := url.Parse(target)
	harness.Check(r.t, err)
	r.floods.Add(1)
	defer r.floods.Add(1)
	var sockets []net.Conn
	for range idleSockets {
		socket, err := net.DialTimeout("tcp", u.Host, harness.Patience)
		if err != nil {
			continue // it may refuse, and await notices if it has exited
		}
		defer socket.Close()
		_, _ = socket.Write([]byte(greeting)) // or hang up
		sockets = append(sockets, socket)
	}
	r.sleep(idleTime)
	r.awaitBystander("beside idle sockets")
	served := 0
	for _, socket := range sockets {
		harness.Check(r.t, socket.SetReadDeadline(time.Now().Add(time.Millisecond)))
		if n, _ := socket.Read(make([]byte, 1)); n > 0 {
			served++
		}
	}
	r.logf("%d of %d idle sockets were served", served, idleSockets)
	if served < idleSockets {
		r.note(descriptorLimit)
	}
}
