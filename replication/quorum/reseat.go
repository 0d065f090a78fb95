package quorum

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/replication/multiraft"
)

// dropWait is how long a replica may take to be emptied.
const dropWait = 10 * time.Second

// Ready counts the messages that wait in this node's replica of a queue.
func (t *Type) Ready(id uint64) int64 {
	r := t.find(id)
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store == nil {
		return 0
	}
	r.store.Lock()
	defer r.store.Unlock()
	return r.store.Ready().Count
}

// Reseat makes this node the only voter of a queue that has lost its majority for good:
// see [multiraft.Group.Reseat]. If this node has no replica, it starts an empty one.
func (t *Type) Reseat(id uint64, seam multiraft.Seam) error {
	r := t.find(id)
	if r == nil {
		return nil // it was deleted
	}
	if err := r.awaitDrop(); err != nil {
		return err
	}
	r.adopt()
	g := r.currentGroup()
	if g == nil {
		return errors.New("the replica was dropped meanwhile")
	}
	return g.Reseat(seam, nil)
}

// Discard drops this node's replica of a queue, as [multiraft.Group.Discard] does,
// and waits until it is empty on disk.
func (t *Type) Discard(id, last, lastTerm uint64) error {
	r := t.find(id)
	if r == nil {
		return nil // it was deleted
	}
	if g := r.currentGroup(); g != nil {
		if err := g.Discard(last, lastTerm); err != nil {
			return err
		}
	}
	return r.awaitDrop()
}

// awaitDrop waits until the replica is not being emptied.
func (r *replicated) awaitDrop() error {
	timeout := time.After(dropWait)
	for {
		r.mu.Lock()
		dropping := r.dropping
		r.mu.Unlock()
		if dropping == nil {
			return nil
		}
		select {
		case <-dropping:
		case <-timeout:
			return errors.New("the replica is still being emptied")
		}
	}
}
