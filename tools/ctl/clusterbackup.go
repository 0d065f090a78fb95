package ctl

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/backupset"
)

// maxLacksShown bounds the queues that are named for one missing node.
const maxLacksShown = 20

func backUpCluster(c *call) error {
	dir := c.values["directory"]
	if dir == "" {
		return fail(exitUsage, "<directory> is empty")
	}
	var plan backupset.Plan
	if err := c.ifMissing(c.get("cluster/backup", &plan), exitUnavailable, tooOldForClusterBackups); err != nil {
		return err
	}
	if err := c.acceptMissing(&plan); err != nil {
		return err
	}
	target, err := backupset.Open(disk.OS, dir, plan)
	if err != nil {
		return fail(exitData, "%v", err)
	}
	defer func() { _ = target.Close() }() // the next backup removes what this cannot
	meter := c.newMeter()
	request, err := target.Request(meter.showEarlier)
	if err != nil {
		meter.clear()
		return fail(exitData, "%v", err)
	}
	var summary backupset.Summary
	err = c.download("cluster/backup", request, func(answer io.Reader) (err error) {
		summary, err = target.Receive(answer, func(s backupset.Summary) { meter.showCopied(totalOf(s.Nodes)) })
		return err
	})
	meter.clear()
	if err != nil {
		return err
	}
	c.showClusterBackup(&summary)
	if damaged := totalOf(summary.Nodes).DamagedFiles; damaged > 0 {
		return fail(exitData, "the backup is complete, but %d of the nodes' files are damaged, and so are their copies; \"siltmq inspect verify %s/node-NAME\" names the queues",
			damaged, dir)
	}
	return nil
}

const tooOldForClusterBackups = "this node runs a release that cannot back up or restore a whole cluster"

// acceptMissing fails unless every member that cannot be copied was named as one that may be missing.
func (c *call) acceptMissing(plan *backupset.Plan) error {
	accepted := strings.FieldsFunc(c.values["accept-missing"], func(r rune) bool { return r == ',' })
	for _, name := range accepted {
		if !slices.ContainsFunc(plan.Members, func(m backupset.Member) bool { return m.Name == name }) {
			return fail(exitUsage, "--accept-missing names '%s', which is no member of the cluster", name)
		}
	}
	missing := 0
	for _, m := range plan.Members {
		if m.Missing != "" {
			missing++
		}
	}
	isRefused := func(m backupset.Member) bool { return m.Missing != "" && !slices.Contains(accepted, m.Name) }
	switch {
	case 2*missing >= len(plan.Members):
		c.warnOfMissing(plan)
		return fail(exitUnavailable, "nothing was copied, since a cluster's backup needs a majority of its nodes; \"backup\" copies one node")
	case slices.ContainsFunc(plan.Members, isRefused):
		c.warnOfMissing(plan)
		return fail(exitUnavailable, "nothing was copied; to go without what is listed, add --accept-missing=%s", plan.MissingNames())
	}
	return nil
}

func (c *call) warnOfMissing(plan *backupset.Plan) {
	for _, m := range plan.Members {
		if m.Missing == "" {
			continue
		}
		c.warn("Missing: node %s %s.", m.Name, m.Missing)
		for _, q := range m.Lacks[:min(len(m.Lacks), maxLacksShown)] {
			outcome := "is restored empty"
			if q.Type == "quorum" {
				outcome = "has no majority, and needs recover_cluster after a restore"
			}
			c.warn("  Without it the %s queue '%s' in vhost '%s' %s.", q.Type, q.Name, q.VHost, outcome)
		}
		if more := len(m.Lacks) - maxLacksShown; more > 0 {
			c.warn("  So do %d more queues.", more)
		}
	}
}

func totalOf(nodes []backup.Summary) (total backup.Summary) {
	for i := range nodes {
		total.Bytes += nodes[i].Bytes
		total.Copied += nodes[i].Copied
		total.Reused += nodes[i].Reused
		total.DamagedFiles += nodes[i].DamagedFiles
	}
	return total
}

func (c *call) showClusterBackup(summary *backupset.Summary) {
	if c.wantsJSON() {
		result := "ok"
		if totalOf(summary.Nodes).DamagedFiles > 0 {
			result = "damaged"
		}
		missing := slices.DeleteFunc(slices.Clone(summary.Members), func(m backupset.Member) bool { return m.Missing == "" })
		c.line(jsonText(object{
			"result": result, "id": summary.ID, "taken": summary.Taken, "nodes": summary.Nodes, "missing": missing,
			"paused_ms": summary.Paused.Seconds() * 1000,
		}))
		return
	}
	for i := range summary.Nodes {
		c.showFiles(&summary.Nodes[i])
	}
	c.warnOfMissing(&summary.Plan)
	c.inform(fmt.Sprintf("The backup is of %s. Writes waited for up to %v.", summary.Taken.Format(time.RFC3339), summary.Paused.Round(100*time.Microsecond)))
}
