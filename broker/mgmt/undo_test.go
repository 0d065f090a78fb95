package mgmt

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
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
	deleteQ     = "DELETE /api/queues/%2F/q?undoable=true"
	undoQ       = "POST /api/deleted-queues/%2F/q/undo"
	listDeleted = "GET /api/deleted-queues?columns=name,messages,state"
)

// onFakeClock runs a test with a queue q that has some arguments, three messages, and a binding from amq.fanout.
func onFakeClock(t *testing.T, arguments wire.Table, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		q := durableQueue("/", "q")
		q.Arguments = arguments
		r.define(q, meta.Binding{VHost: "/", Source: "amq.fanout", Destination: "q"})
		r.publishTo("q", 3)
		test(r)
	})
}

func (r *rig) holds(name string, messages int) {
	r.Helper()
	synctest.Wait()
	r.mentions(200, "GET /api/queues/%2F/"+name, fmt.Sprintf(`"messages":%d,`, messages))
}

func (r *rig) mentions(status int, line, text string) {
	r.Helper()
	if answer := r.want(status, line, ""); !strings.Contains(answer, text) {
		r.Errorf("%s: no %q in %s", line, text, answer)
	}
}

// holder is a consumer of q that holds what it has read until it is told to settle that.
type holder struct {
	*broker.Consumer
	rig       *rig
	session   *broker.Session
	ids       []uint64
	cancelled bool
}

func (*holder) Wake()        {}
func (h *holder) Cancelled() { h.cancelled = true }
func (*holder) Evict(string) {}
func (*holder) Info() broker.ClientInfo {
	return broker.ClientInfo{Peer: &net.TCPAddr{}, Local: &net.TCPAddr{}}
}

func (r *rig) hold(count int) *holder {
	h := &holder{rig: r}
	var err error
	h.session, err = r.broker.ConnectTrusted("/", h)
	r.ok(err)
	channel, err := h.session.OpenChannel(1)
	r.ok(err)
	h.Consumer, err = channel.Consume(broker.Subscription{Queue: "q", Prefetch: count}, h)
	r.ok(err)
	_, err = h.Read(1<<20, func(d *queue.Delivery) { h.ids = append(h.ids, d.ID) })
	r.ok(err)
	return h
}

func (h *holder) settle(outcome queue.Outcome, ids ...uint64) {
	p := h.session.NewTransaction(nil, nil)
	p.Settle(&h.Source, outcome, ids)
	h.rig.ok(p.Commit())
}

