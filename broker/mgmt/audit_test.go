package mgmt

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// wantEvents compares the events of some types, each as "type name messages", in any order.
func (r *rig) wantEvents(types []string, want ...string) {
	r.Helper()
	var got []string
	for _, kind := range types {
		for _, e := range r.broker.Audit().Search(audit.Query{Type: kind, Limit: maxEvents}) {
			row := e.Type + " " + e.Name
			if e.Messages != nil {
				row += fmt.Sprint(" ", *e.Messages)
			}
			got = append(got, row)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.Errorf("the audit has %q, want %q", got, want)
	}
}

var deletions = []string{"queue.deleted", "exchange.deleted", "binding.deleted"}

func TestWhatGoesWithTwoObjectsOfOneChangeIsRecordedOnce(t *testing.T) {
	r := newRig(t)
	x, q := meta.Exchange{VHost: "/", Name: "x", Type: "fanout"}, durableQueue("/", "q")
	r.define(x, q, meta.Binding{VHost: "/", Source: "x", Destination: "q"})
	session, err := r.broker.Connect("admin", "/", nil)
	r.ok(err)
	defer session.Close()
	r.ok(session.Change(meta.Delete(x), meta.Delete(q)))
	r.wantEvents(deletions, "binding.deleted q", "exchange.deleted x", "queue.deleted q 0")
}

func TestAChainOfAutoDeleteExchangesIsRecordedWithItsDelayedMessages(t *testing.T) {
	r := newRig(t)
	r.define(
		meta.Exchange{VHost: "/", Name: "far", Type: "x-delayed-message", AutoDelete: true, Arguments: wire.Table{"x-delayed-type": "fanout"}},
		meta.Exchange{VHost: "/", Name: "near", Type: "fanout", AutoDelete: true},
		meta.Exchange{VHost: "/", Name: "busy", Type: "fanout", AutoDelete: true},
		durableQueue("/", "q"), durableQueue("/", "other"),
		meta.Binding{VHost: "/", Source: "far", Destination: "near", ToExchange: true},
		meta.Binding{VHost: "/", Source: "near", Destination: "q"},
		meta.Binding{VHost: "/", Source: "busy", Destination: "q"},
		meta.Binding{VHost: "/", Source: "busy", Destination: "other"},
	)
	r.want(http.StatusOK, "POST /api/exchanges/%2F/far/publish", `{"routing_key":"","payload":"m","properties":{"headers":{"x-delay":3600000}}}`)
	r.want(http.StatusNoContent, "DELETE /api/queues/%2F/q", "")
	r.wantEvents(deletions,
		"queue.deleted q 0", "binding.deleted q", "binding.deleted q",
		"exchange.deleted near", "binding.deleted near",
		"exchange.deleted far", "queue.deleted amq.delayed.far 1")
}

func TestASearchDoesNotTellTheAddressesThatItHides(t *testing.T) {
	r := newRig(t)
	r.define(user("dev", "management"), allowed("dev", "/"))
	r.want(http.StatusCreated, "PUT /api/queues/%2F/orders", "{}")
	address, _, _ := strings.Cut(request("", "GET /", "").RemoteAddr, ":")
	for _, search := range []struct {
		user, text string
		want       int
	}{{"admin", address, 1}, {"dev", "orders", 1}, {"dev", address, 0}} {
		var found struct{ Events []audit.Event }
		r.ok(json.Unmarshal(r.send(request(search.user, "GET /api/audit?text="+search.text, "")).Body.Bytes(), &found))
		if len(found.Events) != search.want {
			t.Errorf("%s finds %d events with %q, want %d", search.user, len(found.Events), search.text, search.want)
		}
	}
}

// hastyClient gives its deliveries back as soon as it is evicted, and stays listed.
type hastyClient struct{ channel *broker.Channel }

func (c *hastyClient) Evict(string) { c.channel.Activity.Unacked.Store(0) }
func (c *hastyClient) Info() broker.ClientInfo {
	return broker.ClientInfo{Peer: textAddr("a"), Local: textAddr("b")}
}

func TestAForcedCloseIsRecordedOnceWithWhatTheClientHeld(t *testing.T) {
	r := newRig(t)
	client := &hastyClient{}
	session, err := r.broker.Connect("admin", "/", client)
	r.ok(err)
	defer session.Close()
	client.channel, err = session.OpenChannel(1)
	r.ok(err)
	defer client.channel.Close()
	client.channel.Activity.Unacked.Store(3)
	for range 2 {
		r.want(http.StatusNoContent, "DELETE /api/connections/username/admin", "")
	}
	r.wantEvents([]string{"connection"}, "connection.forced a -> b 3")
}
