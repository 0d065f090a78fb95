package process_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// desk is a broker with a client, ctl and the API, for queues of one type.
type desk struct {
	ctlShell
	c     *harness.Client
	admin *harness.Admin
	kind  string
}

func onBothTypes(t *testing.T, test func(*testing.T, desk)) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			s := startCtl(t)
			test(t, desk{s, harness.Connect(t, s.broker.URL), harness.NewAdmin(t, s.broker.HTTPURL), kind})
		})
	}
}

// declare takes arguments as names and values in turn.
func (d desk) declare(name string, arguments ...any) {
	d.t.Helper()
	table := amqp.Table{"x-queue-type": d.kind}
	for pair := range slices.Chunk(arguments, 2) {
		table[pair[0].(string)] = pair[1]
	}
	declareQueue(d.t, d.c, name, table)
}

// series returns the texts m<from>, m<from+step> and so on, below to.
func series(from, to, step int) (bodies []string) {
	for n := from; n < to; n += step {
		bodies = append(bodies, fmt.Sprint("m", n))
	}
	return bodies
}

// stock sends a series in which message n has the header third = n mod 3, and
// the header tenth = "yes" if n mod 10 is 0.
func (d desk) stock(queue string, count int) {
	var messages []amqp.Publishing
	for n, body := range series(0, count, 1) {
		m := harness.Persistent([]byte(body))
		if m.Headers = (amqp.Table{"third": int32(n % 3)}); n%10 == 0 {
			m.Headers["tenth"] = "yes"
		}
		messages = append(messages, m)
	}
	d.c.Send("", queue, messages...)
}

type browsed struct {
	Position                        int
	Exchange, Payload               string
	RoutingKey                      string    `json:"routing_key"`
	Encoding                        string    `json:"payload_encoding"`
	Size                            int       `json:"payload_bytes"`
	DeliveryCount                   int       `json:"delivery_count"`
	Expires                         time.Time `json:"expires_at"`
	Due                             time.Time `json:"due_at"`
	Arrived                         time.Time `json:"arrived_at"`
	User, Connection                string
	Unacked, Redelivered, Truncated bool
}

type browsedPage struct {
	Messages []browsed
	Next     string
}

func browseURL(b *harness.Broker, queue, query string) string {
	return b.HTTPURL + "/api/queues/%2F/" + queue + "/messages?" + query
}

func pageOf(t *testing.T, b *harness.Broker, queue, query string) (page browsedPage) {
	t.Helper()
	check(t, json.Unmarshal([]byte(httpGet(t, nil, browseURL(b, queue, query), http.StatusOK)), &page))
	return page
}

// all follows the cursors to the end.
func (d desk) all(queue, query string) (messages []browsed) {
	d.t.Helper()
	values, err := url.ParseQuery(query)
	check(d.t, err)
	for {
		page := pageOf(d.t, d.broker, queue, values.Encode())
		if messages = append(messages, page.Messages...); page.Next == "" {
			return messages
		}
		values.Del("offset")
		values.Set("cursor", page.Next)
	}
}

func payloads(messages []browsed) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Payload)
	}
	return bodies
}

func (d desk) shows(queue, query string, want ...string) []browsed {
	d.t.Helper()
	messages := d.all(queue, query)
	if got := payloads(messages); !slices.Equal(got, want) {
		d.t.Fatalf("%s?%s shows %d messages %.300s, want %d: %.300s", queue, query, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
	return messages
}

func TestBrowsePagesOffsetsAndFilters(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) {
		const count = 6000
		d.declare("q")
		d.shows("q", "")
		d.stock("q", count)
		for query, want := range map[string][]string{
			"limit=997": series(0, count, 1), "offset=4097&limit=1000": series(4097, count, 1), "offset=5999": {"m5999"}, "offset=6000": nil, "offset=70000": nil,
			"header=tenth&limit=250": series(0, count, 10), "header=third=1&limit=1000": series(1, count, 3), "header=tenth=no": nil,
			"body=m599&header=third=0": {"m5991", "m5994", "m5997"}, "offset=5975&header=tenth&limit=1": {"m5980", "m5990"},
			"routing_key=q&offset=5998": {"m5998", "m5999"}, "routing_key=": nil,
		} {
			for _, m := range d.shows("q", query, want...) {
				if m.Payload != fmt.Sprint("m", m.Position) {
					t.Fatalf("%s puts %s at position %d", query, m.Payload, m.Position)
				}
			}
		}
		var listed []browsed
		if d.decodes("browse q --offset 10 --limit 2100", &listed); !slices.Equal(payloads(listed), series(10, 2110, 1)) {
			t.Errorf("ctl shows %d messages, not the 2100 from position 10", len(listed))
		}
		d.prints("browse q --body nowhere --formatter json", "[]")

		// A cursor keeps its place while the head moves, and an offset passes over holes.
		first := pageOf(t, d.broker, "q", "limit=5")
		check(t, d.c.Take("q").Ack(false))
		if next := pageOf(t, d.broker, "q", "limit=1&cursor="+first.Next); next.Messages[0].Payload != "m5" {
			t.Errorf("the page after m4 is %+v", next)
		}
		d.ok("delete_messages q --header third=1")
		d.shows("q", "offset=3996", "m5996", "m5997", "m5999")
	})
}

