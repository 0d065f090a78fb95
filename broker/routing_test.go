package broker

import (
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// build defines a topology of direct exchanges, with one of these in each string:
//
//	x key y         a binding; names that start with q are queues
//	x else y        y is x's alternate exchange by argument
//	x policy y      the same by policy
//	x fanout        another type for x
//
// An exchange exists only if it starts a string.
func (r *rig) build(topology ...string) {
	exchanges := map[string]*meta.Exchange{}
	var others []meta.Object
	for _, line := range topology {
		words := strings.Fields(line)
		name := words[0]
		if exchanges[name] == nil {
			exchanges[name] = &meta.Exchange{VHost: "/", Name: name, Type: "direct"}
		}
		switch {
		case len(words) == 2:
			exchanges[name].Type = words[1]
		case words[1] == "else":
			exchanges[name].Arguments = wire.Table{"alternate-exchange": words[2]}
		case words[1] == "policy":
			definition := `{"alternate-exchange": "` + words[2] + `"}`
			others = append(others, meta.Policy{VHost: "/", Name: name, Pattern: "^" + name + "$", Definition: []byte(definition)})
		default:
			others = append(others, meta.Binding{VHost: "/", Source: name, Key: words[1], Destination: words[2], ToExchange: words[2][0] != 'q'})
		}
	}
	for _, name := range []string{"q1", "q2", "q3"} {
		r.put(meta.Queue{VHost: "/", Name: name})
	}
	for _, x := range exchanges {
		r.put(*x)
	}
	r.put(others...)
}

func TestMessagesFollowExchangesToEachQueueOnce(t *testing.T) {
	for name, c := range map[string]struct {
		// The message goes to x with the key k, or without a topology to the default exchange.
		topology []string
		cc, bcc  []any
		want     string
	}{
		"by its key":                 {topology: []string{"x k q1", "x other q2"}, want: "q1"},
		"nowhere":                    {topology: []string{"x other q1"}},
		"through exchanges":          {topology: []string{"x k y", "x k q1", "y k z", "y other q2", "z k q3"}, want: "q1 q3"},
		"by two ways to one queue":   {topology: []string{"x k y", "x k z", "x k q1", "y k q1", "z k q1"}, want: "q1"},
		"round a cycle":              {topology: []string{"x k y", "y k z", "z k x", "z k y", "z k q1", "x k q2"}, want: "q1 q2"},
		"into its own exchange":      {topology: []string{"x k x", "x k q1"}, want: "q1"},
		"to an alternate":            {topology: []string{"x else y", "x other q1", "y fanout", "y any q2"}, want: "q2"},
		"to no alternate if matched": {topology: []string{"x else y", "x k q1", "y k q2"}, want: "q1"},
		"to no alternate if only an exchange matched": {topology: []string{"x else y", "x k z", "z other q1", "y k q2"}},
		"to an inner exchange's alternate":            {topology: []string{"x k y", "x k q1", "y else z", "z k q2"}, want: "q1 q2"},
		"along a chain of alternates":                 {topology: []string{"x else y", "y policy z", "z k q1"}, want: "q1"},
		"round a cycle of alternates":                 {topology: []string{"x else y", "y else x"}},
		"to an alternate that is missing":             {topology: []string{"x else gone"}},
		"by an argument before a policy":              {topology: []string{"x else y", "x policy z", "y k q1", "z k q2"}, want: "q1"},
		"by CC and BCC":                               {topology: []string{"x k q1", "x c q2", "x b q3"}, cc: []any{"c"}, bcc: []any{"b"}, want: "q1 q2 q3"},
		"by copies through exchanges":                 {topology: []string{"x k y", "y c q1", "y b q2"}, cc: []any{"c"}, bcc: []any{"b"}, want: "q1 q2"},
		"by repeated keys":                            {topology: []string{"x k q1", "x c q1"}, cc: []any{"k", "c"}, bcc: []any{"c"}, want: "q1"},
		"by no copy that is not a string":             {topology: []string{"x c q1", "x b q2"}, cc: []any{[]byte("b"), int8(1), "c"}, want: "q1"},
		"to no alternate if a copy matched":           {topology: []string{"x else y", "x c q1", "y k q2"}, cc: []any{"c"}, want: "q1"},
		"by the names of queues":                      {cc: []any{"q1", "gone"}, bcc: []any{"q3", "q1"}, want: "q1 q3"},
	} {
		r := newRig(t, Config{})
		r.build(c.topology...)
		exchange := "x"
		if c.topology == nil {
			exchange = ""
		}
		var properties wire.Properties
		for header, keys := range map[string][]any{"CC": c.cc, "BCC": c.bcc} {
			if keys != nil {
				properties.Flags = wire.FlagHeaders
				properties.Headers = wire.AppendField(properties.Headers, header, keys)
			}
		}
		// The second message would show what the first has left in the router.
		p := r.admin.NewPublisher(nil, nil)
		for i := range 2 {
			r.reached = nil
			r.ok(publish(p, exchange, "k", properties))
			slices.Sort(r.reached)
			if got := strings.Join(r.reached, " "); got != c.want {
				t.Errorf("%s: message %d reached %q, want %q", name, i, got, c.want)
			}
		}
	}
}
