package ctl

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
)

const deletedQueuePath = "deleted-queues/{vhost}/{queue}"

var undoCommands = []command{
	{
		usage: "list_deleted_queues [<column>...]", about: "List the deleted queues that can be brought back",
		banner: "Listing deleted queues for vhost {vhost} ...",
		list: &listing{
			path: "deleted-queues/{vhost}", derive: markUnknown, columns: "id name messages message_bytes deleted_by deleted_at until state",
			more: "type arguments bindings messages_ready messages_unacknowledged",
		},
	},
	{
		usage: "undo_delete <queue> [--id=N] [--no-wait]", about: "Bring back a queue that was deleted with --undoable",
		banner: "Restoring queue '{queue}' in vhost '{vhost}' ...", run: undoDelete,
	},
	{
		usage: "free_deleted_queue <queue> [--id=N]", about: "Make a deletion final, and free its space",
		banner: "Freeing the deleted queue '{queue}' in vhost '{vhost}' ...",
		run:    func(c *call) error { return asDataError(c.delete(deletedQueuePath + c.chosenDeletion())) },
	},
}

// chosenDeletion returns the query for --id, if that was given.
func (c *call) chosenDeletion() string {
	if !c.has("id") {
		return ""
	}
	return "?id=" + url.QueryEscape(c.values["id"])
}

// asDataError keeps the broker's words for an object that is missing.
func asDataError(err error) error {
	if isMissing(err) {
		return fail(exitData, "%v", err)
	}
	return err
}

// checkUndoable comes before a deletion with --undoable, since release 0.1 would ignore the option and delete for good.
func checkUndoable(queue object) error {
	if queue["deletion_undoable"] == nil && queue["deletion_final_because"] == nil {
		return fail(exitSoftware, "this node's release cannot undo a deletion; nothing was deleted")
	}
	return nil
}

func undoDelete(c *call) error {
	// Listening begins first, or an early Ctrl-C would leave a move running.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)
	var restored object
	if err := c.request(http.MethodPost, deletedQueuePath+"/undo"+c.chosenDeletion(), nil, &restored); err != nil {
		return asDataError(err)
	}
	missing, _ := restored["missing_bindings"].([]any)
	for _, b := range missing {
		c.warn("The binding from '%v' with key '%v' is not restored: %v", field(b, "source"), field(b, "routing_key"), field(b, "reason"))
	}
	move, merges := restored["move"].(object)
	if merges && !c.has("no-wait") {
		c.values["id"] = fmt.Sprint(move["id"])
		c.inform(c.expand("The queue has been declared again, so move {id} takes the messages into it; Ctrl-C cancels that"))
		move, err := c.follow(move, interrupts)
		if err != nil {
			return c.ifMissing(err, exitData, noSuchMove)
		}
		if move["state"] != "done" {
			return fail(exitSoftware, "%v; the rest are kept for another undo_delete", c.reportMove(move))
		}
		restored["move"] = move
	}
	markUnknown(restored)
	switch {
	case c.wantsJSON():
		c.line(jsonText(restored))
		return nil
	case merges && c.has("no-wait"):
		return c.conclude("Started move %v (messages: %v, bindings restored: %v)", move["id"], restored["messages"], restored["bindings"])
	}
	return c.conclude("Restored the queue (messages: %v, bindings: %v)", restored["messages"], restored["bindings"])
}
