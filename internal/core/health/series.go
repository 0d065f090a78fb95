package health

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Source returns a node's present Status. It is a prometheus.Collector of that.
type Source func() Status

// Describe leaves the collector unchecked, since its peers come and go.
func (Source) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (source Source) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	s := source()
	gauge("siltmq_node_live", "1 while the node makes progress", oneIf(s.Live()), nil)
	gauge("siltmq_node_ready", "1 while the node should be given clients", oneIf(s.Ready()), nil)
	for reason := range explanations {
		gauge("siltmq_node_not_ready", "1 for each reason that the node is not ready", oneIf(s.Is(reason)), prometheus.Labels{"reason": string(reason)})
	}
	gauge("siltmq_store_stalled_seconds", "How long the disk or the log has stood still", s.Stalled.Seconds(), nil)
	if s.Is(Starting) || s.Is(Stopping) {
		return // it does not know
	}
	mended := prometheus.NewDesc("siltmq_store_mended_messages_total", "Damaged messages replaced with another replica's copies", nil, nil)
	out <- prometheus.MustNewConstMetric(mended, prometheus.CounterValue, float64(s.Damage.MendedMessages))
	gauge("siltmq_cluster_members", "Members of the cluster, this node included", float64(len(s.Peers)+1), nil)
	gauge("siltmq_cluster_has_majority", "1 while the node reaches a majority of the members", oneIf(!s.Is(Minority)), nil)
	gauge("siltmq_cluster_definitions_leader", "1 while the node knows a leader of the definitions", oneIf(s.Leader != ""), nil)
	for _, p := range s.Peers {
		peer := prometheus.Labels{"peer": strings.ToValidUTF8(p.Name, "?")}
		gauge("siltmq_cluster_peer_up", "1 while the node is connected to a member", oneIf(p.Connected), peer)
		gauge("siltmq_cluster_peer_relayed", "1 while it reaches a member only through a third", oneIf(p.Relayed), peer)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
