package ctl

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

var auditCommands = []command{
	{
		usage: "audit [<text>] [--type=TYPE] [--name=NAME] [--by=USER] [--since=TIME] [--until=TIME] [--limit=NUMBER]",
		about: "Search who changed, purged, moved or closed what, newest first", run: searchAudit,
	},
	{usage: "trace_on", about: "Copy a vhost's traffic to amq.rabbitmq.trace", banner: `Starting tracing for vhost "{vhost}" ...`, run: tracing(true)},
	{usage: "trace_off", about: "Stop that", banner: `Stopping tracing for vhost "{vhost}" ...`, run: tracing(false)},
}

func tracing(on bool) action {
	return func(c *call) error {
		if err := c.get(vhostProbe, nil); err != nil { // or the PUT would make the vhost
			return err
		}
		return c.put("vhosts/{vhost}", object{"tracing": on})
	}
}

func searchAudit(c *call) error {
	query := url.Values{}
	for option, parameter := range map[string]string{"text": "text", "type": "type", "name": "name", "by": "user", "limit": "limit"} {
		query.Set(parameter, c.values[option])
	}
	if c.vhostGiven {
		query.Set("vhost", c.values["vhost"])
	}
	for _, option := range []string{"since", "until"} {
		if !c.has(option) {
			continue
		}
		at, err := parseMoment(c.values[option])
		if err != nil {
			return fail(exitUsage, "--%s must be an age such as 10m, or a time such as 2030-01-31T12:00:00Z", option)
		}
		query.Set(option, strconv.FormatInt(max(at.UnixMilli(), 1), 10))
	}
	var found struct {
		Events []object
		More   bool
		Silent []string
	}
	if err := c.get("audit?"+query.Encode(), &found); err != nil {
		return c.ifMissing(err, exitSoftware, "this node's release keeps no audit; ask one that has been upgraded")
	}
	for _, e := range found.Events {
		e["time"] = time.UnixMilli(int64(number(e, "time"))).UTC().Format("2006-01-02T15:04:05.000Z")
		if details, has := e["details"].(object); has && !c.wantsJSON() {
			e["details"] = joinEach(slices.Sorted(maps.Keys(details)), " ", func(name string) string { return name + "=" + jsonText(details[name]) })
		}
	}
	c.printFields(found.Events, "time", "node", "type", "vhost", "name", "user", "source", "via", "messages", "details")
	if found.More {
		c.warn("There are older events; raise --limit, or give --until")
	}
	if len(found.Silent) > 0 {
		c.warn("Warning: the events of %s are missing, since it did not answer", strings.Join(found.Silent, ", "))
	}
	return nil
}

// parseMoment takes a time in RFC 3339, or an age.
func parseMoment(text string) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-age.Abs()), nil
	}
	return time.Parse(time.RFC3339, text)
}
