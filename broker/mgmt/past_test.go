package mgmt

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	purgeQ    = "DELETE /api/queues/%2F/q/contents"
	moveQ     = "POST /api/queues/%2F/q/moves"
	pastOfQ   = "GET /api/queues/%2F/q/messages?past=true"
	undoLast  = `{"action":"rewind","purge":"last"}`
	rewindAll = `{"action":"rewind","to":"1d"}`
)

func (r *rig) setWindow(window time.Duration) {
	r.Helper()
	r.want(201, "PUT /api/policies/%2F/keep", fmt.Sprintf(`{"pattern":"^q$","definition":{"rewind-window":%d}}`, window.Milliseconds()))
}

func (r *rig) purgeUndoably() (purge purgeJSON) {
	r.Helper()
	r.ok(json.Unmarshal([]byte(r.want(200, purgeQ+"?undoable=true", "")), &purge))
	return purge
}

// finishMove returns a move of q as it ended.
func (r *rig) finishMove(body string) (m moveJSON) {
	r.Helper()
	r.ok(json.Unmarshal([]byte(r.want(202, moveQ, body)), &m))
	for m.State == broker.MoveRunning {
		time.Sleep(time.Millisecond) // on the fake clock
		r.get("/api/moves/%2F/"+m.ID, &m)
	}
	return m
}

func (r *rig) wantMoved(body string, moved int64, notice string) {
	r.Helper()
	m := r.finishMove(body)
	if m.State != broker.MoveDone || m.Moved != moved || !strings.Contains(m.Notice, notice) || notice == "" && m.Notice != "" {
		r.Errorf("%s: got %+v, want %d moved and the notice %q", body, m, moved, notice)
	}
}

func (r *rig) refuses(line, body, reason string) {
	r.Helper()
	if answer := r.want(400, line, body); !strings.Contains(answer, reason) {
		r.Errorf("%s %s: no %q in %s", line, body, reason, answer)
	}
}

func TestAPurgeKeepsItsMeaningWithoutTheOption(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.refuses(purgeQ+"?undoable=yes", "", "true or false")
		r.holds("q", 3)
		r.want(204, purgeQ, "")
		r.refuses(moveQ, undoLast, "no purge that can still be undone")
		r.refuses(moveQ, rewindAll, "no policy gives it a rewind-window")
		r.refuses(pastOfQ, "", "no policy gives it a rewind-window")
		r.refuses("GET /api/queues/%2F/q/export?past=true", "", "no policy gives it a rewind-window")
	})
}

func TestEachPurgeIsUndoneByItselfForTenMinutes(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		first := r.purgeUndoably()
		r.mentions(200, "GET /api/audit?type=queue.purged", `"undoable_until":"2000-01-01T00:10:00Z"`)
		time.Sleep(5 * time.Minute)
		r.publishTo("q", 2)
		second := r.purgeUndoably()
		r.publishTo("q", 1)
		r.purgeUndoably()
		r.wantMoved(`{"action":"rewind","to":"1h","dry_run":true}`, 6, "keeps only what an undoable purge removed")
		r.wantMoved(undoLast, 1, "")

		time.Sleep(5*time.Minute + 2*time.Second)
		r.mentions(200, "GET /api/queues/%2F/q", `"undoable_purge":{"id":"`+second.ID+`","messages":2,"messages_kept":2,`)
		r.wantMoved(`{"action":"rewind","purge":"`+first.ID+`"}`, 0, "0 of the 3 purged messages came back. The ten minutes")
		r.wantMoved(`{"action":"rewind","purge":"`+second.ID+`"}`, 2, "")
		r.holds("q", 3)
	})
}

func TestAnUndoSaysHowManyGaveWay(t *testing.T) {
	onFakeClock(t, wire.Table{"x-max-priority": int64(1)}, func(r *rig) {
		r.want(200, "POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"body","properties":{"priority":1}}`)
		r.purgeUndoably()
		r.broker.GiveWay(3 * 84) // three of the four, so at least one priority has none left
		time.Sleep(2 * time.Second)
		r.mentions(200, "GET /api/queues/%2F/q", `"messages":4,"messages_kept":1,`)
		r.wantMoved(undoLast, 1, "1 of the 4 purged messages came back. The others")
	})
}

func TestARewindSaysHowFarBackItReaches(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.setWindow(time.Hour)
		r.want(204, purgeQ, "")
		time.Sleep(40 * time.Minute)
		r.publishTo("q", 2)
		r.want(204, purgeQ, "")
		time.Sleep(30 * time.Minute)
		r.mentions(200, "GET /api/queues/%2F/q", `"rewind_window":3600000,"messages_kept":2,"message_bytes_kept":8,"kept_since":"2000-01-01T00:40:00Z"`)
		r.mentions(200, "GET /metrics", "\nsiltmq_store_kept_bytes 8\n")
		r.mentions(200, "GET /metrics/per-object", `siltmq_queue_messages_kept{queue="q",vhost="/"} 2`)
		r.mentions(200, "GET /metrics/per-object", `siltmq_queue_kept_seconds{queue="q",vhost="/"} 1800`)
		r.mentions(200, "GET /api/store", `"messages":0,"message_bytes":0,`)
		r.mentions(200, "GET /api/store", `"message_bytes_kept":8,"messages_kept":2,`)
		r.wantMoved(`{"action":"rewind","to":"29m"}`, 0, "")
		r.wantMoved(`{"action":"rewind","to":"2000-01-01T01:40:00+01:00","limit":1}`, 1, "")
		r.wantMoved(rewindAll, 1, "kept from 2000-01-01T00:40:00Z on")
		r.mentions(200, "GET /api/audit?type=messages.rewound", `"to":"2000-01-01T00:40:00Z"`)
	})
}

