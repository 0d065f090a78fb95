package queue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Filter selects the messages that meet all its parts that are set.
type Filter struct {
	RoutingKey *string
	// Header must be present and, if HeaderValue is set, read as that.
	Header      string
	HeaderValue *string
	// Body must be somewhere in the body.
	Body []byte
}

// Matches reports whether the filter selects c, whose properties are AMQP 0-9-1's.
func (f *Filter) Matches(c *Content) bool {
	hasOtherKey := f.RoutingKey != nil && *f.RoutingKey != string(c.RoutingKey)
	if hasOtherKey || !bytes.Contains(c.Body, f.Body) {
		return false
	}
	if f.Header == "" {
		return true
	}
	var props wire.Properties
	if props.Parse(c.Properties) != nil {
		return false
	}
	field, found := wire.FindField(props.Headers, f.Header)
	if f.HeaderValue == nil {
		return found
	}
	if found {
		return readsAs(field, *f.HeaderValue)
	}
	// This is "a = b". Spaces count where a header has them in its name.
	name := strings.TrimRight(f.Header, " ")
	if name == f.Header {
		return false
	}
	field, found = wire.FindField(props.Headers, name)
	return found && readsAs(field, strings.TrimLeft(*f.HeaderValue, " "))
}

// readsAs reports whether text is a way to write a field's value. The one
// that the HTTP API shows is among them.
func readsAs(field wire.Field, text string) bool {
	if field.Type == 'S' || field.Type == 'x' {
		return string(field.Value) == text
	}
	value, err := field.Decode()
	if err != nil {
		return false
	}
	return fmt.Sprint(value) == text || isShownAs(value, text)
}

// isShownAs covers the values that JSON writes in another way than Go prints them.
func isShownAs(value any, text string) bool {
	switch v := value.(type) {
	case float64:
		n, err := strconv.ParseFloat(text, 64)
		return err == nil && n == v
	case float32:
		n, err := strconv.ParseFloat(text, 32)
		return err == nil && float32(n) == v
	case wire.Decimal:
		return isShownAs(float64(v.Value)/math.Pow10(int(v.Scale)), text)
	case nil, []any, wire.Table:
		var shown strings.Builder
		encoder := json.NewEncoder(&shown)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(v) == nil && shown.String() == text+"\n"
	}
	return false
}

// Search asks for a stretch of a queue, in the order of delivery. Places are opaque.
type Search struct {
	Filter Filter
	// From is the Next of an earlier Page, or nil for the head. Skip passes
	// over so many messages first, whether or not they match.
	From *uint64
	Skip int64
	// Ends, if set, is that of an earlier Page, and leaves out what came since.
	Ends []uint64
	// Limit bounds the messages in the Page.
	Limit int
	// BodyLimit cuts their bodies, unless it is Unlimited.
	BodyLimit int
	// ReadyOnly leaves out what consumers hold.
	ReadyOnly bool
	// Take takes the messages, ahead of any before them. They must then be settled, like those from Get.
	Take bool
	// Past, if set, has it search the messages that have left. ReadyOnly and Take must not be set.
	Past *Past `json:",omitempty"`
}

// Page answers a Search. The work for one is bounded, so it may be short or
// empty although there is more.
type Page struct {
	Messages []Found
	// Passed counts the messages that were skipped or looked at.
	Passed int64
	// Damaged counts those of them that cannot be read, and stay in the queue.
	Damaged int64 `json:",omitempty"`
	// Next is where to go on, or nil at the end.
	Next *uint64
	Ends []uint64
	// OfPast says that the queue has heeded the Search's Past. Rewound counts the messages that it
	// has queued again, and Full says that it had no room for the one at Next.
	OfPast, Full bool  `json:",omitempty"`
	Rewound      int64 `json:",omitempty"`
}

// Found is a copy of a message in a queue.
type Found struct {
	Delivery
	// Position counts the messages before it, from where the search began.
	Position int64
	BodySize int
	// Expires is when it is due to leave, in Unix milliseconds, or zero.
	Expires int64
	// Unacked says that a consumer or a move holds it.
	Unacked bool
	// Left is set for a message of the past.
	Left *Left `json:",omitempty"`
}
