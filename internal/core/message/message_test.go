package message

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

func contentWith(headers wire.Table) queue.Content {
	const lengthPrefix = 4
	p := wire.Properties{Flags: wire.FlagHeaders | wire.FlagExpiration, Expiration: []byte("60"), Headers: wire.AppendTable(nil, headers)[lengthPrefix:]}
	return queue.Content{Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: p.Append(nil)}
}

func headersOf(t *testing.T, m *queue.Content) wire.Table {
	var p wire.Properties
	if err := Parse(m, &p); err != nil {
		t.Fatal(err)
	}
	headers, _ := wire.DecodeTable(p.Headers)
	return headers
}

// die takes a message through deaths that are written "queue reason" or "queue reason key".
func die(m queue.Content, deaths ...string) (queue.Content, History) {
	var history History
	for _, death := range deaths {
		words := strings.Fields(death)
		at := Departure{Queue: words[0], Exchange: "dlx", Time: time.Unix(5, 0)}
		if len(words) > 2 {
			at.Key = []byte(words[2])
		}
		var p wire.Properties
		var letter queue.Message
		Read(&m, &p)
		letter, history = DeadLetter(&queue.Letter{Content: m, Reason: queue.Reason(words[1])}, &p, &at)
		m = letter.Content
	}
	return m, history
}

func TestXDeath(t *testing.T) {
	forged := wire.Table{"x-death": []any{wire.Table{"queue": "a", "reason": "expired", "count": int64(9)}}, "x-first-death-queue": "forged"}
	for name, c := range map[string]struct {
		headers wire.Table
		deaths  []string
		// want has each entry as "queue reason count exchange keys", newest first.
		want, first string
	}{
		"once":                {deaths: []string{"a expired"}, want: "a expired 1 x [k]", first: "a"},
		"again, the same way": {deaths: []string{"a expired", "a expired"}, want: "a expired 2 x [k]", first: "a"},
		"for another reason":  {deaths: []string{"a expired", "a maxlen"}, want: "a maxlen 1 dlx [k]; a expired 1 x [k]", first: "a"},
		"in a retry loop": {
			deaths: []string{"a rejected", "b expired", "a rejected"}, want: "a rejected 2 x [k]; b expired 1 dlx [k]", first: "a",
		},
		"with copies": {headers: wire.Table{"CC": []any{"c"}}, deaths: []string{"a expired", "b expired"}, want: "b expired 1 dlx [k c]; a expired 1 x [k c]", first: "a"},
		"with a key that ends the copies": {
			headers: wire.Table{"CC": []any{"c"}}, deaths: []string{"a expired new", "b expired", "c expired"},
			want: "c expired 1 dlx [new]; b expired 1 dlx [new]; a expired 1 x [k c]", first: "a",
		},
		"a client's history is not believed": {headers: forged, deaths: []string{"b expired"}, want: "b expired 1 x [k]", first: "b"},
	} {
		m, _ := die(contentWith(c.headers), c.deaths...)
		headers := headersOf(t, &m)
		var entries []string
		for _, entry := range headers["x-death"].([]any) {
			e := entry.(wire.Table)
			entries = append(entries, fmt.Sprintf("%v %v %v %v %v", e["queue"], e["reason"], e["count"], e["exchange"], e["routing-keys"]))
		}
		last := strings.Fields(c.deaths[len(c.deaths)-1])[0]
		if got := strings.Join(entries, "; "); got != c.want || headers["x-first-death-queue"] != c.first || headers["x-last-death-queue"] != last {
			t.Errorf("%s: got %s in %v", name, got, headers)
		}
	}
}

func TestADeadLetterDoesNotExpireAgain(t *testing.T) {
	m, history := die(contentWith(nil), "a expired")
	var p wire.Properties
	Read(&m, &p)
	if ttl, _ := TTL(&p); ttl != queue.Unlimited || history[0].(wire.Table)["original-expiration"] != "60" {
		t.Errorf("its TTL is %d, and its history %v", ttl, history)
	}
}

