package inspect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	defaultVHost = "/"
	// definitionsID is the queue whose Raft log replicates the definitions.
	definitionsID = claims.DefinitionsLog
)

// queueName is as much as is known of what a queue is called.
type queueName struct {
	ID      uint64 `json:"id"`
	VHost   string `json:"vhost,omitempty"`
	Name    string `json:"name,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	// Unclaimed queues are neither defined nor known to be deleted.
	Unclaimed bool `json:"unclaimed,omitempty"`
	kind      string
}

// String is safe to print.
func (q queueName) String() string {
	switch {
	case q.ID == definitionsID:
		return "#0 (definitions)"
	case q.Deleted:
		return fmt.Sprintf("#%d (deleted)", q.ID)
	case q.Unclaimed:
		return fmt.Sprintf("#%d (unclaimed)", q.ID)
	case q.Name == "":
		return fmt.Sprintf("#%d", q.ID)
	case q.VHost == defaultVHost:
		return printable.Unambiguous(q.Name)
	}
	return fmt.Sprintf("%s (vhost %s)", printable.Unambiguous(q.Name), printable.Unambiguous(q.VHost))
}

// catalog is the definitions, as the names of the stored queues.
type catalog struct {
	claims.Claims
	// queues holds the defined ones by id. It is nil unless the definitions are the directory's own.
	queues map[uint64]queueName
	// state is nil if the definitions are unreadable.
	state      *meta.State
	unreadable error
	// locked says that a broker has the file open.
	locked bool
}

// readCatalog fails only if the stamp cannot be read.
func readCatalog(s *site) (c catalog, err error) {
	stamp, err := claims.ReadStamp(disk.OS, s.dir)
	if err != nil {
		return c, err
	}
	path := s.dir.Definitions()
	c.state, c.unreadable = meta.ReadLocal(path)
	c.locked = errors.Is(c.unreadable, meta.ErrLocked)
	if c.locked {
		c.state, c.unreadable = readLocked(path)
	}
	if c.unreadable != nil {
		c.state = nil
	}
	c.Claims = claims.Of(c.state, stamp)
	if c.Own() {
		c.addNames(c.state)
	}
	if path, found := s.replacedDefinitions(); found {
		if old, err := meta.ReadLocal(path); err == nil && claims.Of(old, stamp).Own() { // or else that is why it was replaced
			c.addNames(old)
		}
	}
	return c, nil
}

// addNames adds those of the queues that have none yet.
func (c *catalog) addNames(state *meta.State) {
	if c.queues == nil {
		c.queues = map[uint64]queueName{}
	}
	for vhost := range state.VHosts() {
		for q := range state.StoredQueues(vhost.Name) {
			if q.Deletion != nil { // it is kept for an undo, and another may have its name
				q.Name = fmt.Sprintf("amq.deleted.%d.%s", q.ID, q.Name)
			}
			if _, named := c.queues[q.ID]; !named {
				c.queues[q.ID] = queueName{ID: q.ID, VHost: q.VHost, Name: q.Name, kind: q.Type}
			}
		}
	}
}

// readLocked reads a copy of the definitions that a broker has open.
func readLocked(path string) (*meta.State, error) {
	private, privatePath, err := privateFile()
	if err != nil {
		return nil, err
	}
	defer func() { _ = private.Close() }()
	if err := whileMoved(func() error { return copyDefinitions(private, path) }); err != nil {
		return nil, err
	}
	state, err := meta.ReadLocal(privatePath)
	if err != nil {
		return nil, fmt.Errorf("definitions file %s: %w", path, errors.Unwrap(err))
	}
	return state, nil
}

// copyDefinitions relies on bbolt, which writes only to free pages until it commits by
// changing one of the first two. So the copy is whole if those have stood still.
func copyDefinitions(to *os.File, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	head := func(f *os.File) ([]byte, error) {
		return io.ReadAll(io.NewSectionReader(f, 0, 2*int64(os.Getpagesize())))
	}
	before, err := head(from)
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.NewOffsetWriter(to, 0), from); err != nil {
		return err
	}
	after, err := head(from)
	if err == nil && !bytes.Equal(before, after) {
		return errMoved
	}
	return err
}

func (c catalog) queue(id uint64) queueName {
	if q, ok := c.queues[id]; ok {
		return q
	}
	fate := c.Fate(id)
	mayBeOrphaned := fate == claims.Orphaned || fate == claims.Unsure
	return queueName{ID: id, Deleted: fate == claims.Deleted, Unclaimed: c.Own() && mayBeOrphaned}
}

// find returns the id of the queue that the user named, by name or as #id.
func (v *view) find(vhost, name string) (uint64, error) {
	for _, id := range slices.Sorted(maps.Keys(v.names.queues)) { // of two that had the name, the older is in what was set aside
		if q := v.names.queues[id]; q.VHost == vhost && q.Name == name {
			return id, nil
		}
	}
	digits, byID := strings.CutPrefix(name, "#")
	id, err := strconv.ParseUint(digits, 10, 64)
	byID = byID && err == nil
	switch {
	case byID && v.Ledger == nil:
		return id, nil
	case byID:
		for _, q := range v.Queues() {
			if q.ID() == id {
				return id, nil
			}
		}
		if _, defined := v.names.queues[id]; defined {
			return id, nil
		}
		return 0, fmt.Errorf("there is no queue #%d", id)
	case v.names.queues == nil:
		return 0, fmt.Errorf("queue names cannot be read now; give %q as '#id', which \"siltmq inspect queues\" shows", name)
	}
	return 0, fmt.Errorf("there is no durable queue %q in vhost %q", name, vhost)
}
