package policy

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// undescribed is a queue type without traits.
type undescribed struct{ queue.Type }

type described struct {
	queue.Type
	traits queue.Traits
}

func (d described) Traits() queue.Traits { return d.traits }

func taking(arguments ...queue.Argument) described {
	return described{traits: queue.Traits{Arguments: arguments}}
}

var testTypes = NewTypes(map[string]queue.Type{
	"plain":  taking(),
	"ranked": taking(queue.Argument{Name: "x-max-priority"}, queue.Argument{Name: "x-note"}),
	"ring": taking(
		queue.Argument{Name: "x-ring-size", Check: IntegerIn(1, 9)},
		queue.Argument{Name: "x-max-age", Check: func(any) error { return errors.New("never right") }},
	),
	"old": undescribed{},
})

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestArgumentsAreCheckedByType(t *testing.T) {
	for _, c := range []struct {
		queueType string
		arguments wire.Table
		want      string
	}{
		{"plain", wire.Table{"x-max-length": int8(3), "x-unknown": 1.5, "x-consumer-timeout": "soon", "x-ha-mode": 1}, ""},
		{"plain", wire.Table{"x-expires": int32(0)}, "x-expires: 0 is less than 1"},
		{"plain", wire.Table{"x-message-ttl": int64(MaxTTL + 1)}, "x-message-ttl: 315360000001 is more than 315360000000"},
		{"plain", wire.Table{"x-max-length": "3"}, "x-max-length: expected integer, got longstr"},
		{"plain", wire.Table{"x-single-active-consumer": "yes"}, "x-single-active-consumer: expected bool, got longstr"},
		{"plain", wire.Table{"x-overflow": "spill"}, "x-overflow: 'spill' is not one of [drop-head reject-publish reject-publish-dlx]"},
		{"plain", wire.Table{"x-dead-letter-exchange": strings.Repeat("x", 256)}, "x-dead-letter-exchange: longer than 255 bytes"},
		{"plain", wire.Table{"x-dead-letter-routing-key": "k"}, "x-dead-letter-routing-key: routing_key_but_no_dlx_defined"},

		{"plain", wire.Table{"x-max-priority": int8(3)}, "x-max-priority: plain queues do not take it"},
		{"plain", wire.Table{"x-delivery-limit": int8(3)}, "x-delivery-limit: plain queues do not take it"},
		{"plain", wire.Table{"x-ring-size": int8(3)}, "x-ring-size: plain queues do not take it"},
		{"ranked", wire.Table{"x-max-priority": int8(3), "x-note": 1.5}, ""},
		{"ranked", wire.Table{"x-max-priority": int32(256)}, "x-max-priority: 256 is more than 255"},
		{"ring", wire.Table{"x-ring-size": int8(3)}, ""},
		{"ring", wire.Table{"x-ring-size": int8(10)}, "x-ring-size: 10 is more than 9"},
		{"ring", wire.Table{"x-max-age": "1D"}, "x-max-age: never right"},

		{"old", wire.Table{"x-max-priority": int8(3), "x-delivery-limit": int8(3), "x-max-age": "1D", "x-ring-size": "any"}, ""},
		{"old", wire.Table{"x-max-priority": int32(256)}, "x-max-priority: 256 is more than 255"},
	} {
		got := ""
		if name, err := testTypes.CheckArguments(&meta.Queue{Type: c.queueType, Arguments: c.arguments}); err != nil {
			got = name + ": " + err.Error()
		}
		if got != c.want {
			t.Errorf("%s with %v: got %q, want %q", c.queueType, c.arguments, got, c.want)
		}
	}
}

