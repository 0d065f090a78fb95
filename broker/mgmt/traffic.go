package mgmt

import (
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
)

// Each node counts what its own clients send and get, and the API adds it up.

func (c *call) ownVHostTraffic() map[string]trafficStats {
	vhosts := c.watchedVHosts()
	w := c.sharedWindow(len(vhosts))
	traffic := c.server.broker.Traffic()
	stats := map[string]trafficStats{}
	for _, vhost := range vhosts {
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

// ownExchangeTraffic leaves out the exchanges that have had none since the node
// started, unless their history is asked for.
func (c *call) ownExchangeTraffic() (shares []exchangeShare) {
	exchanges := c.namedExchanges()
	w := c.sharedWindow(len(exchanges))
	for _, x := range exchanges {
		if r := w.Exchange(x.VHost, &x); r.Now != (metrics.Counters{}) || c.wantsHistory() {
			shares = append(shares, exchangeShare{VHost: x.VHost, Name: x.Name, Stats: showExchangeTraffic(r)})
		}
	}
	return shares
}

// namedExchanges returns the exchange in the path, or all in the call's vhosts.
func (c *call) namedExchanges() (exchanges []broker.ExchangeInfo) {
	_, one := c.names["exchange"]
	for _, vhost := range c.vhosts() {
		if !one {
			exchanges = append(exchanges, c.server.broker.Exchanges(vhost)...)
		} else if x, found := c.server.broker.Exchange(vhost, c.exchange("exchange")); found {
			exchanges = append(exchanges, x)
		}
	}
	return exchanges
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
