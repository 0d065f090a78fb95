package remote

import (
	"net"

	"github.com/siltmq/siltmq/replication/transport"
)

// Serve is the Server's end of a connection from a node.
func (s *Server) Serve(conn net.Conn, node uint64) { s.serve(conn, node) }

// Run is the Gateway's end of a connection to a node.
func (g *Gateway) Run(conn net.Conn, node uint64) {
	pipe := transport.NewPipe(conn)
	g.runLanes(node, pipe, pipe, true)
}

// IsLagging reports whether q's messages get bundles of their own.
func (q *Queue) IsLagging() bool { return q.lagging.Load() }

// BusyQueues and FullPart are the thresholds of merging.
const BusyQueues, FullPart = busyQueues, fullPart

// HeldParts returns how many parts wait to be merged.
func (q *Queue) HeldParts() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.held)
}
