package ctl

import (
	"fmt"
	"net/http"
	"time"

	"github.com/siltmq/siltmq/internal/base/bytesize"
)

const (
	scrubPath = "store/scrub"
	// scrubStart is how long a node may take to begin a pass.
	scrubStart = time.Minute
)

// runScrub starts a pass, and waits for it without limit, since it may take hours.
func runScrub(c *call) error {
	var rate bytesize.Size
	if c.has("rate") {
		if err := rate.UnmarshalText([]byte(c.values["rate"])); err != nil || rate == 0 {
			return fail(exitUsage, "--rate must be a size such as 50MB, which is read each second")
		}
	}
	var started object
	if err := c.request(http.MethodPost, scrubPath, object{"rate": int64(rate)}, &started); err != nil {
		return err
	}
	if c.has("no-wait") {
		return c.conclude("Started a scrub; \"siltmq ctl store_status\" shows its result")
	}
	c.inform("Scrubbing the message store; Ctrl-C leaves it running ...")
	status, err := c.awaitScrub(number(started, "number"))
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		c.line(jsonText(status))
	} else {
		for _, line := range describeScrub(status) {
			c.say("%s", line)
		}
	}
	if reason := field(status, "last.error"); reason != nil {
		return fail(exitSoftware, "the scrub ended early: %v", reason)
	}
	if number(status, "damaged_messages") > 0 {
		return fail(exitData, "damaged messages are still queued")
	}
	return nil
}

// awaitScrub returns the status once a pass, or one that took its place, has ended.
func (c *call) awaitScrub(pass float64) (object, error) {
	report := time.Now().Add(moveReport)
	seen := time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, maxMovePoll) {
		time.Sleep(pause)
		var status object
		if err := c.get(scrubPath, &status); err != nil || number(status, "last.number") >= pass {
			return status, err
		}
		if field(status, "current") != nil {
			seen = time.Now()
		} else if time.Since(seen) > scrubStart {
			return nil, fail(exitSoftware, "the node runs no scrub; it may have restarted")
		}
		if time.Now().After(report) {
			c.inform("Read " + bytesText(int64(number(status, "current.bytes"))) + " so far")
			report = time.Now().Add(moveReport)
		}
	}
}

func describeScrub(status any) (lines []string) {
	if field(status, "current") != nil {
		lines = append(lines, fmt.Sprintf("A pass has read %s since %v", bytesText(int64(number(status, "current.bytes"))), field(status, "current.started_at")))
	}
	if last := field(status, "last"); last != nil {
		lines = append(lines, fmt.Sprintf("The last pass read %s in %v files, and ended at %v", bytesText(int64(number(last, "bytes"))), field(last, "files"), field(last, "ended_at")),
			fmt.Sprintf("Newly damaged messages: %v, mended from other replicas: %v, written again from memory: %v",
				field(last, "damaged_messages"), field(last, "mended_messages"), field(last, "rewritten")))
	}
	lines = append(lines, fmt.Sprintf("Damaged messages still queued: %.0f", number(status, "damaged_messages")))
	queues, _ := field(status, "queues").([]any)
	for _, q := range queues {
		lines = append(lines, fmt.Sprintf("Queue '%v' in vhost '%v': %v damaged, in segments %v (%v)",
			field(q, "name"), field(q, "vhost"), field(q, "messages"), field(q, "segments"), field(q, "reason")))
	}
	return lines
}
