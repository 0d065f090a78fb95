package mgmt

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	matchers "github.com/siltmq/siltmq/internal/core/route"
)

func (s *Server) exchangeRoutes() []route {
	return []route{
		on("GET /api/exchanges", management, s.listExchanges),
		on("GET /api/exchanges/{vhost}", management, s.listExchanges),
		on("GET /api/exchanges/{vhost}/{exchange}", management, func(c *call) (any, error) {
			if x, found := s.broker.Exchange(c.names["vhost"], c.exchange("exchange")); found {
				return showExchange(&x, c.exchangeTraffic()), nil
			}
			return nil, errNotFound
		}),
		on("PUT /api/exchanges/{vhost}/{exchange}", management, inSession(putExchange)),
		on("DELETE /api/exchanges/{vhost}/{exchange}", management, inSession(func(c *call, session *broker.Session) (any, error) {
			if _, found := s.broker.Exchange(c.names["vhost"], c.exchange("exchange")); !found {
				return nil, errNotFound
			}
			return noContent, session.DeleteExchange(c.exchange("exchange"), c.flag("if-unused"))
		})),
	}
}

// exchange returns the exchange that a segment of the path names.
func (c *call) exchange(segment string) string {
	if name := c.names[segment]; name != "amq.default" {
		return name
	}
	return ""
}

type exchangeJSON struct {
	definitions.Exchange
	Policy       string        `json:"policy,omitempty"`
	MessageStats exchangeStats `json:"message_stats"`
	Delayed      figure        `json:"messages_delayed,omitempty"`
	Uncounted    int           `json:"uncounted_queues,omitempty"`
}

func showExchange(x *broker.ExchangeInfo, traffic map[exchangeKey]exchangeStats) exchangeJSON {
	shown := exchangeJSON{
		Exchange:     definitions.ExchangeOf(x.Exchange),
		Policy:       x.Policy.Policy,
		MessageStats: traffic[exchangeKey{vhost: x.VHost, name: x.Name}],
	}
	if x.Type == matchers.DelayedKind {
		shown.Delayed = lowerBound(x.Delayed, x.UncountedQueues)
		shown.Uncounted = x.UncountedQueues
	}
	return shown
}

func (s *Server) listExchanges(c *call) (any, error) {
	var items []exchangeJSON
	traffic := c.exchangeTraffic()
	for _, vhost := range c.vhosts() {
		exchanges := s.broker.Exchanges(vhost)
		slices.SortFunc(exchanges, func(a, b broker.ExchangeInfo) int { return cmp.Compare(a.Name, b.Name) })
		for i := range exchanges {
			items = append(items, showExchange(&exchanges[i], traffic))
		}
	}
	return listed(c, items)
}

func putExchange(c *call, session *broker.Session) (any, error) {
	body := definitions.Exchange{Type: "direct", Durable: true}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Name = c.exchange("exchange")
	created, err := session.DeclareExchange(body.Object())
	return createdIf(created), err
}
