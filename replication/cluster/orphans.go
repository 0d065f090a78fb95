package cluster

import (
	"errors"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// classicQueues lists the classic queues that match. home is the member that a
// queue lives on, and is the zero member if that node was forgotten.
func (c *Cluster) classicQueues(matches func(def *meta.Queue, home member) bool) (found []meta.Queue) {
	c.definitions.View(func(s *meta.State) {
		// With an older roster, a new member's queues could pass for a forgotten one's.
		r := rosterIn(s)
		for v := range s.VHosts() {
			for def := range s.StoredQueues(v.Name) {
				if def.Type == broker.ClassicType && matches(&def, r.byName(r.homeOf(&def))) {
					found = append(found, def)
				}
			}
		}
	})
	return found
}

func (c *Cluster) transientQueues(node string) []meta.Queue {
	return c.classicQueues(func(def *meta.Queue, home member) bool { return !def.Durable && home.Name == node })
}

// deleteOrphans deletes the queues that went with their nodes, and reports whether they are gone.
func (c *Cluster) deleteOrphans() bool {
	isOrphan := func(def *meta.Queue, home member) bool {
		isForgotten := home.ID == 0
		return isForgotten || home.Abandoned && !def.Durable
	}
	orphans := c.classicQueues(isOrphan)
	// Unlogged queues go with their block, unless its owner has just logged them. So the rest is listed afterwards.
	var logged []meta.Queue
	drop := func(...meta.Command) ([]meta.Result, error) {
		if !c.unlogged.dropOrphaned() {
			return nil, errBlocksRemain
		}
		logged = c.classicQueues(isOrphan)
		return resultsOfDrop(orphans, logged), nil
	}
	if _, err := c.broker.Load().Audited(audit.Broker, nodeLost, drop, deletionsOf(orphans)...); err != nil || !c.deleteQueues(logged) {
		return false
	}
	counts := map[string]int{}
	for _, def := range orphans {
		counts[c.homeOf(&def)]++
	}
	for node, count := range counts {
		c.log.Warn("deleted the classic queues that went with a node", "node", node, "queues", count, "forgotten", c.roster.Load().byName(node).ID == 0)
	}
	return true
}

// nodeLost is the cause that the audit gives for these deletions.
const nodeLost = "its node was lost or restarted"

var errBlocksRemain = errors.New("the blocks of a lost node could not be dropped")

// resultsOfDrop tells the audit which queues went with a block: those that were there before, and are not left.
func resultsOfDrop(before, left []meta.Queue) (results []meta.Result) {
	isLeft := map[uint64]bool{}
	for _, def := range left {
		isLeft[def.ID] = true
	}
	for _, def := range before {
		results = append(results, meta.Result{Object: def, Changed: !isLeft[def.ID]})
	}
	return results
}

func deletionsOf(queues []meta.Queue) (deletions []meta.Command) {
	for _, def := range queues {
		deletions = append(deletions, meta.Delete(def))
	}
	return deletions
}

// deleteQueues deletes queues in one change, and reports whether they are gone.
func (c *Cluster) deleteQueues(queues []meta.Queue) bool {
	if len(queues) == 0 {
		return true
	}
	submit := func(commands ...meta.Command) ([]meta.Result, error) {
		return c.definitions.submit(catchUpWait, commands...)
	}
	_, err := c.broker.Load().Audited(audit.Broker, nodeLost, submit, deletionsOf(queues)...)
	return err == nil
}
