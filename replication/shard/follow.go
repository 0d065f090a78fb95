package shard

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// A step waits for other nodes, for the shards' leaders or for consumers, so it is
// retried with backoff. That starts short, since confirms wait for the switch.
const (
	firstRetry = 2 * time.Millisecond
	lastRetry  = 200 * time.Millisecond
)

// handoverID names one handover. Nodes send it to each other as JSON.
type handoverID struct {
	VHost, Name string
	Generation  uint32
}

// follow starts a goroutine for a parameter that is a handover under way. It does not block.
func (s *Shards) follow(p meta.Parameter) {
	if p.Component != broker.HandoverComponent {
		return
	}
	h := broker.ParseHandover(p)
	id := handoverID{VHost: p.VHost, Name: p.Name, Generation: h.Generation}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.Stage == broker.Steady || s.following[id] != nil || s.life.Err() != nil {
		return
	}
	wake := make(chan struct{}, 1)
	s.following[id] = wake
	s.running.Go(func() { s.run(id, wake) })
}

// observe takes the changes to the definitions. It does not block.
func (s *Shards) observe(changes []meta.Change) {
	for _, change := range changes {
		p, isParameter := change.Object.(meta.Parameter)
		if !isParameter || p.Component != broker.HandoverComponent {
			continue
		}
		s.wakeAll()
		if !change.Deleted {
			s.follow(p)
		}
	}
}

// wakeAll has each handover's goroutine look whether that has ended, or has become this node's job.
func (s *Shards) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wake := range s.following {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// run advances a handover whenever that is this node's job, until it has ended or s is closed.
func (s *Shards) run(id handoverID, wake <-chan struct{}) {
	retry := firstRetry
	for s.life.Err() == nil {
		d := s.read(id.VHost, id.Name)
		if d.handover.Generation != id.Generation || d.handover.Stage == broker.Steady {
			s.unfollow(id)
			return
		}
		if !s.runsHere(id) {
			select {
			case <-wake:
			case <-s.life.Done():
			}
			continue
		}
		err := s.advance(&d)
		if err == nil {
			retry = firstRetry
			continue
		}
		if !errors.Is(err, errWaiting) {
			s.log.Warn("a handover could not go on; trying again", "vhost", id.VHost, "sharded_queue", id.Name, "error", err)
		}
		select {
		case <-time.After(retry):
		case <-s.life.Done():
		}
		retry = min(2*retry, lastRetry)
	}
}

func (s *Shards) unfollow(id handoverID) {
	s.mu.Lock()
	delete(s.following, id)
	s.mu.Unlock()
	// A sharded queue of the same name may have come to the same generation meanwhile.
	s.follow(s.read(id.VHost, id.Name).stored)
}

func (s *Shards) runsHere(id handoverID) bool {
	cluster := s.broker.Cluster()
	return cluster == nil || cluster.Runs(fmt.Sprintf("handover %q %q", id.VHost, id.Name))
}
