package mgmt

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
)

const (
	defaultEvents = 100
	maxEvents     = 2000
	// eventMemory is about what an event takes until it has been sent.
	eventMemory = 2 << 10
)

// actor is who makes the call.
func (c *call) actor() audit.Actor {
	if c.trusted {
		return audit.Owner
	}
	return audit.Actor{User: c.user.Name, Source: c.RemoteAddr, Via: "http"}
}

// editor changes definitions in the caller's name.
func (c *call) editor() broker.Editor { return c.server.broker.EditAs(c.actor()) }

// record notes what the caller has done that is no change of definitions.
func (c *call) record(e audit.Event) {
	e.Actor = c.actor()
	c.server.broker.Record(e)
}

// audited records each success of a handler, as an event about what its path names.
func audited(kind string, handle handler) handler {
	return func(c *call) (any, error) {
		result, err := handle(c)
		if err == nil {
			c.record(audit.Event{Type: kind, VHost: c.names["vhost"], Name: cmp.Or(c.names["queue"], c.names["name"], c.names["node"])})
		}
		return result, err
	}
}

// textAddr is an address that only the HTTP server has seen as such.
type textAddr string

func (textAddr) Network() string  { return "tcp" }
func (a textAddr) String() string { return string(a) }

func (c *call) recordRefusedLogin(user string, refusal error) {
	local, _ := c.Context().Value(http.LocalAddrContextKey).(net.Addr)
	info := broker.ClientInfo{Protocol: "HTTP", Mechanism: "PLAIN", Local: local, Peer: textAddr(c.RemoteAddr), TLS: c.TLS}
	c.server.broker.RecordLogin("http", user, &info, refusal)
}

func searchAudit(c *call) (any, error) {
	values := c.URL.Query()
	q := audit.Query{VHost: values.Get("vhost"), Name: values.Get("name"), User: values.Get("user"), Type: values.Get("type"), Text: values.Get("text")}
	limit := int64(defaultEvents)
	for name, into := range map[string]*int64{"since": &q.Since, "until": &q.Until, "limit": &limit} {
		if text := values.Get(name); text != "" {
			var err error
			*into, err = strconv.ParseInt(text, 10, 64)
			if err != nil || *into < 0 {
				return nil, badRequest("%s must be a whole number, and times are in Unix milliseconds", name)
			}
		}
	}
	if limit < 1 || limit > maxEvents {
		return nil, badRequest("limit must be from 1 to %d", maxEvents)
	}
	q.Limit = int(limit) + 1 // the extra one shows that there are more
	if err := c.chargeUpTo(int64(q.Limit * len(c.server.members()) * eventMemory)); err != nil {
		return nil, err
	}
	c.audit = q
	events := audit.Newest(gatherAll(c, auditTopic), q.Limit)
	return object{"events": events[:min(len(events), int(limit))], "more": len(events) == q.Limit, "silent": append([]string{}, c.silent...)}, nil
}

// ownEvents is this node's share of a search.
func (c *call) ownEvents() []audit.Event {
	trail := c.server.broker.Audit()
	if trail == nil {
		return nil
	}
	q := c.audit
	q.Limit = min(max(q.Limit, 1), maxEvents+1)
	if !c.is(monitoring) {
		vhosts := c.vhosts()
		q.Visible = func(e *audit.Event) bool {
			if e.User != c.user.Name { // as for connections, only monitoring shows where others are
				e.Source = ""
			}
			subject, _, _ := strings.Cut(e.Type, ".")
			return slices.Contains(vhosts, e.VHost) && slices.Contains([]string{"queue", "exchange", "binding", "policy", "messages", "move", "shovel"}, subject)
		}
	}
	return trail.Search(q)
}

// traceKey is the key in call.names that tells the other nodes whether to trace.
const traceKey = "tracing"

// setTracing turns the firehose of the path's vhost on or off on all nodes that answer.
func (c *call) setTracing(on bool) {
	c.names[traceKey] = strconv.FormatBool(on)
	changed, silent := gather(c, traceTopic)
	if !slices.Contains(changed, true) {
		return
	}
	e := audit.Event{Type: "vhost.updated", VHost: c.names["name"], Name: c.names["name"]}
	e.Note("tracing", on)
	if silent != nil {
		e.Note("silent_nodes", silent)
	}
	c.record(e)
}

func (c *call) setOwnTracing() (changed bool) {
	return c.server.broker.SetTracing(c.names["name"], c.names[traceKey] == "true")
}
