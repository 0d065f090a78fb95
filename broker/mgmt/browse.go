package mgmt

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

const defaultBrowseLimit = 20

// parseFilter refuses whatever would select more than the caller can have meant.
func parseFilter(parts map[string]any) (f queue.Filter, err error) {
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		text, isText := parts[name].(string)
		switch name {
		case "routing_key":
			f.RoutingKey = &text
		case "body":
			f.Body = []byte(text)
		case "header":
			var value string
			var valued bool
			f.Header, value, valued = strings.Cut(text, "=")
			if valued {
				f.HeaderValue = &value
			}
			text = f.Header
		default:
			return f, badRequest("'%s' is not known; the filters are routing_key, header and body", name)
		}
		if !isText {
			return f, badRequest("the filter '%s' must be a string", name)
		}
		if text == "" && name != "routing_key" {
			return f, badRequest("the filter '%s' is empty; leave it out to select every message", name)
		}
	}
	return f, nil
}

func showFilter(f *queue.Filter) map[string]string {
	parts := map[string]string{}
	if f.RoutingKey != nil {
		parts["routing_key"] = *f.RoutingKey
	}
	if f.HeaderValue != nil {
		parts["header"] = f.Header + "=" + *f.HeaderValue
	} else if f.Header != "" {
		parts["header"] = f.Header
	}
	if len(f.Body) > 0 {
		parts["body"] = string(f.Body)
	}
	return parts
}

func parseBrowse(rawQuery string) (request broker.BrowseRequest, base64 bool, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return request, false, badRequest("the query is not valid: %v", err)
	}
	for name, values := range query {
		if len(values) > 1 {
			return request, false, badRequest("'%s' is given more than once", name)
		}
	}
	request.Past, err = takePast(query)
	if err != nil {
		return request, false, err
	}
	numbers := map[string]int{"offset": 0, "limit": defaultBrowseLimit, "truncate": queue.Unlimited}
	filter := object{}
	for name, values := range query {
		_, isNumber := numbers[name]
		value := values[0]
		switch {
		case isNumber:
			numbers[name], err = strconv.Atoi(value)
			if err != nil || numbers[name] < 0 {
				return request, false, badRequest("%s must be a whole number, and not negative", name)
			}
		case name == "cursor":
			request.Cursor = value
		case name == "encoding":
			base64 = value == "base64"
			if !base64 && value != "auto" {
				return request, false, errEncoding
			}
		default:
			filter[name] = value
		}
	}
	request.Offset = int64(numbers["offset"])
	request.Limit = numbers["limit"]
	request.BodyLimit = numbers["truncate"]
	request.Filter, err = parseFilter(filter)
	return request, base64, err
}

type foundJSON struct {
	Position int64 `json:"position"`
	messageJSON
	Truncated     bool      `json:"truncated"`
	Unacked       bool      `json:"unacked"`
	DeliveryCount uint32    `json:"delivery_count,omitzero"`
	Expires       time.Time `json:"expires_at,omitzero"`
	Due           time.Time `json:"due_at,omitzero"`
	Arrived       time.Time `json:"arrived_at,omitzero"`
	User          string    `json:"user,omitempty"`
	Connection    string    `json:"connection,omitempty"`
	leftJSON
}

// pageMemory is about the most that a page takes. The core ends one after the
// message with which it passes 20 MiB.
func (s *Server) pageMemory(request *broker.BrowseRequest) int64 {
	const pageBytes, usualProperties = 20 << 20, 4 << 10
	body := int64(s.broker.Limits().MaxMessageSize)
	if request.BodyLimit != queue.Unlimited {
		body = min(body, int64(request.BodyLimit))
	}
	return min(int64(min(request.Limit, math.MaxUint16))*(body+usualProperties), pageBytes+body)
}

func (s *Server) browse(c *call, session *broker.Session) (any, error) {
	request, base64, err := parseBrowse(c.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	if err := c.chargeUpTo(s.pageMemory(&request)); err != nil {
		return nil, err
	}
	page, err := session.Browse(c.names["queue"], request)
	if err != nil {
		return nil, err
	}
	var delays bool
	if q := s.broker.Queue(c.names["vhost"], c.names["queue"]); q != nil {
		_, delays = q.Definition().Delays()
	}
	var size int64
	messages := make([]*foundJSON, len(page.Messages))
	for i := range page.Messages {
		m := &page.Messages[i]
		shown := foundJSON{Position: m.Position, Truncated: len(m.Body) < m.BodySize, Unacked: m.Unacked, DeliveryCount: m.Returns}
		shown.messageJSON = showMessage(&m.Delivery, m.Body, m.BodySize, base64)
		at := time.UnixMilli(min(m.Expires, lastJSONTime)).UTC()
		if m.Expires != 0 && delays {
			shown.Due = at
		} else if m.Expires != 0 {
			shown.Expires = at
		}
		origin := envelope.DecodeOrigin(m.Origin)
		shown.Arrived = origin.Arrived
		shown.User = origin.User
		shown.Connection = origin.Connection
		shown.leftJSON = showLeft(m.Left)
		messages[i] = &shown
		size += shownMemory(&m.Delivery, m.Body)
	}
	if size <= freeMemory {
		c.refund() // before a slow client can keep it from others
	}
	next, _ := json.Marshal(optional(page.Next)) // a string or null
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if err := writeMessages(c, `{"messages":`, messages, fmt.Sprintf(`,"next":%s,"position":%d}`, next, page.Position)); err != nil {
			s.log.Debug("could not answer a management request", "path", c.URL.Path, "error", err)
		}
	}), nil
}

// lastJSONTime is the end of the year 9999, in Unix milliseconds.
const lastJSONTime = 253402300799999
