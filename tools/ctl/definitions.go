package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/siltmq/siltmq/internal/base/printable"
)

var definitionCommands = []command{
	{
		usage: "import_definitions [<file>] [--format=json]", about: "Import definitions from a file or standard input",
		run: inJSON(importDefinitions), timeout: 30 * time.Minute,
	},
	{usage: "export_definitions <file> [--format=json]", about: "Export definitions to a file, or to standard output for -", run: inJSON(exportDefinitions)},
}

func inJSON(run action) action {
	return func(c *call) error {
		if cmp.Or(c.values["format"], "json") != "json" {
			return fail(exitUsage, "the only --format is json")
		}
		return run(c)
	}
}

func importDefinitions(c *call) error {
	source := "standard input"
	in := io.Reader(c.In)
	if name := c.values["file"]; c.has("file") && name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return fail(exitData, "%v", err)
		}
		defer file.Close()
		source = `a file at "` + name + `"`
		in = file
	}
	c.inform("Importing definitions in JSON from " + source + " ...")
	text, err := readDocument(in)
	if err != nil {
		return fail(exitData, "cannot read %s: %v", source, err)
	}
	var outcome object
	err = c.request(http.MethodPost, "definitions", text, &outcome)
	if f, ok := errors.AsType[*failure](err); ok && f.status == http.StatusBadRequest {
		f.code = exitData
	}
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		c.line(jsonText(outcome))
		return nil
	}
	skipped, _ := outcome["skipped"].([]any)
	for _, item := range skipped {
		where := ""
		if vhost := cellText(field(item, "vhost")); vhost != "" {
			where = " in vhost '" + vhost + "'"
		}
		c.say("Skipped %v '%v'%s: %v", field(item, "kind"), field(item, "name"), where, field(item, "reason"))
	}
	if imported := outcome["imported"]; imported != nil {
		c.inform(fmt.Sprintf("Imported %v definitions and skipped %d.", imported, len(skipped)))
	}
	return nil
}

func exportDefinitions(c *call) error {
	name := c.values["file"]
	if name != "-" {
		c.inform(`Exporting definitions in JSON to a file at "` + name + `" ...`)
	}
	var definitions json.RawMessage
	if err := c.get("definitions", &definitions); err != nil {
		return err
	}
	text := printable.JSON(string(definitions))
	write := func(to io.Writer) error {
		_, err := io.WriteString(to, text+"\n")
		return err
	}
	if name == "-" {
		c.line(text)
	} else if err := writePrivately(name, write); err != nil {
		return fail(exitData, "cannot write %s: %v", name, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
