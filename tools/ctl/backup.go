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
	if !c.has("silent") {
		c.say("Backed up %d files of node %s: %s copied, %s reused.", summary.Files, summary.Node, bytesText(summary.Copied), bytesText(summary.Reused))
	}
	for _, damage := range summary.Damage {
		c.warn("Damaged: %s: %s", damage.File, damage.Reason)
	}
}

func (c *call) fetchBackup(target *backup.Target, meter *meter) (summary backup.Summary, err error) {
	request, err := target.Request(func(read int64) {
		meter.show(func() string { return "Read " + bytesText(read) + " of the earlier backup" })
	})
	if err != nil {
		return summary, fail(exitData, "%v", err)
	}
	payload, _ := json.Marshal(request) // it always encodes
	// The timeout is for each wait, since the whole may take hours.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stall := time.AfterFunc(c.timeout, func() { cancel(context.DeadlineExceeded) })
	defer stall.Stop()
	response, err := c.send(ctx, http.MethodPost, "backup", payload)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		answer, _ := readDocument(response.Body) // the status will do without it
		return summary, c.refusal(response.StatusCode, answer, "backup")
	}
	summary, err = target.Receive(timedReader{Reader: response.Body, timer: stall, limit: c.timeout}, func(s backup.Summary) {
		meter.show(func() string {
			return fmt.Sprintf("%d%% of %s: %s copied, %s reused", 100*(s.Copied+s.Reused)/max(s.Bytes, 1), bytesText(s.Bytes), bytesText(s.Copied), bytesText(s.Reused))
		})
	})
	switch {
	case err == nil:
		return summary, nil
	case ctx.Err() != nil:
		return summary, c.api.unreachable(context.Cause(ctx))
	case errors.Is(err, backup.ErrEarlierIsBetter):
		return summary, fail(exitData, "the backup was not completed: %v", err)
	case errors.Is(err, backup.ErrCutOff):
		return summary, fail(exitUnavailable, "the backup was not completed: %v", err)
	}
	return summary, fail(exitSoftware, "the backup was not completed: %v", err)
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
