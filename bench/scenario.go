package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/bytesize"
)

const (
	flowKind       = "flow"
	backlogKind    = "backlog"
	stragglersKind = "stragglers"
	shovelKind     = "shovel"
	rpcKind        = "rpc"
	declareKind    = "declare"
	exclusiveKind  = "exclusive"

	maxRepeats     = 1000
	stragglerShare = 50 // messages of the flow for each one left behind
)

// Scenario is a named workload.
type Scenario struct {
	Name string
	// Kind is "flow" (or empty), which publishes and consumes at once; "backlog",
	// which fills and then drains; "stragglers", a flow with messages left behind
	// in another queue; or "shovel", a flow through a shovel. With "rpc", "declare"
	// and "exclusive", each producer is a client that does one operation after another.
	Kind    string
	Config  Config        // its URL is ignored
	Warmup  time.Duration // of the same load, before the first repeat
	Repeats int           // 0 means 1
}

const builtIn = `
[16b]
size = 16
[1kib]
[64kib]
size = 64KiB
confirm-window = 200
prefetch = 200
[fanout]
queues = 10
fanout = true
confirm-window = 500
[100-queues]
queues = 100
prefetch = 100
[one-confirm]
confirm-window = 1
[latency]
rate = 10000
[latency-bursts]
rate = 10000
burst = 10
[many-connections]
producers = 50
consumers = 50
[backlog]
kind = backlog
[stragglers]
kind = stragglers
rate = 20000
[quorum]
queue-type = quorum
[shovel]
kind = shovel
[quorum-100-queues]
queue-type = quorum
queues = 100
prefetch = 100
[quorum-fanout]
queue-type = quorum
queues = 10
fanout = true
confirm-window = 500
[quorum-64kib]
queue-type = quorum
size = 64KiB
confirm-window = 200
prefetch = 200
[1mib]
size = 1MiB
confirm-window = 20
prefetch = 20
[rpc]
kind = rpc
driver = amqp091
queue-type = quorum
[declare]
kind = declare
driver = amqp091
queue-type = quorum
[exclusive]
kind = exclusive
driver = amqp091
producers = 4
`

// Scenarios returns the scenarios of a file or, if path is empty, the built-in ones.
func Scenarios(path string) ([]Scenario, error) {
	if path == "" {
		return parseScenarios("built-in", builtIn)
	}
	text, err := readText(path, maxScenarioFile)
	if err != nil {
		return nil, err
	}
	return parseScenarios(path, text)
}

func (s *Scenario) settings() map[string]any {
	c := &s.Config
	return map[string]any{
		"kind": &s.Kind, "warmup": &s.Warmup, "repeats": &s.Repeats,
		"producers": &c.Producers, "consumers": &c.Consumers, "queues": &c.Queues, "fanout": &c.Fanout,
		"queue": &c.Queue, "keep": &c.Keep, "queue-type": &c.QueueType, "driver": &c.Driver, "body": &c.Body,
		"size": &c.Size, "transient": &c.Transient, "confirm-window": &c.ConfirmWindow, "prefetch": &c.Prefetch,
		"rate": &c.Rate, "burst": &c.Burst, "duration": &c.Duration, "messages": &c.Messages, "timeout": &c.Timeout,
	}
}

// Set changes the setting that has the name of a flag of "siltmq bench".
func (s *Scenario) Set(key, value string) (err error) {
	want := "a whole number, without separators"
	switch field := s.settings()[key].(type) {
	case *string:
		*field = value
		if key != "queue" {
			*field = strings.ToLower(value)
		}
	case *int:
		*field, err = strconv.Atoi(value)
		if err != nil && key == "size" {
			var size bytesize.Size
			want = "a size such as 1024 or 64KiB"
			err = size.UnmarshalText([]byte(value))
			*field = int(size)
		}
	case *int64:
		*field, err = strconv.ParseInt(value, 10, 64)
	case *time.Duration:
		want = "a time such as 10s or 1m30s"
		*field, err = time.ParseDuration(strings.ReplaceAll(strings.ToLower(value), " ", ""))
	case *bool:
		want = "true or false"
		word := strings.ToLower(value)
		*field = slices.Contains([]string{"true", "yes", "on"}, word)
		if !*field && !slices.Contains([]string{"false", "no", "off"}, word) {
			err = strconv.ErrSyntax
		}
	default:
		return fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(slices.Sorted(maps.Keys(s.settings())), ", "))
	}
	if err != nil {
		return fmt.Errorf("%s must be %s, not %q", key, want, value)
	}
	return nil
}

func errRepeats(n int) error {
	return fmt.Errorf("--repeats must be from 1 to %d, not %d", maxRepeats, n)
}

// validateEach checks what is wrong with a setting whatever the others are.
func (s Scenario) validateEach() error {
	switch {
	case s.Repeats < 0 || s.Repeats > maxRepeats:
		return errRepeats(s.Repeats)
	case s.Warmup < 0:
		return errors.New("--warmup must not be negative")
	}
	return cmp.Or(oneOf("kind", s.Kind, flowKind, backlogKind, stragglersKind, shovelKind, rpcKind, declareKind, exclusiveKind),
		s.Config.validateEach())
}

func (s Scenario) validate() error {
	if s.isOperations() {
		return cmp.Or(s.validateEach(), s.validateOperations())
	}
	c := s.Config
	switch err := cmp.Or(s.validateEach(), c.validate()); {
	case err != nil || cmp.Or(s.Kind, flowKind) == flowKind:
		return err
	case c.Queue != "" || c.Producers == 0 || c.Consumers == 0:
		return fmt.Errorf("the kind %s needs producers and consumers, and takes no --queue", s.Kind)
	case s.Kind == stragglersKind && c.Rate < stragglerShare:
		return fmt.Errorf("the kind stragglers needs a --rate of at least %d", stragglerShare)
	case s.Kind == shovelKind && (c.Queues > 1 || c.Fanout):
		return errors.New("the kind shovel takes one queue and no --fanout")
	}
	return nil
}

// messageText describes the messages that a workload publishes.
func (c Config) messageText() string {
	mode := "persistent"
	if c.Transient {
		mode = "transient"
	}
	size := humanize.IBytes(uint64(c.Size))
	if exact, _ := humanize.ParseBytes(size); exact != uint64(c.Size) {
		size = fmt.Sprint(c.Size, " B")
	}
	return fmt.Sprintf("%s %s %s", strings.Replace(size, ".0 ", " ", 1), cmp.Or(c.Body, randomBody), mode)
}

// String describes the workload. Saved results are comparable only if theirs agree.
func (s Scenario) String() string {
	if s.isOperations() {
		return s.operationsText()
	}
	c := s.Config
	text := fmt.Sprintf("%s, producers %d, consumers %d, %s queues %d", c.messageText(), c.Producers, c.Consumers, cmp.Or(c.QueueType, classicQueue), c.Queues)
	if c.Fanout {
		text += " (fanout)"
	}
	text += fmt.Sprintf(", window %d, prefetch %d", c.ConfirmWindow, c.Prefetch)
	if c.Rate > 0 {
		text += fmt.Sprintf(", %d a second", c.Rate)
	}
	if c.Rate > 0 && c.Burst > 1 {
		text += fmt.Sprintf(" in bursts of %d", c.Burst)
	}
	if c.Messages > 0 {
		text += fmt.Sprintf(", %d messages", c.Messages)
	}
	return text + map[string]string{
		backlogKind: ", filled and then drained", shovelKind: ", through a shovel",
		stragglersKind: fmt.Sprintf(", one more in %d left behind", stragglerShare),
	}[s.Kind]
}
