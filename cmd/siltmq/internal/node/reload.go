package node

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"time"
)

// Certificates and secrets are reloaded when their files change.
//
// The files are read by name at each poll and compared by content. That sees every
// way to replace them, such as Kubernetes' swap of a symbolic link above them, which
// an inotify watch on the file would miss. A change counts once two polls in a row
// find the same content, so that a file is not taken half written, nor a certificate
// just before its key. Each content is tried once, so a bad one is logged once.

const pollPeriod = time.Second

// fingerprint stands for the content of some files.
type fingerprint [sha256.Size]byte

// reloader follows files that are loaded together.
type reloader struct {
	paths []string
	// reload reads the files and logs the outcome.
	reload func()

	mu sync.Mutex
	// tried is what was last loaded or refused, and polled what the last poll found.
	tried, polled fingerprint
}

// newReloader must come before the first load, so that no later change is missed.
func newReloader(reload func(), paths ...string) *reloader {
	r := &reloader{paths: paths, reload: reload}
	r.tried = r.read()
	return r
}

func (r *reloader) read() fingerprint {
	hash := sha256.New()
	for _, path := range r.paths {
		var content []byte
		// A pipe gives its content only once, and may block.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			content, _ = os.ReadFile(path) // reload reports a file that cannot be read
		}
		_, _ = fmt.Fprintf(hash, "%d:%s", len(content), content) // a hash never fails
	}
	return fingerprint(hash.Sum(nil))
}

func (r *reloader) poll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.read()
	settled := found == r.polled
	r.polled = found
	if settled && found != r.tried {
		r.tried = found
		r.reload()
	}
}

// force reloads at once, whether or not the files have changed.
func (r *reloader) force() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tried = r.read()
	r.reload()
}

// keepPolling polls r until the node stops.
func (n *node) keepPolling(r *reloader) {
	n.repeat(func() time.Duration {
		r.poll()
		return pollPeriod
	})
}
