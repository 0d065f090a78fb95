package ctl

import (
	"encoding/json"
	"net/http"
	"time"
)

// awaitSpareQuorum returns once the node can stop without costing a majority.
// It is meant to run just before a stop, so it waits only for that: a node that
// is not running, or is still starting, fails it at once and holds up nothing.
func awaitSpareQuorum(c *call) error {
	const (
		pause = 250 * time.Millisecond
		check = "health/checks/node-is-quorum-critical"
	)
	deadline := time.Now().Add(c.timeout)
	shown := ""
	for {
		status, answer, err := c.roundTrip(http.MethodGet, check, nil)
		if err != nil {
			return err
		}
		var verdict struct {
			Status, Reason string
			// Queues is there, even if empty, only when the check itself has failed.
			Queues []object
		}
		_ = json.Unmarshal(answer, &verdict) // any other answer is a refusal
		switch {
		case verdict.Status == "ok":
			return c.conclude("The node can stop without costing a majority")
		case verdict.Queues == nil:
			return c.refusal(status, answer, check)
		case time.Now().After(deadline):
			return fail(exitTimeout, "gave up after %s seconds: %s", secondsText(c.timeout), verdict.Reason)
		case verdict.Reason != shown:
			shown = verdict.Reason
			c.inform(shown + "; waiting ...")
		}
		time.Sleep(pause)
	}
}
