package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/broker"
)

var trafficMetrics = [len(Counters{})]struct{ name, help string }{
	Published:   {name: "received", help: "Messages that publishers sent"},
	Confirmed:   {name: "confirmed", help: "Messages confirmed to publishers"},
	Returned:    {name: "unroutable_returned", help: "Mandatory messages that reached no queue"},
	Dropped:     {name: "unroutable_dropped", help: "Other messages that reached no queue"},
	Delivered:   {name: "delivered", help: "Messages sent to clients"},
	Redelivered: {name: "redelivered", help: "Messages sent to clients again"},
	Acked:       {name: "acknowledged", help: "Messages that clients acknowledged"},
}

func (c scrape) collectClients(out series) {
	sessions := c.broker.Sessions()
	var channels, consumers, unconfirmed int64
	for _, session := range sessions {
		for _, ch := range session.Channels() {
			channels++
			consumers += int64(len(ch.Consumers()))
			unconfirmed += ch.Activity.Unconfirmed.Load()
		}
	}
	out.gauge("rabbitmq_connections", "Open connections", int64(len(sessions)))
	out.gauge("rabbitmq_channels", "Open channels", channels)
	out.gauge("rabbitmq_consumers", "Consumers", consumers)
	out.gauge("siltmq_messages_unconfirmed", "Messages whose publishers await a confirm", unconfirmed)
	for i, n := range c.totalTraffic() {
		out.add(prometheus.CounterValue, "rabbitmq_global_messages_"+trafficMetrics[i].name+"_total", trafficMetrics[i].help, n, prometheus.Labels{"protocol": "amqp091"})
	}
}

func (c *Collector) totalTraffic() Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.traffic.update(c.broker.Traffic())
}

// trafficTotal adds up the traffic of vhosts. It keeps that of deleted ones,
// because Prometheus takes a counter that falls for a restart.
type trafficTotal struct {
	total Counters
	// last holds each vhost's counters at the last update.
	last map[string]Counters
}

func (t *trafficTotal) update(byVHost map[string]broker.Traffic) Counters {
	current := map[string]Counters{}
	for vhost, traffic := range byVHost {
		now := TrafficCounters(traffic)
		before := t.last[vhost]
		for i := range now {
			t.total[i] += max(now[i]-before[i], 0)
		}
		current[vhost] = now
	}
	t.last = current
	return t.total
}
