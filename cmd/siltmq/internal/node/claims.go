package node

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// compareClaims also returns the stamp that this run is to leave.
func (n *node) compareClaims(stamp claims.Stamp) (found claims.Findings, standing claims.Standing, next claims.Stamp) {
	stored := n.ledger.Contents()
	var last uint64
	if len(stored) > 0 {
		last = stored[len(stored)-1].ID
	}
	n.definitions.View(func(s *meta.State) {
		c := claims.Of(s, stamp)
		found = c.Compare(stored)
		standing = c.Standing
		next = c.Next(last)
	})
	return found, standing, next
}

// checkClaims stops start-up, with nothing changed, if going on would drop
// messages as those of deleted queues.
func (n *node) checkClaims() error {
	stamp, err := claims.ReadStamp(disk.OS, n.dir)
	if err != nil {
		return err
	}
	found, standing, next := n.compareClaims(stamp)
	if found.Problem != "" && !found.Rejoining {
		return n.errUnclaimed(found)
	}
	if standing == claims.Older {
		n.log.Warn("the definitions are older than those of the last start", "file", n.dir.Definitions())
	}
	if len(found.Unsure) > 0 {
		n.log.Warn("keeping messages that no definition claims; release 0.1 may have deleted their queues just before a crash",
			"kept", claims.Describe(found.Unsure), "to_adopt_them", "siltmq inspect repair "+string(n.dir))
	}
	for _, h := range found.Unsure {
		n.ledger.Queue(h.ID, true)
	}
	err = meta.Continue(n.definitions, next.ID, next.Starts, next.LastQueueID)
	if err == nil {
		err = next.Write(disk.OS, n.dir)
	}
	if disk.IsFull(err) { // a node must start on a full disk, and a stamp that is behind does no harm
		return nil
	}
	return err
}

// recheckClaims follows a member's catching up on the definitions.
func (n *node) recheckClaims() error {
	if !n.definitions.Joined() {
		return nil
	}
	if found, _, _ := n.compareClaims(claims.Stamp{}); found.Problem != "" {
		return n.errUnclaimed(found)
	}
	return nil
}

func (n *node) errUnclaimed(found claims.Findings) error {
	return fmt.Errorf("%s %s; nothing was dropped: put this node's latest definitions back, or run \"siltmq inspect repair %s\" to keep the messages without them",
		n.dir.Definitions(), found.Problem, n.dir)
}
