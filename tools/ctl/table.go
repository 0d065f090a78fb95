package ctl

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// cellText writes a value as rabbitmqctl's tables do.
func cellText(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case []any:
		return "[" + joinEach(v, ", ", cellText) + "]"
	case object:
		return erlangTerm(v)
	}
	return printable.Text(fmt.Sprint(v))
}

func erlangTerm(v any) string {
	switch v := v.(type) {
	case []any:
		return "[" + joinEach(v, ",", erlangTerm) + "]"
	case object:
		pair := func(key string) string { return "{" + jsonText(key) + "," + erlangTerm(v[key]) + "}" }
		return "[" + joinEach(slices.Sorted(maps.Keys(v)), ",", pair) + "]"
	}
	return jsonText(v)
}

// csvCell quotes every value, as rabbitmqctl does and encoding/csv cannot.
func csvCell(v any) string {
	var text string
	switch v := v.(type) {
	case string:
		text = printable.Cell(v)
	case object:
		if len(v) > 0 {
			text = cellText(v)
		}
	default:
		text = cellText(v)
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

func (c *call) printTable(names []string, rows [][]any) {
	if c.wantsJSON() {
		c.printJSONRows(names, rows)
		return
	}
	headed := len(rows) > 0 && !c.has("silent") && !c.has("no-table-headers")
	if headed {
		header := make([]any, len(names))
		for i, name := range names {
			header[i] = name
		}
		rows = slices.Insert(rows, 0, header)
	}
	separator := "\t"
	show := cellText
	switch c.values["formatter"] {
	case "pretty_table":
		c.printBoxed(rows, headed)
		return
	case "csv":
		separator = ","
		show = csvCell
	}
	for _, row := range rows {
		c.line(joinEach(row, separator, show))
	}
}

func (c *call) printJSONRows(names []string, rows [][]any) {
	c.line("[")
	opening := "{"
	for _, row := range rows {
		members := make([]string, len(names))
		for i, name := range names {
			value := row[i]
			if name == "arguments" || name == "client_properties" {
				_, value = typed(value)
			}
			members[i] = jsonText(name) + ":" + jsonText(value)
		}
		c.line(opening + strings.Join(members, ",") + "}")
		opening = ",{"
	}
	c.line("]")
}

// typed gives a value the AMQP type that its JSON suggests. A table becomes
// rabbitmqctl's list of [key, type, value].
func typed(v any) (kind string, value any) {
	items := []any{}
	switch v := v.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			kind, value := typed(v[key])
			items = append(items, []any{key, kind, value})
		}
		return "table", items
	case []any:
		for _, item := range v {
			kind, value := typed(item)
			items = append(items, []any{kind, value})
		}
		return "array", items
	case json.Number:
		if _, err := v.Int64(); err != nil {
			return "double", v
		}
		return "long", v
	case string:
		return "longstr", v
	case bool:
		return "bool", v
	}
	return "void", v
}

func (c *call) printBoxed(rows [][]any, headed bool) {
	if len(rows) == 0 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, v := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cellText(v)))
		}
	}
	rule := func(left, middle, right string) {
		c.line(left + joinEach(widths, middle, func(n int) string { return strings.Repeat("─", n+2) }) + right)
	}
	rule("┌", "┬", "┐")
	for n, row := range rows {
		text := "│"
		for i, v := range row {
			text += fmt.Sprintf(" %-*s │", widths[i], cellText(v))
		}
		c.line(text)
		if headed && n == 0 {
			rule("├", "┼", "┤")
		}
	}
	rule("└", "┴", "┘")
}
