package ctl

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	moveUsage  = filterUsage + " [--rate=N] [--dry-run] [--no-wait]"
	movePath   = "moves/{vhost}/{id}"
	noSuchMove = "No move '{id}' is known in vhost '{vhost}'. A move ends with its node, and what it had not moved is still in its queue"

	maxMovePoll = 250 * time.Millisecond
	moveReport  = 2 * time.Second
)

var messageCommands = []command{
	{
		usage: "browse <queue> " + filterUsage + " " + pastUsage + " [--offset=N] [--truncate=BYTES]",
		about: "Show a queue's messages, or those that have left it, changing nothing", run: browse,
	},
	{usage: "move <queue> <destination> " + moveUsage, about: "Move ready messages to another queue", run: moving("move")},
	{usage: "replay <queue> " + moveUsage, about: "Send dead letters back to the queues they died in", run: moving("replay")},
	{usage: "delete_messages <queue> " + moveUsage, about: "Delete the ready messages that match", run: moving("delete")},
	{
		usage: "list_moves [<column>...]", about: "List running and recent moves", banner: "Listing moves for vhost {vhost} ...",
		list: &listing{
			path: "moves/{vhost}", columns: "id queue action destination dry_run state total moved skipped error",
			more: "scanned filter limit rate user node started_at ended_at to left_as purge notice",
		},
	},
	{usage: "cancel_move <id>", about: "Stop a move", banner: "Cancelling move '{id}' ...", run: deleting(movePath, exitData, noSuchMove)},
}

func moving(action string) action {
	return func(c *call) error {
		move, err := c.runMove(object{"action": action, "filter": c.filter(), "dry_run": c.has("dry-run")})
		if err != nil {
			return err
		}
		if notice := move["notice"]; notice != nil {
			_ = c.out.Flush() // Run reports a failure
			c.warn("%v", notice)
		}
		return c.reportMove(move)
	}
}

// runMove adds the options to a request, and returns the move as it ended or, with --no-wait, as it began.
func (c *call) runMove(body object) (move object, err error) {
	for _, name := range []string{"destination", "to", "left-as"} {
		if c.has(name) {
			body[apiName(name)] = c.values[name]
		}
	}
	for _, name := range []string{"limit", "rate"} {
		if c.has(name) {
			body[name], err = c.positive(name)
			if err != nil {
				return nil, err
			}
		}
	}
	// Listening begins first, or an early Ctrl-C would leave the move running.
	interrupts := make(chan os.Signal, 1)
	if !c.has("no-wait") {
		signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
		defer signal.Stop(interrupts)
	}
	if err := c.request(http.MethodPost, "queues/{vhost}/{queue}/moves", body, &move); err != nil {
		return nil, asDataError(err) // it says which of the queues is missing
	}
	c.values["id"] = fmt.Sprint(move["id"])
	if c.has("no-wait") {
		return move, nil
	}
	c.inform(c.expand("Started move {id}; Ctrl-C cancels it"))
	move, err = c.follow(move, interrupts)
	return move, c.ifMissing(err, exitData, noSuchMove)
}

// follow returns the move as it ended. It has no limit, since a slow move may take days.
func (c *call) follow(move object, interrupts chan os.Signal) (object, error) {
	report := time.Now().Add(moveReport)
	for pause := 5 * time.Millisecond; move["state"] == "running"; pause = min(2*pause, maxMovePoll) {
		if time.Now().After(report) {
			c.inform(fmt.Sprintf("Looked at %v of %v: %s so far", move["scanned"], move["total"], moveCounts(move)))
			report = time.Now().Add(moveReport)
		}
		select {
		case <-time.After(pause):
		case <-interrupts:
			signal.Stop(interrupts) // a second one ends this process
			if err := c.delete(movePath); err != nil {
				return nil, err
			}
		}
		move = nil
		if err := c.get(movePath, &move); err != nil {
			return nil, err
		}
	}
	return move, nil
}

func moveCounts(move object) string {
	verb := map[any]string{"move": "moved", "replay": "replayed", "delete": "deleted", "rewind": "rewound"}[move["action"]]
	if move["dry_run"] == true {
		verb = "would be " + verb
	}
	text := fmt.Sprintf("%v %s", move["moved"], verb)
	if number(move, "skipped") > 0 {
		text += fmt.Sprintf(", %v skipped with no queue to go back to", move["skipped"])
	}
	return text
}

func (c *call) reportMove(move object) error {
	if c.wantsJSON() {
		c.line(jsonText(move))
	}
	switch state := move["state"]; {
	case state == "failed":
		return fail(exitSoftware, "the move failed (%s): %v", moveCounts(move), move["error"])
	case state == "cancelled":
		return fail(exitSoftware, "the move was cancelled (%s)", moveCounts(move))
	case c.wantsJSON():
	case c.has("no-wait"):
		c.say("%v", move["id"])
	default:
		return c.conclude("Done: %s, of %v looked at", moveCounts(move), move["scanned"])
	}
	return nil
}
