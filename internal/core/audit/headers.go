package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Headers returns an event as the headers of a message on RabbitMQ's event exchange.
// Where the client was, and how many messages it cost, are added under names of our own.
func (e *Event) Headers() wire.Table {
	h := wire.Table{"timestamp_in_ms": e.Time, "user_who_performed_action": e.User, "node": e.Node, "performed_via": e.Via}
	for name, value := range e.Details {
		if texts, isList := value.([]string); isList {
			value = array(texts)
		}
		h[name] = value
	}
	for name, value := range map[string]string{"vhost": e.VHost, "name": e.Name, "performed_from": e.Source} {
		if value != "" {
			h[name] = value
		}
	}
	if e.Messages != nil {
		h["messages"] = *e.Messages
	}
	switch e.Type {
	case "queue.created", "queue.deleted":
		if kind, known := h["type"].(string); known {
			h["type"] = "rabbit_" + kind + "_queue"
		}
		h["arguments"] = pairs(h["arguments"])
	case "exchange.created", "exchange.deleted", "consumer.created":
		h["arguments"] = pairs(h["arguments"])
	case "binding.created", "binding.deleted":
		h["arguments"] = pairs(h["arguments"])
		h["source_kind"] = "exchange"
		h["destination_name"] = e.Name
	}
	if strings.Contains(e.Type, "permission.") {
		h["user"] = e.Name
	}
	return h
}

func array(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

// pairs turns a table into an array of texts, which is the type that RabbitMQ gives arguments.
func pairs(value any) []any {
	table, _ := value.(wire.Table)
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(table)) {
		texts = append(texts, fmt.Sprintf("%s=%v", name, table[name]))
	}
	return array(texts)
}
