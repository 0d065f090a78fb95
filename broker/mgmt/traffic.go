package mgmt

import "math"

// Each node counts what its own clients send and get, and the API adds it up.

// addCount adds another node's count and rate.
func addCount(count *int64, r *rate, more int64, faster rate) {
	*count, r.Rate = *count+more, math.Round(10*(r.Rate+faster.Rate))/10
}

func (t *trafficStats) add(o *trafficStats) {
	addCount(&t.Publish, &t.PublishDetails, o.Publish, o.PublishDetails)
	addCount(&t.DeliverGet, &t.DeliverGetDetails, o.DeliverGet, o.DeliverGetDetails)
	addCount(&t.Redeliver, &t.RedeliverDetails, o.Redeliver, o.RedeliverDetails)
	addCount(&t.Ack, &t.AckDetails, o.Ack, o.AckDetails)
	addCount(&t.Confirm, &t.ConfirmDetails, o.Confirm, o.ConfirmDetails)
	addCount(&t.ReturnUnroutable, &t.ReturnUnroutableDetails, o.ReturnUnroutable, o.ReturnUnroutableDetails)
	addCount(&t.DropUnroutable, &t.DropUnroutableDetails, o.DropUnroutable, o.DropUnroutableDetails)
}

func (c *call) ownVHostTraffic() map[string]trafficStats {
	w := c.server.rates.window()
	traffic := c.server.broker.Traffic()
	stats := map[string]trafficStats{}
	for _, vhost := range c.watchedVHosts() {
		stats[vhost] = w.trafficOf(traffic, vhost)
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

// exchangeStats are the message_stats of an exchange.
type exchangeStats struct {
	In         int64 `json:"publish_in"`
	InDetails  rate  `json:"publish_in_details"`
	Out        int64 `json:"publish_out"`
	OutDetails rate  `json:"publish_out_details"`
}

type exchangeShare struct {
	VHost, Name string
	Stats       exchangeStats
}

// ownExchangeTraffic leaves out the exchanges that have had none.
func (c *call) ownExchangeTraffic() (shares []exchangeShare) {
	w := c.server.rates.window()
	_, one := c.names["exchange"]
	for _, vhost := range c.vhosts() {
		for _, x := range c.server.broker.Exchanges(vhost) {
			now := exchangeCounters(&x)
			before := w.exchanges.get(exchangeKey{vhost: vhost, name: x.Name})
			if now != (counters{}) && (!one || x.Name == c.exchange("exchange")) {
				stats := exchangeStats{
					In:         now[inward],
					InDetails:  w.rate(&now, &before, inward),
					Out:        now[outward],
					OutDetails: w.rate(&now, &before, outward),
				}
				shares = append(shares, exchangeShare{VHost: vhost, Name: x.Name, Stats: stats})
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
