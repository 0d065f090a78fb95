package ctl

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
)

// fromJSON decodes text as request does an answer.
func fromJSON(t *testing.T, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

// printed returns what print writes, given some options.
func printed(t *testing.T, options map[string]string, print func(*call)) string {
	t.Helper()
	var out strings.Builder
	c := &call{values: options, out: bufio.NewWriter(&out)}
	print(c)
	if err := c.out.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestCellsAreWrittenAsRabbitmqctlWritesThem(t *testing.T) {
	for _, test := range []struct{ value, table, csv string }{
		{value: `null`, table: ``, csv: `""`},
		{value: `true`, table: `true`, csv: `"true"`},
		{value: `-9007199254740993`, table: `-9007199254740993`, csv: `"-9007199254740993"`},
		{value: `"say \"é\", twice"`, table: `say "é", twice`, csv: `"say ""é"", twice"`},
		{value: `"a\tb\n\u001b[2J"`, table: `a\tb\n\x1b[2J`, csv: `"a\tb\n\x1b[2J"`},
		{value: `"=1+1"`, table: `=1+1`, csv: `"'=1+1"`},
		{value: `" @sum"`, table: ` @sum`, csv: `"' @sum"`},
		{value: `"a-b"`, table: `a-b`, csv: `"a-b"`},
		{value: `["a",1]`, table: `[a, 1]`, csv: `"[a, 1]"`},
		{value: `{}`, table: `[]`, csv: `""`},
		{value: `{"b":[1,"x"],"a":true}`, table: `[{"a",true},{"b",[1,"x"]}]`, csv: `"[{""a"",true},{""b"",[1,""x""]}]"`},
	} {
		value := fromJSON(t, test.value)
		if got := cellText(value); got != test.table {
			t.Errorf("%s in a table: got %s, want %s", test.value, got, test.table)
		}
		if got := csvCell(value); got != test.csv {
			t.Errorf("%s in CSV: got %s, want %s", test.value, got, test.csv)
		}
	}
}

func TestEachFormatterPrintsATable(t *testing.T) {
	for _, test := range []struct {
		options         map[string]string
		want, whenEmpty string
	}{
		{want: "name\tn\nzürich\t12\nb\t3\n"},
		{options: map[string]string{"quiet": ""}, want: "name\tn\nzürich\t12\nb\t3\n"},
		{options: map[string]string{"silent": ""}, want: "zürich\t12\nb\t3\n"},
		{options: map[string]string{"formatter": "csv"}, want: "\"name\",\"n\"\n\"zürich\",\"12\"\n\"b\",\"3\"\n"},
		{options: map[string]string{"formatter": "csv", "no-table-headers": ""}, want: "\"zürich\",\"12\"\n\"b\",\"3\"\n"},
		{
			options:   map[string]string{"formatter": "json"},
			want:      "[\n{\"name\":\"zürich\",\"n\":12}\n,{\"name\":\"b\",\"n\":3}\n]\n",
			whenEmpty: "[\n]\n",
		},
		{options: map[string]string{"formatter": "pretty_table"}, want: "" +
			"┌────────┬────┐\n" +
			"│ name   │ n  │\n" +
			"├────────┼────┤\n" +
			"│ zürich │ 12 │\n" +
			"│ b      │ 3  │\n" +
			"└────────┴────┘\n"},
	} {
		names := []string{"name", "n"}
		got := printed(t, test.options, func(c *call) { c.printTable(names, [][]any{{"zürich", 12}, {"b", 3}}) })
		if got != test.want {
			t.Errorf("%v: got\n%swant\n%s", test.options, got, test.want)
		}
		if got := printed(t, test.options, func(c *call) { c.printTable(names, nil) }); got != test.whenEmpty {
			t.Errorf("%v with no rows: got %q", test.options, got)
		}
	}
}

func TestArgumentsInJSONCarryTheirTypes(t *testing.T) {
	row := []any{fromJSON(t, `{"t":{"v":null},"n":5,"f":1.5,"a":["<s>",true]}`)}
	got := printed(t, map[string]string{"formatter": "json"}, func(c *call) { c.printTable([]string{"arguments"}, [][]any{row}) })
	const want = `{"arguments":[["a","array",[["longstr","<s>"],["bool",true]]],["f","double",1.5],["n","long",5],["t","table",[["v","void",null]]]]}`
	if got != "[\n"+want+"\n]\n" {
		t.Errorf("got %s", got)
	}
}

func TestListingPrintsTheColumnsAskedFor(t *testing.T) {
	l := listing{columns: "name", more: "queue=details.name absent", load: func(*call) ([]object, error) {
		return []object{{"name": "a", "details": object{"name": "q"}}}, nil
	}}
	for _, test := range []struct {
		options     map[string]string
		want, fault string
	}{
		{want: "Listing ...\nname\na\n"},
		{options: map[string]string{"column": "queue,absent, name", "quiet": ""}, want: "queue\tabsent\tname\nq\t\ta\n"},
		{options: map[string]string{"formatter": "csv"}, want: "\"name\"\n\"a\"\n"},
		{options: map[string]string{"column": "details"}, fault: "there is no column 'details'; the columns are name, queue, absent"},
	} {
		var fault string
		got := printed(t, test.options, func(c *call) {
			if err := l.print(c, "Listing ..."); err != nil {
				fault = err.Error()
			}
		})
		if got != test.want || fault != test.fault {
			t.Errorf("%v: got %q and the error %q", test.options, got, fault)
		}
	}
}
