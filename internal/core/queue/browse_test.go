package queue

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestAHeaderFilterFindsAValueAsItIsShown(t *testing.T) {
	headers := wire.Table{
		"double": 1234567.0, "float": float32(0.1), "price": wire.Decimal{Scale: 2, Value: 1999}, "int": int32(7), "void": nil,
		"list": []any{"<a>", int64(1)}, "a": "b", "padded": " b", "spaced ": " c", "spaced": "d", "sum": "a = b",
	}
	properties := wire.Properties{Flags: wire.FlagHeaders, Headers: wire.AppendTable(nil, headers)[4:]}
	content := Content{Properties: properties.Append(nil)}
	for text, want := range map[string]bool{
		"double=1234567": true, "double=1.234567e+06": true, "double=1234568": false, "double=": false,
		"float=0.1": true, "float=0.10000000149011612": true, "float=0.2": false,
		"price=19.99": true, "price=1999": false, "int=7": true, "int=70": false,
		"void=null": true, `list=["<a>",1]`: true, `list=["<a>"]`: false,
		"a = b": true, "a =b": true, "a = c": false, "int = 7": true, "absent = b": false, "sum=a = b": true, "sum = a = b": true,
		"padded= b": true, "padded=b": false, "spaced = c": true, "spaced = d": false,
	} {
		name, value, _ := strings.Cut(text, "=")
		filter := Filter{Header: name, HeaderValue: &value}
		if got := filter.Matches(&content); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
