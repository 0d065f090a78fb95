package ctl

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// say prints one line. Errors stay in the buffer until Run flushes it.
func (c *call) say(format string, args ...any) { c.line(printable.Text(fmt.Sprintf(format, args...))) }

// line prints text that is already escaped.
func (c *call) line(text string) { _, _ = c.out.WriteString(text + "\n") }

func (c *call) heading(title string) { c.line("\n" + title + "\n") }

func (c *call) warn(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Err, printable.Text(fmt.Sprintf(format, args...))) // there is nowhere left to report to
}

// inform prints a line meant only for people.
func (c *call) inform(text string) {
	muted := c.has("quiet") || c.has("silent")
	forPrograms := c.wantsJSON() || c.values["formatter"] == "csv"
	if text != "" && !muted && !forPrograms {
		c.say("%s", text)
	}
}

// conclude prints the outcome of a command that has no data to show.
func (c *call) conclude(format string, args ...any) error {
	if text := fmt.Sprintf(format, args...); c.wantsJSON() {
		c.line(jsonText(object{"result": "ok", "message": text}))
	} else if !c.has("silent") {
		c.say("%s", text)
	}
	return nil
}

func (c *call) wantsJSON() bool { return c.values["formatter"] == "json" }

func jsonText(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // every value here came from JSON or the command line
	return printable.JSON(strings.TrimSuffix(text.String(), "\n"))
}

func joinEach[T any](items []T, separator string, show func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = show(item)
	}
	return strings.Join(parts, separator)
}

// printValue prints the result of a command that has just one.
func (c *call) printValue(text string) {
	if c.wantsJSON() {
		text = jsonText(object{"result": "ok", "value": text})
	}
	c.say("%s", text)
}
