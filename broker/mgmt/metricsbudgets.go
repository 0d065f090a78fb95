package mgmt

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/internal/budget"
)

func (s *Server) collectBudgets(out series) {
	if d := s.config.Descriptors; d != nil {
		out.gauge("rabbitmq_process_open_tcp_sockets", "Sockets and spill files in use", socketsUsed(d))
		out.gauge("rabbitmq_process_max_tcp_sockets", "Limit of sockets and spill files", d.Limit())
		for _, u := range d.Usage() {
			use := prometheus.Labels{"use": u.Name}
			out.add(prometheus.GaugeValue, "siltmq_descriptor_budget_used", "File descriptors that one use holds", u.Used, use)
			out.add(prometheus.GaugeValue, "siltmq_descriptor_budget_limit", "File descriptors that one use could hold just now", u.Limit, use)
		}
	}
}

func socketsUsed(d *budget.Descriptors) (used int64) {
	for _, u := range d.Usage() {
		used += u.Used
	}
	return used
}