func TestAnUndoableDeletionLooksLikeAnyOtherUntilItIsUndone(t *testing.T) {
	onFakeClock(t, wire.Table{"x-max-priority": int64(3)}, func(r *rig) {
		r.want(204, "PUT /api/vhost-limits/%2F/max-queues", `{"value":1}`)
		r.mentions(200, "GET /api/queues/%2F/q", `"deletion_undoable":true`)
		r.wantJSON(deleteQ, "", `{"id":1,"vhost":"/","name":"q","type":"classic","arguments":{"x-max-priority":3},"bindings":1,
			"messages":3,"messages_ready":3,"messages_unacknowledged":0,"message_bytes":12,"state":"deleted",
			"deleted_by":"admin","deleted_at":"2000-01-01T00:00:00Z","until":"2000-01-01T00:10:00Z","time_left":600000}`)
		r.want(404, "GET /api/queues/%2F/q", "")
		r.wantJSON("GET /api/queues", "", `[]`)
		r.wantJSON("GET /api/bindings", "", `[]`)
		r.wantJSON("POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":""}`, `{"routed":false}`)
		r.mentions(200, "GET /api/definitions", `"queues":[]`)
		r.mentions(200, "GET /api/overview", `"queues":0`)
		r.mentions(200, "GET /api/store", `"deleted_queues":{"queues":1,"messages":3,"message_bytes":12}`)
		if series := r.want(200, "GET /metrics/per-object", ""); strings.Contains(series, `queue="q"`) || !strings.Contains(series, "rabbitmq_queues_deleted_total 1\n") {
			r.Errorf("the metrics do not show a deletion:\n%s", series)
		}

		r.want(201, "PUT /api/queues/%2F/other", "")
		r.mentions(400, undoQ, "queue limit")
		r.want(204, "DELETE /api/queues/%2F/other", "")
		r.wantJSON(undoQ, "", `{"messages":3,"bindings":1,"missing_bindings":[]}`)
		r.wantJSON("POST /api/exchanges/%2F/amq.fanout/publish", `{"routing_key":"","payload":""}`, `{"routed":true}`)
		time.Sleep(2 * broker.UndoWindow)
		r.wantJSON("GET /api/queues?columns=messages,arguments", "", `[{"messages":4,"arguments":{"x-max-priority":3}}]`)
		r.mentions(404, undoQ, "no deletion to undo")
		r.mentions(200, "GET /api/audit?type=queue.deleted&name=q", `"undoable_until":"2000-01-01T00:10:00Z"`)
		r.mentions(200, "GET /api/audit?type=queue.restored", `"messages":3`)
	})
}

func TestADeletedQueueIsFreedOnTimeOnRequestAndWithItsVHost(t *testing.T) {
	for name, free := range map[string]func(*rig){
		"on time": func(r *rig) {
			time.Sleep(broker.UndoWindow - time.Second)
			r.wantJSON(listDeleted, "", `[{"name":"q","messages":3,"state":"deleted"}]`)
			time.Sleep(2 * time.Second)
		},
		"on request": func(r *rig) { r.want(204, "DELETE /api/deleted-queues/%2F/q", "") },
		"with its vhost": func(r *rig) {
			r.want(204, "DELETE /api/vhosts/%2F", "")
			r.define(meta.VHost{Name: "/"}, allowed("admin", "/"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, nil, func(r *rig) {
				r.want(200, deleteQ, "")
				free(r)
				r.wantJSON(listDeleted, "", `[]`)
				r.want(404, undoQ, "")
				r.mentions(200, "GET /api/store", `"live_bytes":0`)
				r.mentions(200, "GET /api/audit?type=queue.freed", `"messages":3`)
			})
		})
	}
}

func TestADeletedQueueLosesNothingByItself(t *testing.T) {
	arguments := wire.Table{"x-message-ttl": int64(60_000), "x-expires": int64(90_000), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	onFakeClock(t, arguments, func(r *rig) {
		r.define(durableQueue("/", "dead"))
		consumer := r.hold(2)
		r.want(200, deleteQ, "")
		if !consumer.cancelled {
			r.Fatal("the consumer was not cancelled")
		}
		consumer.Cancel()
		consumer.settle(queue.Ack, consumer.ids[0])
		consumer.settle(queue.Reject, consumer.ids[1])
		r.want(201, "PUT /api/policies/%2F/short", `{"pattern":"^q$","definition":{"max-length":0}}`)
		time.Sleep(5 * time.Minute)
		r.wantJSON("GET /api/deleted-queues?columns=messages_ready", "", `[{"messages_ready":2}]`)
		r.holds("dead", 0)

		r.want(200, undoQ, "")
		time.Sleep(time.Second)
		r.holds("dead", 2)
		r.mentions(200, "GET /api/queues/%2F/q", `"policy":"short"`)
		time.Sleep(2 * time.Minute)
		r.want(404, "GET /api/queues/%2F/q", "")
	})
}

func TestARestoredAutoDeleteQueueWaitsForAnotherConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.want(201, "PUT /api/queues/%2F/q", `{"auto_delete":true}`)
		slow := r.hold(1)
		r.want(200, deleteQ, "")
		r.want(200, undoQ, "")
		slow.Cancel()
		r.holds("q", 0)
		r.hold(1).Cancel()
		r.want(404, "GET /api/queues/%2F/q", "")
	})
}

func TestAnUndoBringsBackAutoDeleteExchangesAndNamesWhatItCannot(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.define(
			meta.Exchange{VHost: "/", Name: "brief", Type: "fanout", AutoDelete: true}, meta.Exchange{VHost: "/", Name: "gone", Type: "direct"},
			meta.Binding{VHost: "/", Source: "brief", Destination: "q"}, meta.Binding{VHost: "/", Source: "gone", Destination: "q", Key: "k"},
			meta.Binding{VHost: "/", Source: "amq.topic", Destination: "brief", ToExchange: true, Key: "#"})
		r.want(200, deleteQ, "")
		r.want(404, "GET /api/exchanges/%2F/brief", "")
		r.want(204, "DELETE /api/exchanges/%2F/gone", "")
		r.wantJSON(undoQ, "", `{"messages":3,"bindings":3,"missing_bindings":[{"source":"gone","vhost":"/","destination":"q",
			"destination_type":"queue","routing_key":"k","arguments":{},"reason":"no exchange 'gone' in vhost '/'"}]}`)
		r.wantJSON("POST /api/exchanges/%2F/amq.topic/publish", `{"routing_key":"a","payload":""}`, `{"routed":true}`)
	})
}

func TestAnUndoNeedsTheRightsOfItsDeclarations(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.want(200, deleteQ, "")
		r.define(user("ann", "management"))
		for _, p := range []meta.Permission{{Write: ".*", Read: ".*"}, {Configure: ".*", Read: ".*"}, {Configure: ".*", Write: ".*", Read: "^q$"}} {
			p.User = "ann"
			p.VHost = "/"
			r.define(p)
			if w := r.send(request("ann", undoQ, "")); w.Code != http.StatusUnauthorized {
				r.Errorf("%+v: got %d %s", p, w.Code, w.Body)
			}
			if p.Configure == "" && r.send(request("ann", "DELETE /api/deleted-queues/%2F/q", "")).Code != http.StatusUnauthorized {
				r.Error("a user who may not delete the queue may free it")
			}
		}
		r.wantJSON(listDeleted, "", `[{"name":"q","messages":3,"state":"deleted"}]`)
	})
}

func TestWhatCannotBeUndoneIsNotDeleted(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		consumer := r.hold(1)
		_, err := consumer.session.DeclareQueue(meta.Queue{Name: "own"}, true)
		r.ok(err)
		admin, err := r.broker.ConnectTrusted("/", nil)
		r.ok(err)
		if _, err := admin.DeleteQueueUndoably("own", false, false); err == nil || !strings.Contains(err.Error(), "it is exclusive") {
			r.Errorf("an exclusive queue: got %v", err)
		}
		r.mentions(200, "GET /api/queues/%2F/own", `"deletion_final_because":"it is exclusive`)
		r.mentions(400, deleteQ+"&if-empty=true", "not empty")
		r.mentions(400, deleteQ+"&if-unused=true", "in use")
		r.mentions(400, "DELETE /api/queues/%2F/q?undoable=yes", "true or false")
		r.mentions(400, undoQ+"?id=last", "id must be")
		r.holds("q", 3)
		r.want(204, "DELETE /api/queues/%2F/q", "")
		r.wantJSON(listDeleted, "", `[]`)
	})
}

