package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/siltmq/siltmq/internal/core/msgline"
)

// An import must lose nothing, and must say what it may repeat. The broker reads the
// lines, and ctl only counts them: it sends one batch at a time, and each receipt says
// how many of its lines are safe.
//
//  1. A file is sent once as a dry run, so that a bad line stops the import before it begins.
//  2. Before each batch, the progress file says how many lines are safe, and that this batch is doubtful.
//  3. An interrupt waits for the receipt. The file then has no doubtful line, and a resumed import repeats nothing.

const (
	// maxBadLines is how many are named before the check gives up.
	maxBadLines = 20
	// blockedPause is the time between tries while the node takes no publishes.
	blockedPause = 250 * time.Millisecond
)

// upload is one run of an import.
type upload struct {
	*call
	// source names input in messages.
	source string
	input  *os.File
	// template is the path of each request, and longest the most bytes in a line.
	template string
	longest  int
	// interrupted ends with Ctrl-C.
	interrupted context.Context
	meter       *meter

	progress importProgress
	file     *progressFile
	// skipped counts the bad lines of this run, and counts all others.
	counts  msgline.Counts
	skipped int
}

func importMessages(c *call) error {
	u := &upload{call: c, source: "standard input", input: c.In, template: "messages", file: &progressFile{}, meter: c.newMeter()}
	if name := c.values["file"]; c.has("file") && name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return fail(exitData, "%v", err)
		}
		defer file.Close()
		u.source = name
		u.input = file
	}
	if c.has("queue") {
		u.template += "/{vhost}/{queue}"
	} else if c.vhostGiven {
		u.template += "/{vhost}"
	}
	var stop context.CancelFunc
	u.interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(u.interrupted, stop) // a second one ends this process

	info, err := u.input.Stat()
	isFile := err == nil && info.Mode().IsRegular()
	if err := u.begin(isFile); err != nil {
		return err
	}
	err = u.run(isFile)
	u.meter.clear()
	if err == nil {
		u.file.close(!c.has("dry-run"))
		return u.report()
	}
	untouched := !c.has("resume") && u.counts.Imported == 0 && u.progress.Doubtful == 0
	u.file.close(untouched)
	if untouched || c.has("dry-run") {
		return fail(exitCode(err), "%v; nothing was imported", err)
	}
	return fail(exitCode(err), "%v; %s", err, u.describeProgress())
}

// begin finds out where to start. A wrong address, password or queue leaves no file.
func (u *upload) begin(isFile bool) error {
	name := u.values["progress"]
	if name == "" && isFile && u.input != u.In {
		name = u.source + ".progress"
	}
	switch {
	case u.has("resume") && u.has("from-line"):
		return fail(exitUsage, "give either --resume or --from-line")
	case u.has("resume") && name == "":
		return fail(exitUsage, "for %s, --resume needs the --progress that the first run had", u.source)
	case u.has("from-line"):
		first, err := u.positive("from-line")
		if err != nil {
			return err
		}
		u.progress.Lines = first - 1
	}
	receipt, err := u.post(nil, "dry_run=true")
	if err != nil {
		return err
	}
	u.longest = receipt.MaxLineBytes
	target := xxhash.Sum64String(u.expand(u.template))
	u.progress.Target = target
	file := u.file
	if u.has("resume") {
		file, err = resumeProgress(name, &u.progress)
	} else if name != "" && !u.has("dry-run") {
		file, err = createProgress(name, u.progress)
	}
	if err != nil {
		return err
	}
	u.file = file
	if u.progress.Target != target {
		u.file.close(false)
		return fail(exitData, "%s is the progress of an import with another --queue or --vhost", name)
	}
	return nil
}

