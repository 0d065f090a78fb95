package metrics

import "github.com/siltmq/siltmq/internal/base/budget"

func (c *Collector) collectBudgets(out series) {
	if c.config.Memory != (budget.Memory{}) {
		for _, u := range c.config.Memory.Usage() {
			use := labels{"use": u.Name}
			out.add(gauge, "siltmq_memory_budget_used_bytes", "Memory that one kind of work is charged", u.Used, use)
			out.add(gauge, "siltmq_memory_budget_limit_bytes", "Memory that is set aside for one kind of work", u.Limit, use)
		}
	}
	if c.config.Spill != nil {
		out.gauge("siltmq_spill_bytes", "Half-sent messages and open transactions that wait on disk", c.config.Spill.Bytes())
	}
	if d := c.config.Descriptors; d != nil {
		out.gauge("rabbitmq_process_open_tcp_sockets", "Sockets and spill files in use", SocketsUsed(d))
		out.gauge("rabbitmq_process_max_tcp_sockets", "Limit of sockets and spill files", d.Limit())
		for _, u := range d.Usage() {
			use := labels{"use": u.Name}
			out.add(gauge, "siltmq_descriptor_budget_used", "File descriptors that one use holds", u.Used, use)
			out.add(gauge, "siltmq_descriptor_budget_limit", "File descriptors that one use could hold just now", u.Limit, use)
			if u.Name == "amqp" {
				out.gauge("rabbitmq_alarms_file_descriptor_limit", "1 while new clients wait for a file descriptor", oneIf(u.Used >= u.Limit))
			}
		}
	}
}

// SocketsUsed returns the descriptors that all uses in d hold.
func SocketsUsed(d *budget.Descriptors) (used int64) {
	for _, u := range d.Usage() {
		used += u.Used
	}
	return used
}
