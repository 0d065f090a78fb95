package ctl

import (
	"slices"
	"strings"
)

// A listing prints an array from the API as a table.
type listing struct {
	// path is a template.
	path string
	// columns are shown by default and more on request. Each is a word: a
	// field's name, or name=field.subfield.
	columns, more string
	// load replaces the reading of path.
	load func(*call) ([]object, error)
	// derive adds or rewrites fields.
	derive func(object)
}

func columnNames(columns string) []string {
	names := strings.Fields(columns)
	for i := range names {
		names[i], _, _ = strings.Cut(names[i], "=")
	}
	return names
}

func (l *listing) names() []string { return columnNames(l.columns + " " + l.more) }

func commaList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// field follows a dotted path, and returns nil if it leads nowhere.
func field(item any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		parent, _ := item.(object)
		item = parent[name]
	}
	return item
}

func (l *listing) print(c *call, banner string) error {
	names := commaList(c.values["column"])
	if len(names) == 0 {
		names = columnNames(l.columns)
	}
	known := l.names()
	columns := strings.Fields(l.columns + " " + l.more)
	paths := make([]string, len(names))
	for i, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return fail(exitUsage, "there is no column '%s'; the columns are %s", name, strings.Join(known, ", "))
		}
		paths[i] = strings.TrimPrefix(columns[at], name+"=")
	}
	for line := range strings.SplitSeq(banner, "\n") {
		c.inform(c.expand(strings.Replace(line, "{timeout}", secondsText(c.timeout), 1)))
	}
	items, err := l.items(c)
	if err != nil {
		return err
	}
	rows := make([][]any, len(items))
	for n, item := range items {
		if l.derive != nil {
			l.derive(item)
		}
		for _, path := range paths {
			value := field(item, path)
			if value == nil {
				value = ""
			}
			rows[n] = append(rows[n], value)
		}
	}
	c.printTable(names, rows)
	return nil
}

func (l *listing) items(c *call) (items []object, err error) {
	if l.load != nil {
		return l.load(c)
	}
	err = c.get(l.path, &items)
	if strings.Contains(l.path, "{user}") {
		err = c.ifMissing(err, exitNoUser, noSuchUser)
	}
	return items, err
}

// asJSON returns a derive that turns a field into its JSON text, as rabbitmqctl
// shows definitions and values.
func asJSON(name string) func(object) {
	return func(item object) { item[name] = jsonText(item[name]) }
}
