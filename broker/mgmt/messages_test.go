package mgmt

import (
	"bytes"
	"net/http"
	"strings"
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

func TestTextThatIsCutInACharacterStaysText(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.want(http.StatusOK, "POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"a€€"}`)
	for _, answer := range []string{
		r.want(http.StatusOK, "GET /api/queues/%2F/q/messages?truncate=6", ""),
		r.want(http.StatusOK, "POST /api/queues/%2F/q/get", `{"ackmode":"ack_requeue_true","truncate":6}`),
	} {
		if !strings.Contains(answer, `"payload":"a€"`) {
			t.Errorf("got %s", answer)
		}
	}
}

func TestAPublishNamesThePropertiesThatItIgnores(t *testing.T) {
	const publish = "POST /api/exchanges/%2F/amq.default/publish"
	r := newRig(t)
	r.wantJSON(publish, `{"payload":"","properties":{"ttl":5,"Message_ID":"m","content-type":"a/b","headers":{"h":1}}}`,
		`{"routed":false,"ignored_properties":["content-type","ttl"]}`)
	r.wantJSON(publish, `{"payload":"","properties":null}`, `{"routed":false}`)
	if answer := r.want(http.StatusBadRequest, publish, `{"payload":"","properties":{"type":1}}`); !strings.Contains(answer, "'type' cannot be") {
		t.Errorf("got %s", answer)
	}
}

func TestAPurgeAndADeletionReportTheirLossIfAsked(t *testing.T) {
	r := newRig(t)
	r.define(durableQueue("/", "q"))
	r.publishTo("q", 3)
	r.wantJSON("DELETE /api/queues/%2F/q/contents?report=true", "", `{"messages":3,"messages_ready":3,"messages_unacknowledged":0}`)
	r.want(http.StatusNoContent, "DELETE /api/queues/%2F/q/contents", "")
	r.publishTo("q", 2)
	r.wantJSON("DELETE /api/queues/%2F/q?report=true", "", `{"messages":2,"messages_ready":2,"messages_unacknowledged":0}`)
}
