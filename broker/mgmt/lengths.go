package mgmt

import "github.com/siltmq/siltmq/broker/internal/metrics"

// lengthHistory is how a depth has moved. It is empty unless the request asks for that.
type lengthHistory struct {
	// A queue embeds both this and depth. If a field here had the Go name of one
	// there, neither could be found by the query's sort and columns.
	TotalDetails   *rate `json:"messages_details,omitempty"`
	ReadyDetails   *rate `json:"messages_ready_details,omitempty"`
	UnackedDetails *rate `json:"messages_unacknowledged_details,omitempty"`
}

func showLengths(l metrics.Lengths) lengthHistory {
	return lengthHistory{TotalDetails: showGauge(l.Total), ReadyDetails: showGauge(l.Ready), UnackedDetails: showGauge(l.Unacked)}
}

// showGauge returns nil if there are no samples.
func showGauge(samples metrics.Series) *rate {
	if len(samples) == 0 {
		return nil
	}
	return new(rateWith(samples.Rate(), samples))
}

// queueTotals are the overview's.
type queueTotals struct {
	depth
	lengthHistory
}

func (c *call) queueTotals(total *tally, vhosts []string) queueTotals {
	return queueTotals{depth: total.depth(), lengthHistory: showLengths(c.window(1).VHostLengths(total.current(), vhosts...))}
}

// gaugeFields are the fields of a node that have a history.
var gaugeFields = map[string]metrics.NodeGauge{
	"mem_used": metrics.MemoryUsed, "disk_free": metrics.DiskFree, "fd_used": metrics.OpenFiles, "sockets_used": metrics.OpenSockets,
}

// ownNode describes this node, with the history that the request asks for.
func (c *call) ownNode() object {
	node := c.server.node()
	w := c.window(1)
	for field, gauge := range gaugeFields {
		if current, known := node[field].(int64); known {
			if details := showGauge(w.Gauge(gauge, current)); details != nil {
				node[field+"_details"] = details
			}
		}
	}
	return node
}