func TestBadArgumentsAreReportedInAFixedOrder(t *testing.T) {
	order := strings.Fields(`x-expires x-message-ttl x-dead-letter-exchange x-dead-letter-routing-key x-max-length
		x-max-length-bytes x-max-priority x-overflow x-queue-mode x-queue-version x-single-active-consumer
		x-queue-leader-locator x-dead-letter-strategy x-delivery-limit x-max-in-memory-length x-max-in-memory-bytes
		x-quorum-initial-group-size x-max-age x-stream-max-segment-size-bytes x-initial-cluster-size x-note x-ring-size`)
	def := meta.Queue{Type: "plain", Arguments: wire.Table{}}
	for _, name := range order {
		def.Arguments[name] = 1.5
	}
	for _, want := range order {
		if got, _ := testTypes.CheckArguments(&def); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		delete(def.Arguments, want)
	}
}

func TestOnlyArgumentsThatATypeTakesAreCompared(t *testing.T) {
	compared := slices.Collect(testTypes.Compared("ring"))
	for name, want := range map[string]bool{"x-expires": true, "x-ring-size": true, "x-max-priority": false, "x-note": false, "x-consumer-timeout": false} {
		if slices.Contains(compared, name) != want {
			t.Errorf("%s: compared is %t", name, !want)
		}
	}
}

func TestPoliciesAreChecked(t *testing.T) {
	for _, c := range []struct {
		applyTo, definition string
		operator            bool
		want                string
	}{
		{definition: `{"max-length": 3, "ha-mode": "all", "queue-leader-locator": "anywhere"}`},
		{definition: `{"max-length": 3}`, applyTo: "ring_queues", operator: true},
		{definition: `{"max-length": 3}`, applyTo: "quorum_queues"},
		{definition: `{"max-length": 3}`, applyTo: "streams"},
		{
			definition: `{"max-length": 3}`, applyTo: "odd_queues",
			want: "apply-to 'odd_queues' is not one of [all exchanges queues classic_queues quorum_queues streams old_queues plain_queues ranked_queues ring_queues]",
		},
		{definition: `{}`, want: "the policy's definition must be an object with at least one key"},
		{definition: `{"max-priority": 3}`, want: "'max-priority' is not a policy setting"},
		{definition: `{"dead-letter-exchange": "x"}`, operator: true, want: "'dead-letter-exchange' is not an operator policy setting"},
		{definition: `{"message-ttl": -1, "expires": 0}`, want: "invalid 'expires': 0 is less than 1"},
		{definition: `{"max-length": 1.5}`, want: "invalid 'max-length': expected integer, got double"},
		{
			definition: `{"federation-upstream": "a", "federation-upstream-set": "b"}`,
			want:       "cannot specify federation-upstream and federation-upstream-set together",
		},
	} {
		err := testTypes.CheckPolicy(meta.Policy{ApplyTo: c.applyTo, Operator: c.operator, Definition: []byte(c.definition)})
		if textOf(err) != c.want {
			t.Errorf("%s: got %v, want %q", c.definition, err, c.want)
		}
	}
}