func (u *upload) run(isFile bool) error {
	if u.has("dry-run") {
		return u.check(&u.counts)
	}
	if isFile && !u.has("skip-bad-lines") {
		start, err := u.input.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		if err := u.check(new(msgline.Counts)); err != nil {
			return err
		}
		if _, err := u.input.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	if doubtful := u.progress.Doubtful; doubtful > 0 {
		u.warn("Warning: %s may have been imported already, and may now be there twice", lineRange(u.progress.Lines, doubtful))
	}
	err := u.eachBatch(u.store)
	saveErr := u.file.save(u.progress)
	return cmp.Or(err, saveErr)
}

// eachBatch visits the lines that are not done with. before counts those before a batch, and sum has had those that were passed over.
func (u *upload) eachBatch(visit func(batch []byte, before, count int, sum *xxhash.Digest) error) error {
	var in *lineReader
	sum := xxhash.New()
	done := u.progress.Lines
	for read := 0; ; {
		most := msgline.BatchLines
		if read < done {
			most = done - read
		}
		var batch []byte
		var count int
		var err error
		if !u.unlessInterrupted(func() {
			if in == nil {
				in = newLineReader(u.input, u.longest)
			}
			batch, count, err = in.next(most)
		}) {
			return errInterrupted
		}
		switch {
		case err != nil:
			return fail(exitData, "%s, line %d: %v", u.source, read+1, err)
		case count == 0 && read < done:
			return fail(exitData, "%s has only %s, and the import is to go on at line %d", u.source, counted(read, "line"), done+1)
		case count == 0:
			return nil
		case read >= done:
			err = visit(batch, read, count, sum)
		default:
			_, _ = sum.Write(batch) // it cannot fail
			if read+count == done && u.progress.Sum != 0 && u.progress.Sum != sum.Sum64() {
				err = fail(exitData, "the first %s of %s are not those that were imported", counted(done, "line"), u.source)
			}
		}
		if f, ok := errors.AsType[*failure](err); ok && f.status == http.StatusRequestEntityTooLarge { // only a batch's last line can be long
			return fail(exitData, "%s, line %d: %v", u.source, read+count, err)
		}
		if err != nil {
			return err
		}
		read += count
	}
}

var errInterrupted = fail(exitSoftware, "the import was interrupted")

// unlessInterrupted reports whether work, which may wait for a pipe, ended first. If not, it ends with the process.
func (u *upload) unlessInterrupted(work func()) bool {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work()
	}()
	select {
	case <-ended:
		return u.interrupted.Err() == nil // Ctrl-C also ends the writer of a pipe
	case <-u.interrupted.Done():
		return false
	}
}

// check has the broker read the lines and store nothing. It names the bad ones.
func (u *upload) check(counts *msgline.Counts) error {
	skips := u.has("skip-bad-lines")
	err := u.eachBatch(func(batch []byte, before, _ int, _ *xxhash.Digest) error {
		u.meter.show(func() string { return "Checked " + counted(before, "line") })
		receipt, err := u.post(batch, "dry_run=true&skip_bad=true")
		if err != nil {
			return err
		}
		counts.Add(receipt.Counts)
		if !skips && u.skipped+len(receipt.Bad) > maxBadLines {
			u.nameBad(before, receipt.Bad[:maxBadLines-u.skipped])
			return fail(exitData, "%s has more than %d bad lines", u.source, maxBadLines)
		}
		u.nameBad(before, receipt.Bad)
		return nil
	})
	if err == nil && u.skipped > 0 && !skips {
		return fail(exitData, "%s has %s, which --skip-bad-lines would leave out", u.source, counted(u.skipped, "bad line"))
	}
	return err
}

func (u *upload) nameBad(before int, lines []msgline.BadLine) {
	for _, bad := range lines {
		u.meter.clear()
		u.warn("%s, line %d: %s", u.source, before+bad.Line, bad.Reason)
		u.skipped++
	}
}

// store imports a batch, and waits for as long as the timeout while the node takes none.
func (u *upload) store(batch []byte, before, count int, sum *xxhash.Digest) error {
	u.meter.show(func() string { return "Imported " + counted(u.counts.Imported, "message") })
	deadline := time.Now().Add(u.timeout)
	for warned := false; ; warned = true {
		receipt, err := u.try(batch, count, sum)
		if err != nil {
			return err
		}
		if receipt.Error == "bad_lines" {
			u.nameBad(before, receipt.Bad[:min(len(receipt.Bad), maxBadLines)])
			return fail(exitData, "%s has bad lines", u.source)
		}
		for i, bad := range receipt.Bad {
			if bad.Line <= receipt.Lines {
				u.nameBad(before, receipt.Bad[i:i+1])
			}
		}
		switch {
		case receipt.Error == "":
			return nil
		case receipt.Error != "blocked" || time.Now().After(deadline):
			return fail(exitUnavailable, "%s, line %d: %s", u.source, u.progress.Lines+1, receipt.Reason)
		case !warned:
			u.meter.clear()
			u.warn("Waiting: %s", receipt.Reason)
		}
		select {
		case <-time.After(blockedPause):
		case <-u.interrupted.Done():
			return errInterrupted
		}
	}
}

