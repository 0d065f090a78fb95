package shovel

import "fmt"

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
	job := fmt.Sprintf("shovel %q %q", sh.vhost, sh.name)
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
