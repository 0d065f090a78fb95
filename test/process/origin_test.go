package process_test

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMessagesKeepTheirArrivalAndPublisher(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) {
		const user, count = "origin-ann", 300
		d.admin.Put(harness.Object{"password": "pw", "tags": ""}, "users", user)
		d.admin.Permit("/", user, ".*", ".*", ".*")
		d.declare("dead")
		d.declare("moved")
		d.declare("q", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
		ann := d
		ann.c = harness.Connect(t, harness.As(t, d.broker.URL, user, "pw", "/"))

		before := time.Now().Truncate(time.Millisecond)
		ann.stock("q", count)
		d.c.SendText("", "q", "from guest")
		published := d.all("q", "")
		for i, m := range published {
			want := user
			if i == count {
				want = "guest"
			}
			if m.User != want || !strings.HasPrefix(m.Connection, "127.0.0.1:") || m.Arrived.Before(before) || m.Arrived.After(time.Now()) {
				t.Fatalf("message %d is %+v", i, m)
			}
		}
		first := published[0]
		if first.Connection == published[count].Connection || !strings.Contains(httpGet(t, nil, d.broker.HTTPURL+"/api/connections", http.StatusOK), strings.Fields(first.Connection)[0]) {
			t.Errorf("%q is not the publisher's connection", first.Connection)
		}
		d.mentions("browse q --limit 1", "arrived_at", user, first.Connection)

		// Routing a message again is a new arrival, from the same publisher.
		time.Sleep(time.Until(first.Arrived.Add(time.Millisecond)))
		check(t, d.c.Take("q").Reject(false))
		harness.Eventually(t, func() error {
			if len(d.all("dead", "")) == 0 {
				return errors.New("no dead letter has come")
			}
			return nil
		})
		d.ok("move dead moved")
		if m := d.shows("moved", "", "m0")[0]; m.User != user || m.Connection != first.Connection || !m.Arrived.After(first.Arrived) {
			t.Errorf("%+v was dead-lettered and moved as %+v", first, m)
		}

		d.broker.Kill()
		type dumped struct {
			Kind, User, Connection string
			Arrived                time.Time
		}
		for i, m := range inspectJSON[dumped](t, 0, "dump", d.broker.DataDir, "--queue", "q") {
			if m.Kind == "" || m.User == "" || m.Connection == "" || m.Arrived.IsZero() {
				t.Fatalf("record %d is dumped as %+v", i, m)
			}
		}
		inspect(t, 0, []string{"dump", d.broker.DataDir, "--queue", "moved"}, "arrived", strconv.Quote(user), first.Connection)
		d.broker.Start()
		restarted := d.all("q", "")
		if last, want := restarted[len(restarted)-2], published[count-1]; last.User != user || last.Connection != want.Connection || !last.Arrived.Equal(want.Arrived) {
			t.Errorf("%+v came back as %+v", want, last)
		}
	})
}
