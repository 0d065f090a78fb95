package metrics

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

// stranded is the state of a link that is not here, and whose node this one is not in touch with.
const stranded broker.LinkState = "stranded"

var linkStates = []broker.LinkState{broker.LinkStarting, broker.LinkRunning, broker.LinkBlocked, broker.LinkFailed, broker.LinkFinished, stranded}

type linkReading struct {
	kind, vhost, name string
	broker.LinkHealth
}

func (c *Collector) readLinks() (links []linkReading) {
	cluster, watchesJobs := c.broker.Cluster().(broker.JobWatcher)
	for _, kind := range []string{broker.Shovels, broker.FederationLinks} {
		here := map[[2]string]bool{}
		for _, l := range LinkStatuses(c.broker, kind) {
			links = append(links, linkReading{kind: kind, vhost: l.VHost, name: l.Name, LinkHealth: l.LinkHealth})
			here[[2]string{l.VHost, l.Name}] = true
		}
		placed, isPlaced := c.broker.Links(kind).(broker.PlacedLinks)
		if !isPlaced || !watchesJobs {
			continue
		}
		for _, l := range placed.Elsewhere() {
			if !here[[2]string{l.VHost, l.Name}] && cluster.Stranded(l.Job) { // it may just have left
				links = append(links, linkReading{kind: kind, vhost: l.VHost, name: l.Name, LinkHealth: broker.LinkHealth{State: stranded}})
			}
		}
	}
	return links
}

// collectLinks labels each link even in the aggregated scrape: they are few,
// and a sum would hide the one that is stuck.
func collectLinks(out series, links []linkReading) {
	for _, l := range links {
		link := labels{"kind": l.kind, "vhost": label(l.vhost), "link": label(l.name)}
		out.add(gauge, "siltmq_link_running", "1 while the link is connected and not blocked", oneIf(l.State == broker.LinkRunning), link)
		if l.State != stranded { // only its node knows these
			out.add(counter, "siltmq_link_forwarded_total", "Messages that crossed the link", l.Forwarded, link)
			out.add(counter, "siltmq_link_refused_total", "Times that the destination refused a message", l.Refused, link)
			out.add(gauge, "siltmq_link_pending", "Messages in flight", l.InFlight, link)
			out.add(gauge, "siltmq_link_backlog", "Messages waiting at the source", l.Backlog, link)
		}
		for _, state := range linkStates {
			link["state"] = string(state)
			out.add(gauge, "siltmq_link_state", "1 for the state that the link is in", oneIf(l.State == state), link)
		}
	}
}

// LinkStatuses returns all links of a kind, by vhost and name.
func LinkStatuses(b *broker.Broker, kind string) []broker.LinkStatus {
	links := b.Links(kind)
	if links == nil {
		return nil
	}
	statuses := links.Statuses()
	slices.SortFunc(statuses, func(x, y broker.LinkStatus) int {
		return cmp.Or(cmp.Compare(x.VHost, y.VHost), cmp.Compare(x.Name, y.Name))
	})
	return statuses
}
