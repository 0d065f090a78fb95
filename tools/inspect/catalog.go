package inspect

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/datadir"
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
}

// readCatalog fails only if the stamp cannot be read.
func readCatalog(dir datadir.Dir) (c catalog, err error) {
	stamp, err := claims.ReadStamp(disk.OS, dir)
	if err != nil {
		return c, err
	}
	c.state, c.unreadable = meta.ReadLocal(dir.Definitions())
	if c.unreadable != nil {
		c.state = nil
	}
	c.Claims = claims.Of(c.state, stamp)
	if !c.Own() {
		return c, nil
	}
	c.queues = map[uint64]queueName{}
	for vhost := range c.state.VHosts() {
		for q := range c.state.Queues(vhost.Name) {
			c.queues[q.ID] = queueName{ID: q.ID, VHost: q.VHost, Name: q.Name, kind: q.Type}
		}
	}
	return c, nil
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
	for id, q := range v.names.queues {
		if q.VHost == vhost && q.Name == name {
			return id, nil
		}
	}
	digits, byID := strings.CutPrefix(name, "#")
	id, err := strconv.ParseUint(digits, 10, 64)
	byID = byID && err == nil
	switch {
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
