package broker

import "maps"

// Traffic counts messages as channels see them.
type Traffic struct {
	Published, Confirmed, Returned, Dropped int64
	Delivered, Redelivered, Acked           int64
}

// Traffic returns the channel's counts.
func (a *Activity) Traffic() Traffic {
	return Traffic{
		Published:   a.Published.Load(),
		Confirmed:   a.Confirmed.Load(),
		Returned:    a.Returned.Load(),
		Dropped:     a.Dropped.Load(),
		Delivered:   a.Delivered.Load(),
		Redelivered: a.Redelivered.Load(),
		Acked:       a.Acked.Load(),
	}
}

func (t Traffic) plus(u Traffic) Traffic {
	return Traffic{
		Published:   t.Published + u.Published,
		Confirmed:   t.Confirmed + u.Confirmed,
		Returned:    t.Returned + u.Returned,
		Dropped:     t.Dropped + u.Dropped,
		Delivered:   t.Delivered + u.Delivered,
		Redelivered: t.Redelivered + u.Redelivered,
		Acked:       t.Acked + u.Acked,
	}
}

// Traffic returns, by vhost, the sum over all channels since the node started.
func (b *Broker) Traffic() map[string]Traffic {
	totals := map[string]Traffic{}
	b.mu.RLock()
	vhosts := maps.Clone(b.vhosts)
	b.mu.RUnlock()
	b.sessionsMu.Lock()
	defer b.sessionsMu.Unlock()
	for name, v := range vhosts {
		totals[name] = v.pastTraffic
	}
	for s := range b.sessions {
		for _, c := range s.Channels() {
			totals[s.vhostName] = totals[s.vhostName].plus(c.Activity.Traffic())
		}
	}
	return totals
}
