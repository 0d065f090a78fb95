package mgmt

import (
	"testing"
	"time"
)

func TestAnUndoPushesNothingOutOfAQueueThatWasDeclaredAgain(t *testing.T) {
	for _, limit := range []string{`"x-max-length":2`, `"x-max-length-bytes":8`} {
		onFakeClock(t, nil, func(r *rig) {
			publish := func(payload string) {
				r.want(200, "POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"`+payload+`"}`)
			}
			r.want(204, "DELETE /api/queues/%2F/q/contents", "")
			publish("old1")
			publish("old2")
			r.want(200, deleteQ, "")
			r.want(201, "PUT /api/queues/%2F/q", `{"arguments":{`+limit+`}}`)
			publish("new1")

			r.want(202, undoQ, "")
			time.Sleep(time.Minute)
			r.mentions(200, "GET /api/moves", "is full")
			r.mentions(200, "GET /api/queues/%2F/q/messages", "new1")
			r.mentions(200, "GET /api/queues/%2F/q/messages", "old1")
			r.wantJSON(listDeleted, "", `[{"name":"q","messages":1,"state":"restoring"}]`)

			r.want(204, "DELETE /api/queues/%2F/q/contents", "")
			r.want(202, undoQ, "")
			time.Sleep(time.Minute)
			r.mentions(200, "GET /api/queues/%2F/q/messages", "old2")
			r.wantJSON(listDeleted, "", `[]`)
		})
	}
}
