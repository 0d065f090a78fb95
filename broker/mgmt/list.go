package mgmt

import (
	"cmp"
	"iter"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxColumns      = 100
)

// listed answers with items, after the query's name filter, sort order, page and columns.
func listed[T any](c *call, items []T) (any, error) { return listedWith(c, items, func([]int) {}) }

// listedWith lets complete add what is costly to the items that are in the answer, given their indexes.
func listedWith[T any](c *call, items []T, complete func(chosen []int)) (any, error) {
	query := c.URL.Query()
	total := len(items)
	at := func(i int, path string) reflect.Value { return fieldAt(reflect.ValueOf(&items[i]).Elem(), path) }
	matches, err := nameFilter(query.Get("name"), c.flag("use_regex"))
	if err != nil {
		return nil, err
	}
	isNamed := func(i int) bool {
		given := textOf(at(i, "user_provided_name")) // people know a connection by this
		return matches(textOf(at(i, "name"))) || given != "" && matches(given)
	}
	order := make([]int, 0, total)
	for i := range items {
		if matches == nil || isNamed(i) {
			order = append(order, i)
		}
	}
	if by := query.Get("sort"); by != "" {
		keys := make([]reflect.Value, total)
		for _, i := range order {
			keys[i] = reflect.Indirect(at(i, by))
		}
		slices.SortStableFunc(order, func(a, b int) int { return compareFields(keys[a], keys[b]) })
	}
	if c.flag("sort_reverse") {
		slices.Reverse(order)
	}

	var page object
	if query.Has("page") {
		number, _ := strconv.Atoi(query.Get("page"))
		size, _ := strconv.Atoi(cmp.Or(query.Get("page_size"), strconv.Itoa(defaultPageSize)))
		if number < 1 || size < 1 || size > maxPageSize {
			return nil, badRequest("page must be 1 or more, and page_size from 1 to %d", maxPageSize)
		}
		pages := (len(order) + size - 1) / size
		if number > max(pages, 1) {
			return nil, badRequest("page_out_of_range: there are %d pages", pages)
		}
		page = object{"total_count": total, "filtered_count": len(order), "page": number, "page_size": size, "page_count": pages}
		order = order[(number-1)*size : min(number*size, len(order))]
	}

	columns := strings.FieldsFunc(query.Get("columns"), func(r rune) bool { return r == ',' })
	if len(columns) > maxColumns {
		return nil, badRequest("there may be at most %d columns", maxColumns)
	}
	complete(order)
	rows := make([]any, len(order))
	for row, i := range order {
		rows[row] = &items[i]
		if len(columns) > 0 {
			rows[row] = pick(reflect.ValueOf(&items[i]).Elem(), columns)
		}
	}
	if page == nil {
		return rows, nil
	}
	page["items"] = rows
	page["item_count"] = len(rows)
	if len(c.silent) > 0 {
		page["silent"] = c.silent
	}
	return page, nil
}

// listedByName is listed for definitions, which the state has in creation order.
func listedByName[T any](c *call, items []T) (any, error) {
	slices.SortStableFunc(items, func(a, b T) (order int) {
		x := reflect.ValueOf(a)
		y := reflect.ValueOf(b)
		for _, field := range []string{"vhost", "component", "name", "user", "exchange"} {
			order = compareFields(fieldAt(x, field), fieldAt(y, field))
			if order != 0 {
				break
			}
		}
		return order
	})
	return listed(c, items)
}

// listedIn is listedByName for the definitions in each vhost that the call concerns.
func listedIn[T, J any](c *call, each func(*meta.State, string) iter.Seq[T], show func(T) J, keep func(T) bool) (any, error) {
	vhosts := c.vhosts()
	return listedByName(c, view(c, func(s *meta.State) (items []J) {
		for _, vhost := range vhosts {
			items = appendShown(items, each(s, vhost), show, keep)
		}
		return items
	}))
}

// appendShown appends the JSON form of those objects that keep, if set, accepts.
func appendShown[T, J any](items []J, objects iter.Seq[T], show func(T) J, keep func(T) bool) []J {
	for o := range objects {
		if keep == nil || keep(o) {
			items = append(items, show(o))
		}
	}
	return items
}

func nameFilter(name string, isPattern bool) (func(string) bool, error) {
	if name == "" {
		return nil, nil
	}
	if !isPattern {
		name = strings.ToLower(name)
		return func(s string) bool { return strings.Contains(strings.ToLower(s), name) }, nil
	}
	pattern, err := regexp.Compile("(?i)" + name)
	if err != nil {
		return nil, badRequest("name is not a regular expression: %v", err)
	}
	return pattern.MatchString, nil
}

// jsonFields caches, for a struct type, the index of the field with each JSON name.
var jsonFields sync.Map

// fieldAt follows a path of JSON names, such as message_stats.publish. It
// returns the zero Value if nothing is there.
func fieldAt(v reflect.Value, path string) reflect.Value {
	for name := range strings.SplitSeq(path, ".") {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		switch v.Kind() {
		case reflect.Map:
			v = v.MapIndex(reflect.ValueOf(name))
		case reflect.Struct:
			index, found := fieldsOf(v.Type())[name]
			if !found {
				return reflect.Value{}
			}
			v = v.FieldByIndex(index)
		default:
			return reflect.Value{}
		}
	}
	if v.Kind() == reflect.Interface {
		return v.Elem()
	}
	return v
}

func fieldsOf(t reflect.Type) map[string][]int {
	if fields, ok := jsonFields.Load(t); ok {
		return fields.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Index
		}
	}
	jsonFields.Store(t, fields)
	return fields
}

func textOf(v reflect.Value) string {
	if v.Kind() != reflect.String {
		return ""
	}
	return v.String()
}

func compareFields(a, b reflect.Value) int {
	switch {
	case a.Kind() != b.Kind():
		return cmp.Compare(a.Kind(), b.Kind())
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.Kind() == reflect.Bool:
		return cmp.Compare(strconv.FormatBool(a.Bool()), strconv.FormatBool(b.Bool()))
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	}
	return 0
}

// pick returns the named columns of an item, nested as their paths are.
func pick(item reflect.Value, columns []string) object {
	row := make(object, len(columns))
	for _, column := range columns {
		value := fieldAt(item, column)
		if !value.IsValid() {
			continue
		}
		into := row
		path := strings.Split(column, ".")
		for _, name := range path[:len(path)-1] {
			// The type tells a part made here from a map of the item's own.
			if _, made := into[name].(picked); !made {
				into[name] = picked{}
			}
			into = into[name].(picked)
		}
		into[path[len(path)-1]] = definitions.JSONValue(value.Interface()) // it may be from inside a field table
	}
	return row
}

// picked is a nested object that pick has made.
type picked object
