package mgmt

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/broker"
)

// Many clients write null for a setting that they were not given.
func TestAGetTakesNullForTheDefault(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.publishTo("q", 1)
	r.wantJSON("POST /api/queues/%2F/q/get", `{"ackmode":"ack_requeue_false","count":null,"truncate":null}`,
		`[{"exchange":"","routing_key":"q","redelivered":false,"message_count":0,"payload":"body","payload_encoding":"string","payload_bytes":4,"properties":{}}]`)
}

func TestAGetCutsNoBodyUnasked(t *testing.T) {
	const end = "the end"
	body := append(bytes.Repeat([]byte("x"), maxGetBytes), end...)
	r := newRigWithin(t, broker.Limits{MaxMessageSize: len(body)})
	r.define(durableQueue("/", "q"))
	session, err := r.broker.ConnectTrusted("/", nil)
	r.ok(err)
	defer session.Close()
	r.ok(send(&call{Request: &http.Request{}}, session, []broker.Publishing{{RoutingKey: []byte("q"), Properties: []byte{0, 0}, Body: body}}))
	answer := r.send(request("admin", "POST /api/queues/%2F/q/get", `{"ackmode":"ack_requeue_false"}`)).Body.Bytes()
	if !bytes.Contains(answer, []byte(end)) {
		t.Fatalf("the message was removed, and the answer ends in %s", answer[max(len(answer)-100, 0):])
	}
}

func TestABodyThatIsNotUTF8IsRefused(t *testing.T) {
	r := newRig(t)
	r.want(http.StatusBadRequest, "POST /api/exchanges/%2F/amq.default/publish", "{\"payload\":\"caf\xe9\"}")
	r.want(http.StatusBadRequest, "PUT /api/policies/%2F/p", "{\"pattern\":\"q\",\"definition\":{\"dead-letter-exchange\":\"caf\xe9\"}}")
}
