package clusterbackup

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// Stage is where a node keeps a restore until it switches to it.
type Stage struct {
	dir     datadir.Dir
	log     *slog.Logger
	restart func()

	mu    sync.Mutex
	state standing
	// switched says that this run is ending, since the restore is committed.
	switched bool
}

// standing is how far a node is into a restore.
type standing struct {
	// Ready is the id of the cluster that it could switch to.
	Ready string `json:",omitempty"`
	// Receiving says that a part is on its way in.
	Receiving bool `json:",omitempty"`
	// Committing says that it is asking whether all are ready, or has switched.
	Committing bool `json:",omitempty"`
}

var errBusy = errors.New("another restore is under way")

// OpenStage must come before a locked directory's files are opened, since it finishes a restore
// that was committed. restart is called after the next commit. It must not block.
func OpenStage(dir datadir.Dir, log *slog.Logger, restart func()) (*Stage, error) {
	ready, err := dir.ResumeRestore(disk.OS, func(replaced datadir.Dir) bool {
		state, err := meta.ReadLocal(replaced.Definitions())
		if errors.Is(err, fs.ErrNotExist) || err == nil && state.Total(meta.KindQueue) == 0 {
			return false
		}
		log.Error("a queue was declared just as the restore was committed; what the node had is kept in a directory replaced-TIME", "in", string(dir))
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("cannot go on with the restore in %s: %w", dir.Incoming(), err)
	}
	if ready != "" {
		log.Warn("a restore has reached this node and was not finished; run it again, or delete its directory", "directory", string(dir.Incoming()))
	}
	return &Stage{dir: dir, log: log, restart: restart, state: standing{Ready: ready}}, nil
}

func (s *Stage) standing() standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// begin sets one of the state's two flags, unless either is set.
func (s *Stage) begin(flag *bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Receiving || s.state.Committing {
		return errBusy
	}
	*flag = true
	return nil
}

// end clears it again, unless the node has switched.
func (s *Stage) end(flag *bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.switched {
		*flag = false
	}
}

// discard empties the stage.
func (s *Stage) discard() error {
	s.mu.Lock()
	switched := s.switched
	if !switched {
		s.state.Ready = ""
	}
	s.mu.Unlock()
	if switched {
		return errBusy
	}
	return s.dir.DiscardRestore(disk.OS)
}

func (s *Stage) markReady(cluster string) error {
	if err := s.dir.MarkRestoreReady(disk.OS, cluster); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Ready = cluster
	return nil
}

// switchTo commits the restore, if it is the one that makes cluster, and has the node restart.
// It calls committed in between.
func (s *Stage) switchTo(cluster string, committed func()) (isOwn bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.Ready != cluster {
		return false, nil
	}
	if s.switched {
		return true, nil
	}
	// Even a commit that fails may count, and the next start finds out.
	s.switched = true
	s.state.Committing = true
	err = s.dir.CommitRestore(disk.OS)
	if err != nil {
		s.log.Error("could not switch to the restored data", "error", err)
	} else {
		committed()
	}
	s.log.Info("restarting with the restored data")
	s.restart()
	return true, err
}

// Superseded is for cluster.Config. A member of the cluster that this node is ready for
// exists only once the restore has been committed, so its call is the order to switch.
func (s *Stage) Superseded(cluster string) bool {
	isOwn, _ := s.switchTo(cluster, func() {}) // it is logged, and the member calls again
	return isOwn
}
