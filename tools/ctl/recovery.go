package ctl

import (
	"net/http"
	"time"

	"github.com/siltmq/siltmq/internal/core/loss"
)

// recoveryTimeout allows for a sync for each of many queues.
const recoveryTimeout = 5 * time.Minute

func forget(c *call) error {
	path := "nodes/{member}?report=true"
	if c.has("force") {
		path += "&force=true"
	}
	report := loss.Report{Done: true} // release 0.1 sends none
	if err := c.request(http.MethodDelete, path, nil, &report); err != nil {
		return err
	}
	c.printLosses(&report)
	return nil
}

func recoverCluster(c *call) error {
	var report loss.Report
	if err := c.request(http.MethodPost, "cluster/recover", object{"confirm": c.has("confirm")}, &report); err != nil {
		return err
	}
	if !report.Done {
		c.inform("With --confirm, this is what happens:")
	}
	c.printLosses(&report)
	if report.Done {
		c.inform("The cluster is recovered.")
	} else {
		c.inform("Nothing was changed.")
	}
	return nil
}

func (c *call) printLosses(report *loss.Report) {
	if c.wantsJSON() {
		c.line(jsonText(report))
		return
	}
	for _, line := range report.Lines() {
		c.say("%s", line)
	}
}
