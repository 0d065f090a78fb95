package shovel

import (
	"fmt"

	"github.com/siltmq/siltmq/broker"
)

// In a cluster every node holds every dynamic shovel, and one of them runs it.

// isPlacedByCluster reports whether the cluster chooses the shovel's node.
func (s *Shovels) isPlacedByCluster(sh *shovel) bool {
	return sh.vhost != "" && s.broker.Cluster() != nil
}

func (s *Shovels) clusterChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shovels {
		select {
		case sh.clusterChange <- struct{}{}:
		default:
		}
	}
}

// awaitPlacement waits until the shovel belongs here, or until it does not. It returns
// false once the shovel has been told to stop.
func (s *Shovels) awaitPlacement(sh *shovel, here bool) bool {
	job := sh.job()
	for sh.life.Err() == nil {
		if belongs := !s.isPlacedByCluster(sh) || s.broker.Cluster().Runs(job); belongs == here {
			return true
		}
		select {
		case <-sh.clusterChange:
		case <-sh.life.Done():
		}
	}
	return false
}

// runningHere returns a current shovel unless another node has it. It needs mu.
func (s *Shovels) runningHere(at id) *shovel {
	if sh := s.current(at); sh != nil && (sh.link != nil || !s.isPlacedByCluster(sh)) {
		return sh
	}
	return nil
}

func (sh *shovel) job() string { return fmt.Sprintf("shovel %q %q", sh.vhost, sh.name) }

// Elsewhere implements broker.PlacedLinks.
func (s *Shovels) Elsewhere() (links []broker.PlacedLink) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for at := range s.shovels {
		if sh := s.current(at); sh != nil && s.runningHere(at) == nil {
			links = append(links, broker.PlacedLink{VHost: sh.vhost, Name: sh.name, Job: sh.job()})
		}
	}
	return links
}