// try sends a batch once, and keeps the progress true whatever comes of it.
func (u *upload) try(batch []byte, count int, sum *xxhash.Digest) (*msgline.Receipt, error) {
	p := &u.progress
	sent := *p
	sent.Doubtful = max(p.Doubtful, count)
	if err := u.file.save(sent); err != nil {
		return nil, err
	}
	receipt, err := u.post(batch, fmt.Sprintf("skip_bad=%t&continued=%t", u.has("skip-bad-lines"), u.counts.Imported > 0))
	if err == nil && (receipt.Lines < 0 || receipt.Lines > count || receipt.Error == "" && receipt.Lines != count) {
		err = fail(exitSoftware, "the server %s answered for %d of %d lines", u.api.place, receipt.Lines, count)
	}
	if err != nil {
		if f, ok := errors.AsType[*failure](err); !ok || f.status == 0 { // the broker itself refuses only before it stores
			*p = sent
		}
		return nil, err
	}
	_, _ = sum.Write(firstLines(batch, receipt.Lines)) // it cannot fail
	p.Sum = sum.Sum64()
	p.Lines += receipt.Lines
	p.Doubtful = max(p.Doubtful-receipt.Lines, receipt.Doubtful)
	u.counts.Add(receipt.Counts)
	return receipt, nil
}

// post returns the broker's receipt, which may say that it stopped.
func (u *upload) post(batch []byte, query string) (*msgline.Receipt, error) {
	path, err := u.path(u.template)
	if err != nil {
		return nil, err
	}
	status, answer, err := u.roundTrip(http.MethodPost, path+"?"+query, batch)
	if err != nil {
		return nil, err
	}
	var receipt msgline.Receipt
	err = json.Unmarshal(answer, &receipt)
	if err == nil && receipt.MaxLineBytes > 0 {
		return &receipt, nil
	}
	return nil, u.transferRefusal(status, answer, u.template)
}

// lineRange describes count lines after so many.
func lineRange(before, count int) string {
	if count == 1 {
		return fmt.Sprint("line ", before+1)
	}
	return fmt.Sprintf("lines %d to %d", before+1, before+count)
}

func (u *upload) describeProgress() string {
	p := &u.progress
	text := fmt.Sprintf("everything before line %d is imported", p.Lines+1)
	if p.Doubtful > 0 {
		text += fmt.Sprintf(", and %s may be too", lineRange(p.Lines, p.Doubtful))
	}
	if u.file.name == "" {
		return fmt.Sprintf("%s; to go on, give the same input with --from-line=%d", text, p.Lines+1)
	}
	return text + "; to go on, run the command with --resume"
}

func (u *upload) report() error {
	n := &u.counts
	if u.wantsJSON() {
		u.line(jsonText(struct {
			Result string `json:"result"`
			msgline.Counts
			Skipped int `json:"skipped"`
		}{Result: "ok", Counts: *n, Skipped: u.skipped}))
		return nil
	}
	if n.Lines+u.progress.Lines == 0 {
		u.warn("Warning: %s is empty, as is the export of an empty queue, or one that failed at its start", u.source)
	}
	if n.Guessed > 0 {
		u.warn("Warning: headers had no types in %s, and got the usual ones for their values", counted(n.Guessed, "message"))
	}
	if n.Records+n.Left > 0 {
		u.warn("Passed over %s of the log, and %s that had left their queues", counted(n.Records, "other record"), counted(n.Left, "message"))
	}
	text := "Imported "
	if u.has("dry-run") {
		text = "Would import "
	}
	text += counted(n.Imported, "message")
	if u.skipped > 0 {
		text += ", leaving out " + counted(u.skipped, "bad line")
	}
	return u.conclude("%s.", text)
}
