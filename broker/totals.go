package broker

// Detail is a count of a channel's traffic that only the metrics read. It is no part of the stable API.
type Detail int

// The details.
const (
	// PublishedBytes adds up bodies.
	PublishedBytes Detail = iota
	PublishedForConfirm
	ConsumedWithAck
	ConsumedNoAck
	GotWithAck
	GotNoAck
	GotNothing
	details
)

// Totals are what a node has counted since it started, whichever vhosts
// have been deleted since. They are no part of the stable API.
type Totals struct {
	Traffic
	Details [details]int64
	// Routed counts a published message once for each queue that it was routed to.
	Routed                               int64
	QueuesDeclared                       int64
	ConnectionsOpened, ConnectionsClosed int64
	ChannelsOpened, ChannelsClosed       int64
}

func (t *Totals) add(a *Activity) {
	t.Traffic = t.plus(a.Traffic())
	for i := range t.Details {
		t.Details[i] += a.Details[i].Load()
	}
}

// Totals returns the counts as they are now.
func (b *Broker) Totals() Totals {
	b.sessionsMu.Lock()
	defer b.sessionsMu.Unlock()
	totals := b.totals
	totals.Routed = b.routed.Load()
	totals.QueuesDeclared = b.declared.Load()
	for s := range b.sessions {
		for _, c := range s.Channels() {
			totals.add(&c.Activity)
		}
	}
	return totals
}
