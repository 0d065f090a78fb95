package ctl

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/internal/core/msgline"
)

var transferCommands = []command{
	{
		usage: "export_messages <queue> [<file>] " + filterUsage + " " + pastUsage + " [--details]",
		about: "Copy a queue's messages to a file or standard output, as lines of JSON", run: exportMessages,
	},
	{
		usage: "import_messages [<file>] [--queue=NAME] [--dry-run] [--resume] [--progress=FILE] [--from-line=N] [--skip-bad-lines]",
		about: "Put the messages of an export or a dump in a queue, or in the queues that its lines name", run: importMessages,
	},
}

const exportPath = "queues/{vhost}/{queue}/export"

// download is one export on its way.
type download struct {
	*call
	exported int
	// damage counts the lines that stand for unreadable messages.
	damage int
}

func exportMessages(c *call) error {
	if c.has("file") && c.values["file"] == "" {
		return fail(exitUsage, "<file> is empty")
	}
	query, limit, err := c.browseQuery()
	if err != nil {
		return err
	}
	query.Del("truncate")
	query.Set("marks", "true")
	query.Set("details", strconv.FormatBool(c.has("details")))
	if c.has("limit") {
		query.Set("limit", strconv.Itoa(limit))
	}
	path, err := c.path(exportPath)
	if err != nil {
		return err
	}
	d := &download{call: c}
	fetch := func(to io.Writer) error { return d.fetch(path+"?"+query.Encode(), to) }
	name := cmp.Or(c.values["file"], "-")
	if name == "-" {
		err = fetch(c.Out)
	} else {
		err = writePrivately(name, fetch)
	}
	if _, explained := errors.AsType[*failure](err); err != nil && !explained {
		return fail(exitData, "cannot write %s: %v", name, cmp.Or(errors.Unwrap(err), err))
	}
	switch {
	case err != nil:
		return err
	case d.damage > 0:
		return fail(exitData, "exported %s, but others are damaged, and lines with \"damage\" stand for them; 'siltmq inspect verify' finds the damage",
			counted(d.exported, "message"))
	case name == "-":
		return nil
	case c.wantsJSON():
		c.line(jsonText(object{"result": "ok", "exported": d.exported}))
		return nil
	}
	return c.conclude("Exported %s to %s.", counted(d.exported, "message"), name)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// fetch writes the export. An error that is not a failure is the writer's.
func (d *download) fetch(path string, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	if to != d.Out { // there is a temporary file to remove
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
	}
	// The timeout is for each wait, since the whole may take hours.
	stall := time.AfterFunc(d.timeout, func() { cancel(context.DeadlineExceeded) })
	defer stall.Stop()
	response, err := d.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		answer, _ := readDocument(response.Body) // the status will do without it
		return d.transferRefusal(response.StatusCode, answer, exportPath)
	}
	out := &unfinishedWriter{to: to}
	err = d.copyLines(out, timedReader{Reader: response.Body, timer: stall, limit: d.timeout})
	switch {
	case out.err != nil:
		return out.err
	case err == nil:
		return out.finish(nil)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	_ = out.finish(msgline.AppendDamage(nil, msgline.CutOff+err.Error())) // the first error says more
	if errors.Is(err, context.DeadlineExceeded) {
		return d.api.unreachable(err)
	}
	return fail(exitUnavailable, "the export was cut off after %s: %v", counted(d.exported, "message"), err)
}

// transferRefusal is refusal for a route that names what is missing, and that a node of release 0.1 lacks.
func (c *call) transferRefusal(status int, answer []byte, template string) error {
	err := c.refusal(status, answer, template)
	if isMissing(err) && err.Error() == "Not Found" {
		return fail(exitUnavailable, "the broker %s is of a release that cannot export or import messages", c.api.place)
	}
	if f, ok := errors.AsType[*failure](err); ok && (f.status == http.StatusNotFound || f.status == http.StatusBadRequest) {
		f.code = exitData
	}
	return err
}

// copyLines copies all but the marks, in pieces, so that a line may have any length. It returns nil only after the last mark.
func (d *download) copyLines(to *unfinishedWriter, from io.Reader) error {
	meter := d.newMeter()
	defer meter.clear()
	in := bufio.NewReaderSize(from, 64<<10)
	for startsLine := true; to.err == nil; {
		piece, err := in.ReadSlice('\n')
		endsLine := err == nil
		if !endsLine && !errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("the connection to the broker ended: %w", err)
		}
		whole := piece
		if !startsLine || !endsLine {
			whole = nil
		}
		startsLine = endsLine
		damage := msgline.DamageOf(whole)
		cause, isCutOff := strings.CutPrefix(damage, msgline.CutOff)
		switch {
		case string(whole) == msgline.EndMark:
			return nil
		case string(whole) == msgline.PageMark:
			meter.show(func() string { return "Exported " + counted(d.exported, "message") })
			continue
		case isCutOff:
			return errors.New(cause)
		case damage != "":
			meter.clear()
			d.warn("Damaged: %s", damage)
			d.damage++
		case endsLine:
			d.exported++
		}
		to.add(piece)
	}
	return to.err
}

// unfinishedWriter keeps its output from ending with a whole line until it is
// finished. Whoever reads it therefore sees a torn line if this process is killed.
type unfinishedWriter struct {
	to      io.Writer
	pending []byte
	err     error
}

// atomicWrite is the most that a pipe takes whole or not at all.
const atomicWrite = 4096

// add keeps at least one byte pending.
func (w *unfinishedWriter) add(text []byte) {
	w.pending = append(w.pending, text...)
	rest := w.pending
	for len(rest) > atomicWrite && w.err == nil {
		end := atomicWrite
		for end > 1 && (rest[end-1] == '\n' || rest[end] == '\n') {
			end--
		}
		_, w.err = w.to.Write(rest[:end])
		rest = rest[end:]
	}
	if len(rest) < len(w.pending) {
		w.pending = append(w.pending[:0], rest...)
	}
}

// finish writes what is pending, and then last, on a line of its own.
func (w *unfinishedWriter) finish(last []byte) error {
	if len(w.pending) > 0 && !bytes.HasSuffix(w.pending, []byte("\n")) {
		w.add([]byte("\n"))
	}
	w.add(last)
	if w.err == nil {
		_, w.err = w.to.Write(w.pending)
	}
	return w.err
}
