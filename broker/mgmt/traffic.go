package mgmt

import (
	"github.com/siltmq/siltmq/broker/internal/metrics"
)

// Each node counts what its own clients send and get, and the API adds it up.

func (c *call) ownVHostTraffic() map[string]trafficStats {
	w := c.server.sampler.Window()
	traffic := c.server.broker.Traffic()
	stats := map[string]trafficStats{}
	for _, vhost := range c.watchedVHosts() {
		stats[vhost] = showTraffic(w.VHosts(traffic, vhost))
	}
	return stats
}

func (c *call) vhostTraffic() map[string]trafficStats {
	totals := map[string]trafficStats{}
	shares, _ := gather(c, vhostTrafficTopic)
	for _, share := range shares {
		for vhost, stats := range share {
			total := totals[vhost]
			total.add(&stats)
			totals[vhost] = total
		}
	}
	return totals
}

type exchangeKey struct{ vhost, name string }

// exchangeShare is one node's part of an exchange's traffic.
type exchangeShare struct {
	VHost, Name string
	Stats       exchangeStats
}

// ownExchangeTraffic leaves out the exchanges that have had none.
func (c *call) ownExchangeTraffic() (shares []exchangeShare) {
	w := c.server.sampler.Window()
	_, one := c.names["exchange"]
	for _, vhost := range c.vhosts() {
		for _, x := range c.server.broker.Exchanges(vhost) {
			if one && x.Name != c.exchange("exchange") {
				continue
			}
			if r := w.Exchange(vhost, &x); r.Now != (metrics.Counters{}) {
				shares = append(shares, exchangeShare{VHost: vhost, Name: x.Name, Stats: showExchangeTraffic(r)})
			}
		}
	}
	return shares
}

func (c *call) exchangeTraffic() map[exchangeKey]exchangeStats {
	totals := map[exchangeKey]exchangeStats{}
	for _, share := range gatherAll(c, exchangeTrafficTopic) {
		key := exchangeKey{vhost: share.VHost, name: share.Name}
		total := totals[key]
		addCount(&total.In, &total.InDetails, share.Stats.In, share.Stats.InDetails)
		addCount(&total.Out, &total.OutDetails, share.Stats.Out, share.Stats.OutDetails)
		totals[key] = total
	}
	return totals
}
