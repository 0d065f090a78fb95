package cluster

import (
	"time"
)

const (
	// leaderTransferWait is how long a clean stop waits for its leaders to move.
	leaderTransferWait = 3 * time.Second
	// leaderTransferRetry is how often it asks them again.
	leaderTransferRetry = 10 * time.Millisecond
	// leaveWait is how long after that it stays in touch with the other nodes.
	leaveWait = 3 * time.Second
)

// Leave begins a clean stop by moving this node's leaders to others. Departing
// clients may still settle and delete through the cluster, but only briefly and
// while it has a majority, so that nothing they wait for holds up the stop.
func (c *Cluster) Leave() {
	if c.node == nil {
		return
	}
	c.unlogged.leave()
	// A transfer needs another node to win an election, and Raft may drop it, so it is retried.
	deadline := time.Now().Add(leaderTransferWait)
	for c.yieldLeaders() > 0 && time.Now().Before(deadline) {
		time.Sleep(leaderTransferRetry)
	}
	go func() {
		c.await(func() bool { return !c.hasMajority() }, nil, leaveWait)
		if c.life.Err() == nil {
			c.Close()
		}
	}()
}

// Close stops all traffic with other nodes. It ends whatever waits for them.
func (c *Cluster) Close() { c.closing.Do(c.close) }

func (c *Cluster) close() {
	c.end()
	c.running.Wait()
	if c.leases != nil {
		c.releaseLease()
	}
	c.gossip.Close()
	c.replies.Close()
	if c.unlogged != nil {
		c.unlogged.dialer.Close()
	}
	if c.engine != nil {
		c.gateway.Close()
		c.engine.Close()
		c.server.Close()
	}
	if c.node != nil {
		c.node.Close()
	}
	if c.quorum != nil {
		c.quorum.Close()
	}
}