func TestBrowseChangesNothing(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) {
		d.declare("q")
		d.c.SendText("", "q", "held", "acked", "returned", "fresh")
		held, acked, returned := d.c.Take("q"), d.c.Take("q"), d.c.Take("q")
		check(t, acked.Ack(false))
		check(t, returned.Nack(false, true))
		d.c.AwaitCounts("q", 2, 0)
		for range 3 {
			m := d.shows("q", "limit=1", "held", "returned", "fresh")
			if !m[0].Unacked || m[1].Unacked || !m[1].Redelivered || m[2].Unacked || m[2].Redelivered || m[2].Position != 2 {
				t.Fatalf("the messages are %+v", m)
			}
		}
		d.shows("q", "offset=1", "returned", "fresh")
		check(t, held.Ack(false))
		again := d.c.Take("q")
		if count := again.Headers["x-delivery-count"]; harness.Label(again) != "returned*" || d.kind == "quorum" && count != int64(1) {
			t.Errorf("got %s with x-delivery-count %v", harness.Label(again), count)
		}
		d.c.WantDrained("q", "fresh")
	})
}

func TestBrowseFollowsPriorities(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) {
		if d.kind == "classic" {
			d.declare("q", "x-max-priority", 9)
		} else {
			d.declare("q")
		}
		var messages []amqp.Publishing
		for n, body := range series(0, 30, 1) {
			messages = append(messages, amqp.Publishing{Priority: uint8(n * 7 % 10), Body: []byte(body)})
		}
		d.c.Send("", "q", messages...)
		shown := payloads(d.all("q", "limit=4"))
		if len(shown) != len(messages) {
			t.Fatalf("browsing shows %q", shown)
		}
		d.shows("q", "offset=13", shown[13:]...)
		d.c.WantDrained("q", shown...)
	})
}

func TestBrowseShowsAnyBodySafely(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) {
		d.declare("q")
		before := time.Now()
		d.c.Send("", "q", amqp.Publishing{Body: []byte("aé€z"), Expiration: "3600000"}, amqp.Publishing{Body: []byte{0xff, 0}},
			amqp.Publishing{Body: []byte("\x1b[2J\n"), Headers: amqp.Table{"\x1b": "\u009b"}})
		m := d.shows("q", "truncate=5", "aé", "/wA=", "\x1b[2J\n")
		if left := m[0].Expires.Sub(before); !m[0].Truncated || m[0].Size != 7 || left < time.Hour-time.Second || left > time.Hour+harness.Patience {
			t.Errorf("the first is %+v", m[0])
		}
		if m[1].Encoding != "base64" || m[1].Truncated || !m[1].Expires.IsZero() {
			t.Errorf("the second is %+v", m[1])
		}
		d.shows("q", "truncate=1&encoding=base64", "YQ==", "/w==", "Gw==")
		origin := func(m browsed) string { return "\t" + m.Arrived.Format(time.RFC3339Nano) + "\tguest\t" + m.Connection }
		d.prints("browse q --offset 1", "position\texchange\trouting_key\tsize\tflags\tleaves_at\tproperties\tpayload\tarrived_at\tuser\tconnection",
			"1\t\tq\t2\tbase64\t\t{}\t/wA="+origin(m[1]), "2\t\tq\t5\t\t\t"+`{"headers":{"\u001b":"\u009b"}}`+"\t"+`\x1b[2J\n`+origin(m[2]))
	})
}

func TestBrowseRefusesWhatItDoesNotUnderstand(t *testing.T) {
	s := startCtl(t)
	harness.Connect(t, s.broker.URL).DurableQueue("q")
	for query, cause := range map[string]string{
		"limit=0": "from 1 to 1000", "limit=1001": "from 1 to 1000", "offset=-1": "offset", "truncate=x": "truncate", "cursor=zz": "cursor",
		"bdy=x": "'bdy' is not known", "header==v": "empty", "body=a&body=b": "more than once", "encoding=hex": "encoding", "body=%zz": "not valid",
	} {
		if answer := httpGet(t, nil, browseURL(s.broker, "q", query), http.StatusBadRequest); !strings.Contains(answer, cause) {
			t.Errorf("%s: %s, want %q in it", query, answer, cause)
		}
	}
	s.fails(65, "No queue 'none'", "browse none")
	s.fails(64, "--limit", "browse q --limit 0")
}

func TestGetWithRequeueSparesTheDeliveryLimit(t *testing.T) {
	s := startCtl(t)
	d := desk{s, harness.Connect(t, s.broker.URL), harness.NewAdmin(t, s.broker.HTTPURL), "quorum"}
	d.declare("q", "x-delivery-limit", 1)
	d.c.SendText("", "q", "first", "second")
	for _, mode := range slices.Repeat([]string{"ack_requeue_true", "reject_requeue_true"}, 3) {
		if _, answer := d.admin.Do(http.MethodPost, harness.Object{"ackmode": mode}, "queues", "/", "q", "get"); !strings.Contains(answer, `"first"`) {
			t.Fatalf("%s: %s", mode, answer)
		}
		d.c.AwaitCounts("q", 2, 0)
	}
	if m := d.c.Take("q"); harness.Label(m) != "first" || m.Headers["x-delivery-count"] != nil {
		t.Errorf("got %s with headers %v", harness.Label(m), m.Headers)
	}
}