func TestAnIDChoosesAmongTheDeletionsOfOneName(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.want(200, deleteQ, "")
		r.define(durableQueue("/", "q"))
		r.want(200, deleteQ, "")
		r.wantJSON("GET /api/deleted-queues/%2F?columns=id,messages", "", `[{"id":2,"messages":0},{"id":1,"messages":3}]`)
		r.want(200, undoQ+"?id=1", "")
		r.holds("q", 3)
		r.want(404, "DELETE /api/deleted-queues/%2F/q?id=1", "")
		r.want(204, "DELETE /api/deleted-queues/%2F/q", "")
	})
}

func TestAnUndoMovesTheMessagesIntoAQueueThatWasDeclaredAgain(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		consumer := r.hold(1)
		r.want(200, deleteQ, "")
		consumer.Cancel()
		r.want(201, "PUT /api/queues/%2F/q", `{"arguments":{"x-max-length":1,"x-overflow":"reject-publish"}}`)
		var restored struct{ Move struct{ ID string } }
		r.ok(json.Unmarshal([]byte(r.want(202, undoQ, "")), &restored))
		time.Sleep(2 * broker.UndoWindow)
		r.mentions(200, "GET /api/moves/%2F/"+restored.Move.ID, "is full")
		r.wantJSON(listDeleted, "", `[{"name":"q","messages":3,"state":"restoring"}]`)

		r.want(204, "DELETE /api/queues/%2F/q", "")
		r.want(201, "PUT /api/queues/%2F/q", "")
		r.mentions(202, undoQ, `"bindings":1`)
		time.Sleep(time.Minute)
		r.holds("q", 2)
		r.wantJSON(listDeleted, "", `[{"name":"q","messages":1,"state":"restoring"}]`)
		consumer.settle(queue.Requeue, consumer.ids...)
		time.Sleep(time.Minute)
		r.wantJSON("POST /api/exchanges/%2F/amq.fanout/publish", `{"routing_key":"","payload":""}`, `{"routed":true}`)
		r.holds("q", 4)
		r.wantJSON(listDeleted, "", `[]`)
	})
}

func TestADeletionEndsAMoveOutOfItsQueue(t *testing.T) {
	onFakeClock(t, nil, func(r *rig) {
		r.want(202, "POST /api/queues/%2F/q/moves", `{"action":"delete","rate":1}`)
		synctest.Wait()
		r.want(200, deleteQ, "")
		time.Sleep(time.Minute)
		r.wantJSON("GET /api/moves?columns=state,moved", "", `[{"state":"failed","moved":1}]`)
		r.wantJSON(listDeleted, "", `[{"name":"q","messages":2,"state":"deleted"}]`)
	})
}
