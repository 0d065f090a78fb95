package ctl

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	filterUsage = "[--routing-key=KEY] [--header=NAME[=VALUE]] [--body=TEXT] [--limit=N]"

	defaultBrowseLimit = 20
	maxBrowsePage      = 1000
	// tableBodyBytes is how much of a body a table shows, unless told otherwise.
	tableBodyBytes = 200
	// leavesAtColumn gives way to two others in a table of the past.
	leavesAtColumn = 5
)

// selectors may stand only once on a line: dropping one would select other messages than were meant.
var selectors = []string{"routing-key", "header", "body", "limit", "to", "since", "left-as"}

func apiName(option string) string { return strings.ReplaceAll(option, "-", "_") }

// filter returns the filter options under the API's names.
func (c *call) filter() map[string]string {
	parts := map[string]string{}
	for _, name := range []string{"routing-key", "header", "body"} {
		if c.has(name) {
			parts[apiName(name)] = c.values[name]
		}
	}
	return parts
}

// browseQuery returns the query of the first page, and how many messages to show in all.
func (c *call) browseQuery() (query url.Values, limit int, err error) {
	query = url.Values{}
	for name, value := range c.filter() {
		query.Set(name, value)
	}
	if c.has("past") {
		query.Set("past", "true")
	}
	for _, name := range []string{"since", "left-as"} {
		if c.has(name) && !c.has("past") {
			return nil, 0, fail(exitUsage, "--%s chooses among messages that have left, so it needs --past", name)
		}
		if c.has(name) {
			query.Set(apiName(name), c.values[name])
		}
	}
	if !c.wantsJSON() {
		query.Set("truncate", strconv.Itoa(tableBodyBytes))
	}
	for _, name := range []string{"offset", "truncate"} {
		n, err := c.integer(name)
		if err != nil || n < 0 {
			return nil, 0, fail(exitUsage, "--%s must be a whole number, and not negative", name)
		}
		if c.has(name) {
			query.Set(name, strconv.Itoa(n))
		}
	}
	if !c.has("limit") {
		return query, defaultBrowseLimit, nil
	}
	limit, err = c.positive("limit")
	return query, limit, err
}

func (c *call) positive(name string) (int, error) {
	n, err := c.integer(name)
	if err == nil && n < 1 {
		err = fail(exitUsage, "--%s must be at least 1", name)
	}
	return n, err
}

// eachPage follows the cursors, past pages that a filter has left short or empty.
func (c *call) eachPage(visit func([]object)) error {
	query, left, err := c.browseQuery()
	for err == nil && left > 0 {
		var page struct {
			Messages []object
			Next     string
		}
		query.Set("limit", strconv.Itoa(min(left, maxBrowsePage)))
		err = c.get("queues/{vhost}/{queue}/messages?"+query.Encode(), &page)
		if err != nil {
			break
		}
		visit(page.Messages)
		if page.Next == "" {
			break
		}
		left -= len(page.Messages)
		query.Del("offset")
		query.Set("cursor", page.Next)
	}
	return c.ifMissing(err, exitData, noSuchQueue)
}

func browse(c *call) error {
	if c.wantsJSON() {
		return browseJSON(c)
	}
	names := strings.Fields("position exchange routing_key size flags leaves_at properties payload arrived_at user connection")
	if c.has("past") {
		names = slices.Replace(names, leavesAtColumn, leavesAtColumn+1, "left_at", "left_as")
	}
	return c.eachPage(func(messages []object) {
		rows := make([][]any, len(messages))
		for i, m := range messages {
			rows[i] = messageRow(m)
			if c.has("past") {
				rows[i] = slices.Replace(rows[i], leavesAtColumn, leavesAtColumn+1, leftText(m), m["left_as"])
			}
		}
		c.printTable(names, rows)
		if len(rows) > 0 {
			c.values["no-table-headers"] = ""
		}
	})
}

// browseJSON leaves the array open after a failure, so that a part does not pass for the whole.
func browseJSON(c *call) error {
	opening := "["
	err := c.eachPage(func(messages []object) {
		for _, m := range messages {
			c.line(opening + jsonText(m))
			opening = ","
		}
	})
	if err == nil {
		c.line(strings.TrimPrefix(opening, ",") + "]")
	}
	return err
}

func messageRow(m object) []any {
	var flags []string
	m["base64"] = m["payload_encoding"] == "base64"
	for _, name := range []string{"unacked", "redelivered", "truncated", "base64"} {
		if m[name] == true {
			flags = append(flags, name)
		}
	}
	if count := m["delivery_count"]; count != nil {
		flags = append(flags, fmt.Sprint("delivery_count=", count))
	}
	leaves := m["expires_at"]
	if leaves == nil {
		leaves = m["due_at"]
	}
	return []any{
		m["position"], m["exchange"], m["routing_key"], m["payload_bytes"], strings.Join(flags, ","), leaves, jsonText(m["properties"]), m["payload"],
		m["arrived_at"], m["user"], m["connection"],
	}
}