func TestADefaultTypeIsTheNodesOrRabbitMQs(t *testing.T) {
	for name, want := range map[string]string{"": "", "ring": "", "quorum": "", "stream": "", "odd": "unknown default queue type 'odd'"} {
		if err := testTypes.CheckDefault(name); textOf(err) != want {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
}

func TestArgumentsAndPoliciesResolve(t *testing.T) {
	const atLeastOnce = `{"dead-letter-strategy": "at-least-once", "overflow": "reject-publish"}`
	for name, c := range map[string]struct {
		arguments        wire.Table
		policy, operator string
		keeps            bool
		// want changes the settings of a queue that has none.
		want func(*Resolved)
	}{
		"nothing is set": {want: func(*Resolved) {}},
		"the lower limit wins": {
			arguments: wire.Table{"x-max-length": int8(5), "x-max-length-bytes": int8(50)},
			policy:    `{"max-length": 9, "max-length-bytes": 40, "message-ttl": 0, "expires": 2000}`,
			want: func(r *Resolved) {
				r.MaxLength = 5
				r.MaxBytes = 40
				r.MessageTTL = 0
				r.Expires = 2 * time.Second
			},
		},
		"an argument beats a policy": {
			arguments: wire.Table{"x-dead-letter-exchange": "", "x-overflow": "reject-publish-dlx"},
			policy:    `{"dead-letter-exchange": "other", "dead-letter-routing-key": "", "overflow": "reject-publish"}`,
			want: func(r *Resolved) {
				r.DeadLetters = true
				r.DeadLetterKey = []byte{}
				r.Overflow = queue.RejectPublishDLX
			},
		},
		"an operator lowers limits and imposes the rest": {
			policy:   `{"max-length": 9, "max-length-bytes": 40, "delivery-limit": 3, "overflow": "reject-publish-dlx"}`,
			operator: `{"max-length": 5, "max-length-bytes": 50, "delivery-limit": -1, "overflow": "reject-publish"}`,
			want: func(r *Resolved) {
				r.MaxLength = 5
				r.MaxBytes = 40
				r.DeliveryLimit = 3
				r.Overflow = queue.RejectPublish
			},
		},
		"a negative delivery limit lifts the default": {
			arguments: wire.Table{"x-delivery-limit": int8(-1)},
			want:      func(r *Resolved) { r.DeliveryLimit = queue.Unlimited },
		},
		"some settings are arguments only": {
			arguments: wire.Table{"x-max-priority": int8(4)},
			policy:    `{"max-priority": 2, "single-active-consumer": true}`,
			want:      func(r *Resolved) { r.MaxPriority = 4 },
		},
		"a consumer time-out that is no number is ignored": {
			arguments: wire.Table{"x-consumer-timeout": "soon"},
			policy:    `{"consumer-timeout": 1000}`,
			want:      func(r *Resolved) { r.ConsumerTimeout = time.Second },
		},
		"at-least-once works where letters can be kept": {
			policy: atLeastOnce, keeps: true,
			want: func(r *Resolved) {
				r.AtLeastOnce = true
				r.Overflow = queue.RejectPublish
			},
		},
		"at-least-once needs the trait": {
			policy: atLeastOnce,
			want:   func(r *Resolved) { r.Overflow = queue.RejectPublish },
		},
		"at-least-once does not go with drop-head": {
			arguments: wire.Table{"x-overflow": "drop-head"}, policy: atLeastOnce, keeps: true,
			want: func(*Resolved) {},
		},
	} {
		var set Set
		set.Apply(meta.Policy{Name: "p", Definition: []byte(c.policy)}, c.policy == "")
		set.Apply(meta.Policy{Name: "o", Operator: true, Definition: []byte(c.operator)}, c.operator == "")
		def := meta.Queue{Name: "q", Type: "plain", Arguments: c.arguments}
		got := set.Resolve(&def, &queue.Traits{KeepsDeadLetters: c.keeps}, set.Match(def.Name, def.Type))

		want := &Resolved{Matched: got.Matched, Applied: got.Applied}
		want.Settings = queue.NoLimits()
		want.DeliveryLimit = 20
		c.want(want)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestQueuesWithoutArgumentsShareTheirSettings(t *testing.T) {
	var set Set
	resolve := func(queueType string, arguments wire.Table) *Resolved {
		return set.Resolve(&meta.Queue{Type: queueType, Arguments: arguments}, new(queue.Traits), Matched{})
	}
	first := resolve("plain", nil)
	if resolve("plain", wire.Table{ArgQueueType: "plain"}) != first {
		t.Error("two queues of one type have settings of their own")
	}
	if resolve("ring", nil) == first || resolve("plain", wire.Table{"x-expires": int8(1)}) == first {
		t.Error("queues that differ share their settings")
	}
}

func TestEverySettingHasOneRowAndACheck(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range table {
		if seen[s.name] || s.check == nil {
			t.Errorf("%s is repeated, or has no check", s.name)
		}
		seen[s.name] = true
	}
}