func TestACycleIsOneWithNoRejection(t *testing.T) {
	for _, c := range []struct {
		deaths []string
		to     string
		want   bool
	}{
		{[]string{"a expired"}, "a", true},
		{[]string{"a expired"}, "b", false},
		{[]string{"a rejected"}, "a", false},
		{[]string{"a expired", "b maxlen"}, "a", true},
		{[]string{"a expired", "b rejected", "c expired"}, "a", false},
		{[]string{"a rejected", "b expired", "c expired"}, "b", true},
	} {
		if _, history := die(contentWith(nil), c.deaths...); history.ClosesCycle(c.to) != c.want {
			t.Errorf("after %v, going to %s closes a cycle: %t", c.deaths, c.to, !c.want)
		}
	}
}

func TestOnlyADeadLetterHasAnAddressToGoBackTo(t *testing.T) {
	m, _ := die(contentWith(nil), "a expired new")
	forged := m
	forged.Death = envelope.Alive
	if from := RestoreAddress(&m); from != "a" || string(m.Exchange) != "x" || string(m.RoutingKey) != "k" {
		t.Errorf("it goes back to %q as %+v", from, m)
	}
	if from := RestoreAddress(&forged); from != "" {
		t.Errorf("a client's header sends it to %q", from)
	}
}

func TestDelayTakesAnyNumber(t *testing.T) {
	for value, want := range map[any]int64{int32(5): 5, "7": 7, 1.5: 2, int64(-1): 0, "soon": 0, true: 0, 1e300: 1 << 50} {
		m := contentWith(wire.Table{DelayHeader: value})
		var p wire.Properties
		Read(&m, &p)
		if got := Delay(&p); got != want {
			t.Errorf("%v gives %d, want %d", value, got, want)
		}
		if due := Due(m, &p); !wire.Equal(headersOf(t, &due.Content)[DelayHeader], -want) || Delay(&p) != 0 {
			t.Errorf("%v would wait again", value)
		}
	}
}

func TestARemainderGathersItsRecipientsUntilItIsResent(t *testing.T) {
	m := Remainder(Remainder(contentWith(nil), []uint64{1}).Content, []uint64{300})
	if got := Recipients(&m.Content); !maps.Equal(got, map[uint64]bool{1: true, 300: true}) {
		t.Errorf("its recipients are %v", got)
	}
	if resent := Resend(m.Content, new(wire.Properties)); Recipients(&resent.Content) != nil {
		t.Error("a message that is sent anew skips queues")
	}
}

func TestWhatCannotBeParsedIsKeptAndPersistent(t *testing.T) {
	for _, m := range []queue.Content{{Properties: []byte{0xff}}, {Format: 99, Properties: []byte("of a later release")}} {
		var p wire.Properties
		Read(&m, &p)
		moved, due := Resend(m, &p), Due(m, &p)
		if !moved.Persistent || !bytes.Equal(moved.Properties, m.Properties) {
			t.Errorf("%+v is moved as %+v", m, moved)
		}
		if !due.Persistent || !wire.Equal(headersOf(t, &due.Content)[unparsedHeader], m.Properties) {
			t.Errorf("%+v falls due as %+v", m, due)
		}
	}
}

func TestRepublishedMessagesKeepTheirPublishers(t *testing.T) {
	now := time.UnixMilli(1000).UTC()
	var messages []queue.Message
	users := []string{"", "ann", "ann", "bob", ""}
	for _, user := range users {
		var m queue.Message
		if user != "" {
			m.Origin = (&envelope.Origin{Arrived: time.UnixMilli(1), User: user}).Append(nil)
		}
		messages = append(messages, m)
	}
	new(Arrivals).Republish(messages, now)
	for i, m := range messages {
		if got := envelope.DecodeOrigin(m.Origin); got != (envelope.Origin{Arrived: now, User: users[i]}) {
			t.Errorf("message %d has %+v", i, got)
		}
	}
}
