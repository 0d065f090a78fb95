package ctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backupset"
)

const (
	restorePath = "cluster/restore"
	// restartPoll is the pause between two looks at a cluster that is restarting.
	restartPoll = 100 * time.Millisecond
)

func restoreCluster(c *call) error {
	if c.values["directory"] == "" {
		return fail(exitUsage, "<directory> is empty")
	}
	source, err := backupset.OpenSource(disk.OS, c.values["directory"])
	if err != nil {
		return fail(exitData, "%v", err)
	}
	defer func() { _ = source.Close() }() // it is only a lock
	var site backupset.Site
	if err := c.ifMissing(c.get(restorePath, &site), exitUnavailable, tooOldForClusterBackups); err != nil {
		return err
	}
	switch {
	case site.RestoredFrom == source.ID:
		c.inform("This cluster was restored from this backup already, so nothing is sent.")
		return c.awaitRestored(source)
	case site.Queues > 0:
		return fail(exitData, "the cluster is not empty: a restore would drop its queues, of which it has %d, counting those in list_deleted_queues", site.Queues)
	case len(site.Down) > 0:
		return fail(exitUnavailable, "a restore needs every node, and there is no answer from %s", strings.Join(site.Down, ", "))
	}
	names, err := mapNodes(source.Members, site.Nodes, c.values["map"])
	if err != nil {
		return err
	}
	restore := backupset.Restore{Version: backupset.Version, Attempt: rand.Text(), Cut: source.Cut, Names: names, NoLinks: c.has("no-links")}
	c.describeRestore(&restore)
	// Damage in the last file should not show only after hours of sending.
	err = c.eachPart(source, "Checked", func(member string, progress func(int)) error {
		if err := source.Send(io.Discard, member, progress); err != nil {
			return fail(exitData, "%v", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if c.has("dry-run") {
		c.concludeRestore("checked", source, "The backup is intact, and suits this cluster. Nothing was changed.")
		return nil
	}
	err = c.eachPart(source, "Sent", func(member string, progress func(int)) error { return c.sendPart(source, restore, member, progress) })
	if err != nil {
		return err
	}
	if err := c.request(http.MethodPost, restorePath, object{"attempt": restore.Attempt, "backup": source.ID}, nil); err != nil {
		return err
	}
	c.inform("Every node has its part, and they are restarting ...")
	return c.awaitRestored(source)
}

// mapNodes gives each member of a backup a node: the one that a list of OLD=NEW names, or else its namesake.
func mapNodes(members []backupset.Member, nodes []string, list string) (map[string]string, error) {
	if len(members) != len(nodes) {
		return nil, fail(exitData, "the backup is of %d nodes, and this cluster has %d", len(members), len(nodes))
	}
	names := map[string]string{}
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		from, to, _ := strings.Cut(entry, "=")
		switch {
		case to == "" || names[from] != "":
			return nil, fail(exitUsage, "--map takes OLD=NEW once for a node, with commas in between, and not '%s'", entry)
		case !slices.ContainsFunc(members, func(m backupset.Member) bool { return m.Name == from }):
			return nil, fail(exitUsage, "--map names '%s', and the backup has no such node", from)
		}
		names[from] = to
	}
	free := slices.Clone(nodes)
	for _, m := range members {
		if names[m.Name] == "" {
			names[m.Name] = m.Name
		}
		at := slices.Index(free, names[m.Name])
		if at < 0 {
			return nil, fail(exitUsage, "the backup's node '%s' needs a node of its own; use --map=%s=NEW, with one of: %s", m.Name, m.Name, strings.Join(free, ", "))
		}
		free = slices.Delete(free, at, at+1)
	}
	return names, nil
}

func (c *call) describeRestore(restore *backupset.Restore) {
	cut := &restore.Cut
	c.inform("The backup is of " + cut.Taken.Format(time.RFC3339) + ".")
	for _, m := range cut.Members {
		c.inform(fmt.Sprintf("Node %s takes the place of %s.", restore.Names[m.Name], m.Name))
	}
	c.warnOfMissing(&cut.Plan)
	if cut.Links > 0 && !restore.NoLinks {
		c.warn("Its shovels and federation upstreams (%d) connect as soon as it is restored, unless --no-links leaves them out.", cut.Links)
	}
}

// eachPart does something that reads every member's part, under one meter.
func (c *call) eachPart(source *backupset.Source, verb string, do func(member string, progress func(read int)) error) error {
	var done, total int64
	for _, m := range source.Members {
		total += source.Bytes(m.Name)
	}
	_ = c.out.Flush() // Run reports a failure
	meter := c.newMeter()
	defer meter.clear()
	for _, m := range source.Members {
		err := do(m.Name, func(read int) {
			done += int64(read)
			meter.show(func() string { return fmt.Sprintf("%s %d%% of %s", verb, 100*done/max(total, 1), bytesText(total)) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sendPart has the node that stands for member store its part, beside its own data.
func (c *call) sendPart(source *backupset.Source, restore backupset.Restore, member string, progress func(int)) error {
	restore.Bytes = source.Bytes(member)
	// The timeout is for each wait, since the whole may take hours.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stall := time.AfterFunc(c.timeout, func() { cancel(context.DeadlineExceeded) })
	defer stall.Stop()
	body, feed := io.Pipe()
	var feeding sync.WaitGroup
	var unread error
	feeding.Go(func() {
		unread = backupset.WriteMessage(feed, restore)
		if unread == nil {
			unread = source.Send(feed, member, func(read int) {
				stall.Reset(c.timeout)
				progress(read)
			})
		}
		_ = feed.CloseWithError(unread) // it cannot fail
	})
	path := restorePath + "/" + url.PathEscape(restore.Names[member])
	response, err := c.sendFrom(ctx, http.MethodPut, path, body)
	if err == nil {
		defer response.Body.Close()
	}
	_ = body.Close() // an early answer leaves some unsent
	feeding.Wait()
	switch {
	case unread != nil && !errors.Is(unread, io.ErrClosedPipe):
		return fail(exitData, "%v", unread)
	case err != nil && ctx.Err() != nil:
		return c.api.unreachable(context.Cause(ctx))
	case err != nil:
		return err
	case response.StatusCode != http.StatusNoContent:
		answer, _ := readDocument(response.Body) // the status will do without it
		return c.refusal(response.StatusCode, answer, restorePath)
	}
	return nil
}

// awaitRestored waits until all nodes run as the restored cluster.
func (c *call) awaitRestored(source *backupset.Source) error {
	for start := time.Now(); ; time.Sleep(restartPoll) {
		var site backupset.Site
		err := c.get(restorePath, &site)
		switch {
		case err == nil && site.RestoredFrom == source.ID && len(site.Down) == 0:
			c.concludeRestore("ok", source, "The cluster is restored.")
			return nil
		case err != nil && exitCode(err) == exitRefused:
			c.concludeRestore("ok", source, "This node is restored, and has the backup's users. Log in as one of them to see whether all nodes are up.")
			return nil
		case time.Since(start) < c.timeout:
		case err != nil:
			return fail(exitTimeout, "the restore is committed, and goes on by itself, but %v", err)
		default:
			return fail(exitTimeout, "the restore is committed, and goes on by itself, but these nodes are not back yet: %s", strings.Join(site.Down, ", "))
		}
	}
}

func (c *call) concludeRestore(result string, source *backupset.Source, text string) {
	if c.wantsJSON() {
		c.line(jsonText(object{"result": result, "id": source.ID, "taken": source.Taken}))
	}
	c.inform(text)
}
