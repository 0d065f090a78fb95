package backupset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backup"
)

// Target is a directory that is locked for one backup.
type Target struct {
	dir   directory
	lock  io.Closer
	plan  Plan
	parts map[string]*backup.Target
}

// Summary says how far a backup has come.
type Summary struct {
	Cut
	// Nodes has the members that are not missing, in order.
	Nodes []backup.Summary
}

// Open takes a directory that is missing, empty or an earlier backup of the planned cluster.
func Open(files disk.FS, path string, plan Plan) (*Target, error) {
	if err := files.MkdirAll(path); err != nil {
		return nil, err
	}
	t := &Target{dir: directory{files: files, path: path}, plan: plan, parts: map[string]*backup.Target{}}
	lock, earlier, err := t.dir.open()
	if err != nil {
		return nil, err
	}
	t.lock = lock
	if err := cmp.Or(t.checkContents(), t.checkEarlier(earlier)); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	for _, m := range plan.Members {
		if m.Missing != "" {
			continue
		}
		part, err := backup.Open(files, string(t.dir.partOf(m.Name)))
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		t.parts[m.Name] = part
	}
	return t, nil
}

func (t *Target) checkContents() error {
	entries, err := t.dir.files.List(t.dir.path)
	for _, e := range entries {
		if !isPart(e) && !slices.Contains([]string{manifestName, nextManifestName + ".tmp", "lost+found"}, e.Name) {
			return fmt.Errorf("%s holds %s, which is no part of a cluster's backup; give an empty directory or an earlier one", t.dir.path, e.Name)
		}
	}
	return err
}

// checkEarlier refuses to write over what may be the only copy of some messages.
func (t *Target) checkEarlier(earlier *manifest) error {
	if earlier == nil {
		return nil
	}
	if earlier.Cluster != t.plan.Cluster {
		return fmt.Errorf("%s holds the backup of another cluster, and was left as it is; back up to another directory", t.dir.path)
	}
	for _, m := range t.plan.Members {
		if _, has := earlier.Parts[m.Name]; has && m.Missing != "" {
			return fmt.Errorf("the backup in %s has node %s, which this one would lack, and was left as it is; back up to another directory", t.dir.path, m.Name)
		}
	}
	return nil
}

// Request reads the earlier backup, and tells progress how many bytes it has read.
func (t *Target) Request(progress func(read int64)) (Request, error) {
	request := Request{Version: Version, Nodes: map[string]backup.Request{}}
	var total int64
	for _, m := range t.plan.Members {
		if m.Missing != "" {
			request.Missing = append(request.Missing, m.Name)
			continue
		}
		before := total
		held, err := t.parts[m.Name].Request(func(read int64) {
			total = before + read
			progress(total)
		})
		if err != nil {
			return Request{}, err
		}
		request.Nodes[m.Name] = held
	}
	return request, nil
}

// Receive stores the answer to the Request, and commits it if every member's part is whole.
// Calls of progress do not overlap, and it must not keep what it is given.
func (t *Target) Receive(answer io.Reader, progress func(Summary)) (Summary, error) {
	m := &manifest{Parts: map[string]part{}}
	if err := ReadMessage(answer, &m.Cut); err != nil {
		return Summary{}, fmt.Errorf("%w: %w", backup.ErrCutOff, err)
	}
	isPlanned := func(got, want Member) bool {
		return got.Name == want.Name && (got.Missing == "") == (want.Missing == "")
	}
	if m.Cluster != t.plan.Cluster || !slices.EqualFunc(m.Members, t.plan.Members, isPlanned) {
		return Summary{}, errors.New("the answer is of other nodes than were asked for")
	}
	summary, err := t.stage(answer, m, progress)
	if err != nil {
		return summary, err
	}
	// Even a commit that fails may count, so the staged files stay from here on.
	err = t.dir.commit(m)
	for name, part := range t.parts {
		err = errors.Join(err, part.Unlock())
		delete(t.parts, name)
	}
	if err != nil {
		return summary, err
	}
	return summary, t.dir.finish()
}

// stage fills in m's parts.
func (t *Target) stage(answer io.Reader, m *manifest, progress func(Summary)) (Summary, error) {
	summary := Summary{Cut: m.Cut}
	var mu sync.Mutex // guards summary and m.Parts
	var stagers errgroup.Group
	streams := map[int]*io.PipeWriter{}
	summary.Nodes = make([]backup.Summary, len(t.parts))
	for i, member := range m.Members {
		if member.Missing != "" {
			continue
		}
		stream, feed := io.Pipe()
		own := &summary.Nodes[len(streams)]
		streams[i] = feed
		stagers.Go(func() error {
			last, label, sums, err := t.parts[member.Name].Stage(stream, func(s backup.Summary) {
				mu.Lock()
				defer mu.Unlock()
				*own = s
				progress(summary)
			})
			if err != nil {
				err = fmt.Errorf("node %s: %w", member.Name, err)
			}
			_ = stream.CloseWithError(err) // it cannot fail
			if err != nil {
				return err
			}
			p := part{Taken: label.Taken, Files: map[string]file{}}
			for name, held := range sums {
				p.Files[name] = fileOf(held)
			}
			mu.Lock()
			defer mu.Unlock()
			*own = last
			m.Parts[member.Name] = p
			return nil
		})
	}
	err := distribute(answer, streams)
	for _, feed := range streams {
		_ = feed.CloseWithError(err) // it cannot fail
	}
	failure := stagers.Wait()
	return summary, cmp.Or(err, failure)
}

// distribute passes each piece to its member's stream, until all have ended.
func distribute(answer io.Reader, streams map[int]*io.PipeWriter) error {
	buffer := make([]byte, MaxPiece)
	for len(streams) > 0 {
		member, data, err := ReadPiece(answer, buffer)
		if err != nil {
			return fmt.Errorf("%w: %w", backup.ErrCutOff, err)
		}
		feed := streams[member]
		if feed == nil {
			return errors.New("the answer has bytes that belong to no node")
		}
		if len(data) == 0 {
			delete(streams, member)
			err = feed.Close()
		} else {
			_, err = feed.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close gives back the space of a backup that failed, and unlocks the directory.
func (t *Target) Close() (err error) {
	for _, part := range t.parts {
		err = errors.Join(err, part.Close())
	}
	return errors.Join(err, t.lock.Close())
}

// MissingNames lists the members that cannot be copied.
func (p *Plan) MissingNames() string {
	var names []string
	for _, m := range p.Members {
		if m.Missing != "" {
			names = append(names, m.Name)
		}
	}
	return strings.Join(names, ",")
}