func TestARewindIntoAFullQueueStopsAndKeepsTheRest(t *testing.T) {
	onFakeClock(t, wire.Table{"x-max-length": int64(3)}, func(r *rig) {
		r.purgeUndoably()
		r.publishTo("q", 2)
		if m := r.finishMove(undoLast); m.State != broker.MoveFailed || m.Moved != 1 || !strings.Contains(m.Error, "is full") {
			t.Errorf("got %+v", m)
		}
		r.holds("q", 3)
		r.mentions(200, "GET /api/queues/%2F/q", `"messages":3,"messages_kept":2,`)
	})
}

func TestOnlyARewindIntoAnotherQueueNeedsTheRightToWrite(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.define(durableQueue("/", "other"),
			user("reader", "management"), meta.Permission{User: "reader", VHost: "/", Read: "^q$"},
			user("writer", "management"), meta.Permission{User: "writer", VHost: "/", Configure: ".*", Write: ".*"})
		r.purgeUndoably()
		for _, c := range []struct {
			user, line, body string
			status           int
		}{
			{"writer", purgeQ + "?undoable=true", "", 401},
			{"writer", pastOfQ, "", 401},
			{"writer", "GET /api/queues/%2F/q/export?past=true", "", 401},
			{"writer", moveQ, undoLast, 401},
			{"reader", moveQ, `{"action":"rewind","to":"1h","destination":"other"}`, 401},
			{"reader", pastOfQ, "", 200},
			{"reader", moveQ, undoLast, 202},
		} {
			if w := r.send(request(c.user, c.line, c.body)); w.Code != c.status {
				t.Errorf("%s: %s %s: got %d %s, want %d", c.user, c.line, c.body, w.Code, w.Body, c.status)
			}
		}
		synctest.Wait()
		r.holds("q", 3)
		r.holds("other", 0)
	})
}

func TestARewindRefusesWhatItDoesNotUnderstand(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.purgeUndoably()
		for fields, reason := range map[string]string{
			`"limit":1`:                   "needs 'to'",
			`"to":""`:                     "neither a time",
			`"to":"-5m"`:                  "neither a time",
			`"to":10`:                     "'to' cannot be 10",
			`"to":null`:                   "'to' cannot be null",
			`"to":"2000-01-01T00:00:01Z"`: "lies in the future",
			`"to":"1h","left_as":"eaten"`: "one of acknowledged, expired",
			`"to":"1h","destination":""`:  "the destination is empty",
			`"to":"1h","since":"1h"`:      "'since' is not known",
			`"purge":""`:                  "purge must be",
			`"purge":"-1-0"`:              "purge must be",
			`"purge":"5-3x"`:              "purge must be",
		} {
			r.refuses(moveQ, `{"action":"rewind",`+fields+`}`, reason)
		}
		r.refuses(moveQ, `{"action":"delete","to":"1h"}`, "only the action rewind")
		for query, reason := range map[string]string{
			"past=1": "true or false", "since=1h": "need past=true", "past=false&left_as=purged": "need past=true",
			"past=true&since=soon": "neither a time", "past=true&since=1h&since=2h": "more than once",
		} {
			r.refuses("GET /api/queues/%2F/q/messages?"+query, "", reason)
		}
		r.holds("q", 0)
	})
}

func TestACoarseTimeOfLeavingShowsBothItsEnds(t *testing.T) {
	for span, want := range map[int64]string{
		999:  `{"left_at":"1970-01-01T00:01:00Z","left_as":"acknowledged"}`,
		8000: `{"left_at":"1970-01-01T00:01:00Z","left_at_earliest":"1970-01-01T00:00:52Z","left_as":"acknowledged"}`,
	} {
		got, err := json.Marshal(showLeft(&queue.Left{Earliest: 60_000 - span, Latest: 60_000}))
		if err != nil || string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}
