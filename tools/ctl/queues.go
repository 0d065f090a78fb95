package ctl

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

var queueCommands = []command{
	{
		usage: "list_queues [<column>...] [--online] [--offline] [--local]", about: "List queues",
		banner: "Timeout: {timeout} seconds ...\nListing queues for vhost {vhost} ...",
		list: &listing{
			load: loadQueues, derive: completeCounts, columns: "name messages",
			more: "durable auto_delete exclusive arguments type state policy operator_policy effective_policy_definition " +
				"messages_ready messages_unacknowledged message_bytes_ready messages_dropped consumers node leader members online " +
				"rewind_window rewind_max_bytes messages_kept message_bytes_kept kept_since",
		},
	},
	{
		usage: "list_exchanges [<column>...]", about: "List exchanges", banner: "Listing exchanges for vhost {vhost} ...",
		list: &listing{path: "exchanges/{vhost}", columns: "name type", more: "durable auto_delete internal arguments policy messages_delayed"},
	},
	{
		usage: "list_bindings [<column>...]", about: "List bindings", banner: "Listing bindings for vhost {vhost}...",
		list: &listing{
			path:    "bindings/{vhost}",
			columns: "source_name=source source_kind destination_name=destination destination_kind=destination_type routing_key arguments",
			derive:  func(binding object) { binding["source_kind"] = "exchange" },
		},
	},
	{
		usage: "purge_queue <queue> [--undoable]", about: "Remove a queue's ready messages", banner: "Purging queue '{queue}' in vhost '{vhost}' ...",
		run: purgeQueue,
	},
	{
		usage: "delete_queue <queue> [-e|--if-empty] [-u|--if-unused] [--undoable]", about: "Delete a queue",
		banner: "Deleting queue '{queue}' on vhost '{vhost}' ...", run: deleteQueue,
	},
}

// markUnknown fills in the counts that the API leaves out of a queue that the node has not heard from.
func markUnknown(queue object) {
	for _, name := range strings.Fields("messages messages_ready messages_unacknowledged messages_held message_bytes message_bytes_ready consumers") {
		if queue[name] == nil {
			queue[name] = "unknown"
		}
	}
}

// completeCounts is markUnknown, and fills in the counts that the API leaves out if they are zero.
func completeCounts(queue object) {
	var absent any = 0
	if queue["messages"] == nil {
		absent = "unknown"
	}
	for _, name := range []string{"messages_kept", "message_bytes_kept"} {
		if queue[name] == nil {
			queue[name] = absent
		}
	}
	markUnknown(queue)
}

func loadQueues(c *call) (queues []object, err error) {
	var o overview
	err = c.get("queues/{vhost}", &queues)
	if err == nil && c.has("local") {
		err = c.get("overview", &o)
	}
	return slices.DeleteFunc(queues, func(q object) bool {
		online := q["state"] == "running"
		wrongState := c.has("online") && !online || c.has("offline") && online
		wrongNode := c.has("local") && q["node"] != o.Node
		return wrongState || wrongNode
	}), err
}

const noSuchQueue = "No queue '{queue}' was found in vhost '{vhost}'"

func deleteQueue(c *call) error {
	const path = "queues/{vhost}/{queue}"
	var queue, deleted object
	err := c.get(path, &queue)
	if err == nil && c.has("undoable") {
		err = checkUndoable(queue)
	}
	if err == nil {
		query := fmt.Sprintf("?if-empty=%t&if-unused=%t&undoable=%t", c.has("if-empty"), c.has("if-unused"), c.has("undoable"))
		err = c.request(http.MethodDelete, path+query, nil, &deleted)
	}
	if err != nil {
		return c.ifMissing(err, exitUsage, noSuchQueue)
	}
	if c.has("undoable") {
		markUnknown(deleted)
		return c.conclude("Queue was deleted with %v messages; undo_delete brings it back until %v", deleted["messages"], deleted["until"])
	}
	if queue["messages_ready"] == nil {
		return c.conclude("Queue was successfully deleted with an unknown number of ready messages")
	}
	return c.conclude("Queue was successfully deleted with %v ready messages", queue["messages_ready"])
}
