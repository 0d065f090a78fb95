package ctl

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

func runDoctor(c *call) error {
	patience, err := time.ParseDuration(cmp.Or(c.values["unconsumed-after"], "0s"))
	if err != nil || patience < 0 {
		return fail(exitUsage, "--unconsumed-after must be a time such as 90s or 10m")
	}
	var report struct {
		Node     string   `json:"node"`
		Findings []object `json:"findings"`
	}
	if err := c.get("doctor?unconsumed_after="+strconv.Itoa(int(patience.Seconds())), &report); err != nil {
		return c.ifMissing(err, exitSoftware, "this node's release has no doctor; ask one that has been upgraded")
	}
	if c.wantsJSON() {
		c.line(jsonText(report))
	} else if len(report.Findings) == 0 {
		c.inform("Node " + report.Node + " finds nothing wrong.")
	} else {
		printFindings(c, report.Findings)
	}
	if n := len(report.Findings); n > 0 {
		return fail(exitUnavailable, "node %s has findings: %d", report.Node, n)
	}
	return nil
}

// printFindings gives the advice once for a run of findings that share it.
func printFindings(c *call, findings []object) {
	for i, f := range findings {
		c.say("%s: %v", strings.ToUpper(cellText(f["severity"])), f["summary"])
		if i+1 == len(findings) || findings[i+1]["advice"] != f["advice"] {
			c.say("  What to do: %v", f["advice"])
			c.line("")
		}
	}
}
