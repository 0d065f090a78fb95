package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backup"
)

var backupCommands = []command{{
	usage: "backup <directory>", about: "Copy the node's definitions and messages to a directory, or bring an earlier copy up to date",
	banner: "Backing up to {directory} ...", run: takeBackup,
}, {
	usage: "backup_cluster <directory> [--accept-missing=NODES]", about: "Copy all nodes as of one moment to a directory, or bring an earlier copy up to date",
	banner: "Backing the cluster up to {directory} ...", run: backUpCluster,
}, {
	usage: "restore_cluster <directory> [--map=OLD=NEW,...] [--no-links] [--dry-run]", about: "Make this empty cluster the one in a backup, with each queue in its place",
	banner: "Restoring the cluster from {directory} ...", run: restoreCluster,
}}

func takeBackup(c *call) error {
	dir := c.values["directory"]
	if dir == "" {
		return fail(exitUsage, "<directory> is empty")
	}
	// A wrong address or password should neither leave a directory nor wait for one to be read.
	if err := c.get("whoami", nil); err != nil {
		return err
	}
	target, err := backup.Open(disk.OS, dir)
	if err != nil {
		return fail(exitData, "%v", err)
	}
	defer func() { _ = target.Close() }() // the next backup removes what this cannot
	meter := c.newMeter()
	summary, err := c.fetchBackup(target, meter)
	meter.clear()
	if err != nil {
		return err
	}
	c.showBackup(summary)
	if summary.DamagedFiles > 0 {
		return fail(exitData, "the backup is complete, but %d of the node's files are damaged, and so are their copies; \"siltmq inspect verify %s\" names the queues",
			summary.DamagedFiles, dir)
	}
	return nil
}

func (c *call) showBackup(summary backup.Summary) {
	if c.wantsJSON() {
		result := "ok"
		if summary.DamagedFiles > 0 {
			result = "damaged"
		}
		c.line(jsonText(struct {
			Result string `json:"result"`
			backup.Summary
		}{Result: result, Summary: summary}))
		return
	}
	if summary.Member {
		c.inform("The node is a cluster member. Its backup holds only its own queues and replicas, and starts as a node that runs alone.")
	}
	c.showFiles(&summary)
}

func (c *call) showFiles(summary *backup.Summary) {
	if !c.has("silent") {
		c.say("Backed up %d files of node %s: %s copied, %s reused.", summary.Files, summary.Node, bytesText(summary.Copied), bytesText(summary.Reused))
	}
	for _, damage := range summary.Damage {
		c.warn("Damaged: %s: %s", damage.File, damage.Reason)
	}
}

func (c *call) fetchBackup(target *backup.Target, meter *meter) (summary backup.Summary, err error) {
	request, err := target.Request(meter.showEarlier)
	if err != nil {
		return summary, fail(exitData, "%v", err)
	}
	err = c.download("backup", request, func(answer io.Reader) (err error) {
		summary, err = target.Receive(answer, meter.showCopied)
		return err
	})
	return summary, err
}

// download posts the request for a backup, and has receive store the answer.
func (c *call) download(path string, request any, receive func(io.Reader) error) error {
	payload, _ := json.Marshal(request) // it always encodes
	// The timeout is for each wait, since the whole may take hours.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stall := time.AfterFunc(c.timeout, func() { cancel(context.DeadlineExceeded) })
	defer stall.Stop()
	response, err := c.send(ctx, http.MethodPost, path, payload)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		answer, _ := readDocument(response.Body) // the status will do without it
		return c.refusal(response.StatusCode, answer, path)
	}
	err = receive(timedReader{Reader: response.Body, timer: stall, limit: c.timeout})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return c.api.unreachable(context.Cause(ctx))
	case errors.Is(err, backup.ErrEarlierIsBetter):
		return fail(exitData, "the backup was not completed: %v", err)
	case errors.Is(err, backup.ErrCutOff):
		return fail(exitUnavailable, "the backup was not completed: %v", err)
	}
	return fail(exitSoftware, "the backup was not completed: %v", err)
}

func (m *meter) showEarlier(read int64) {
	m.show(func() string { return "Read " + bytesText(read) + " of the earlier backup" })
}

func (m *meter) showCopied(s backup.Summary) {
	m.show(func() string {
		return fmt.Sprintf("%d%% of %s: %s copied, %s reused", 100*(s.Copied+s.Reused)/max(s.Bytes, 1), bytesText(s.Bytes), bytesText(s.Copied), bytesText(s.Reused))
	})
}

// timedReader runs a timer while it waits.
type timedReader struct {
	io.Reader
	timer *time.Timer
	limit time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.limit)
	defer r.timer.Stop()
	return r.Reader.Read(p)
}

// meter shows progress on standard error: in place on a terminal, and otherwise now and then.
type meter struct {
	to      io.Writer
	inPlace bool
	shown   time.Time
}

func (c *call) newMeter() *meter {
	m := &meter{to: c.Err, shown: time.Now()}
	if c.has("quiet") || c.has("silent") {
		m.to = io.Discard
	} else if f, ok := c.Err.(*os.File); ok {
		m.inPlace = term.IsTerminal(int(f.Fd()))
	}
	return m
}

func (m *meter) show(text func() string) {
	format := "%s\n"
	pause := 10 * time.Second
	if m.inPlace {
		format = "\r%s\x1b[K"
		pause = 200 * time.Millisecond
	}
	if time.Since(m.shown) >= pause {
		m.shown = time.Now()
		_, _ = fmt.Fprintf(m.to, format, text())
	}
}

func (m *meter) clear() {
	if m.inPlace {
		_, _ = io.WriteString(m.to, "\r\x1b[K")
	}
}
