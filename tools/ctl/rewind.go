package ctl

import (
	"cmp"
	"fmt"
	"net/http"
)

const (
	pastUsage = "[--past] [--since=TIME] [--left-as=CAUSE]"
	purgePath = "queues/{vhost}/{queue}/contents"
)

var rewindCommands = []command{
	{
		usage: "rewind <queue> --to=TIME [--left-as=CAUSE] [--destination=QUEUE] " + moveUsage,
		about: "Queue again what arrived since a time, or an age such as 10m, and has left", run: moving("rewind"),
	},
	{
		usage: "undo_purge <queue> [--id=ID] [--destination=QUEUE] [--no-wait]", about: "Bring back the messages of a purge with --undoable",
		banner: "Undoing a purge of queue '{queue}' in vhost '{vhost}' ...", run: undoPurge,
	},
}

func purgeQueue(c *call) error {
	if !c.has("undoable") {
		return c.ifMissing(c.delete(purgePath), exitData, noSuchQueue)
	}
	// Release 0.1 would ignore the option and purge for good. A name that is no
	// queue's loses nothing, and the purge has the better words for it.
	var queue, purge object
	err := c.get("queues/{vhost}/{queue}", &queue)
	switch {
	case err != nil && !isMissing(err):
		return err
	case err == nil && queue["purge_undoable"] == nil && queue["purge_final_because"] == nil:
		return fail(exitSoftware, "this node's release cannot undo a purge; nothing was purged")
	}
	if err := c.request(http.MethodDelete, purgePath+"?undoable=true", nil, &purge); err != nil {
		return c.ifMissing(err, exitData, noSuchQueue)
	}
	switch {
	case c.wantsJSON():
		c.line(jsonText(purge))
		return nil
	case number(purge, "messages") == 0:
		return c.conclude("The queue had no ready messages")
	}
	return c.conclude("Purged %s; undo_purge brings them back until %v (id %v)", counted(int(number(purge, "messages")), "message"), purge["until"], purge["id"])
}

func undoPurge(c *call) error {
	if c.has("id") && c.values["id"] == "" {
		return fail(exitUsage, "--id is empty")
	}
	move, err := c.runMove(object{"action": "rewind", "purge": cmp.Or(c.values["id"], "last")})
	switch {
	case err != nil:
		return err
	case move["state"] != "done" || c.has("no-wait"):
		return c.reportMove(move)
	case c.wantsJSON():
		c.line(jsonText(move))
	case move["notice"] == nil:
		return c.conclude("Done: %v of the %v purged messages came back", move["moved"], move["purged"])
	}
	if move["notice"] != nil {
		return fail(exitData, "%v", move["notice"])
	}
	return nil
}

// leftText is when a message of the past left: a time, or an interval of ISO 8601 if that is all that is known.
func leftText(m object) any {
	if earliest := m["left_at_earliest"]; earliest != nil {
		return fmt.Sprint(earliest, "/", m["left_at"])
	}
	return m["left_at"]
}
