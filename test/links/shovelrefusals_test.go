package links_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestShovelRefusesBadDefinitions(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	peer := newProxy(t, "").Address
	for want, changes := range map[string]harness.Object{
		"src-uri is missing":                      {"src-uri": nil},
		"dest-uri is not valid":                   {"dest-uri": "amqp://u:hunter2/@" + peer},
		"dest-uri is an empty list":               {"dest-uri": []any{}},
		"src-queue or src-exchange":               {"src-queue": nil},
		"dest-queue and dest-exchange":            {"dest-exchange": "x"},
		"src-queue must be a string":              {"src-queue": strings.Repeat("q", 256)},
		"ack-mode must be":                        {"ack-mode": "hunter2"},
		"src-prefetch-count must be":              {"src-prefetch-count": 65536},
		"reconnect-delay must be":                 {"reconnect-delay": -1},
		"src-delete-after must be":                {"src-delete-after": "soon"},
		"src-delete-after cannot":                 {"src-delete-after": 1, "ack-mode": "no-ack"},
		"src-queue-args must be":                  {"src-queue-args": 1},
		"dest-predeclared must be":                {"dest-predeclared": "yes"},
		"dest-publish-properties has colour":      {"dest-publish-properties": harness.Object{"colour": "red"}},
		"dest-publish-properties has expiration":  {"dest-publish-properties": harness.Object{"expiration": "soon"}},
		"src-protocol asks for AMQP 1.0, which i": {"src-protocol": "amqp10", "src-address": "a"},
		"src-qeue is not a known key":             {"src-qeue": "q"},
	} {
		code, answer := h.api.Do(http.MethodPut, shovelValue(changes), "parameters", "shovel", "/", "s")
		if code != http.StatusBadRequest || !strings.Contains(answer, want) || strings.Contains(answer, "hunter2") {
			t.Errorf("want %q, got %d %s", want, code, answer)
		}
	}
	h.awaitGone("s")
}

func TestShovelSaysWhyItCannotConnectAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	silent := newProxy(t, h.Address)
	silent.Stall()
	login := "amqp://guest:hunter2@"
	for cause, changes := range map[string]harness.Object{
		"ACCESS_REFUSED":    {"src-uri": login + h.Address + "?password=hunter2"},
		"connection lost":   {"dest-uri": login + newProxy(t, "").Address},
		"gave up waiting":   {"dest-uri": login + silent.Address + "?connection_timeout=50"},
		"NOT_ALLOWED":       {"dest-uri": h.URL + "nowhere"},
		"no queue 'absent'": {"src-queue": "absent", "src-predeclared": true},
		"no exchange 'x'":   {"dest-queue": nil, "dest-exchange": "x"},
	} {
		h.define("s", changes)
		if status := h.await("s", harness.Object{"state": "error", "error": cause}); strings.Contains(fmt.Sprint(status), "hunter2") {
			t.Errorf("a password in %v", status)
		}
		h.api.Delete("shovels", "vhost", "/", "s")
		h.awaitGone("s")
	}
	// Its successor runs only once the one that is still connecting has stopped.
	h.define("s", harness.Object{"dest-uri": login + silent.Address + "?connection_timeout=3600000"})
	h.await("s", harness.Object{"state": "starting"})
	h.api.Delete("parameters", "shovel", "/", "s")
	h.define("s", nil)
	h.awaitRunning("s")
	if strings.Contains(h.Log(), "hunter2") {
		t.Error("a password in the log")
	}
}

func TestShovelLeavesWhatIsRefusedAtTheSource(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	_, err := h.QueueDeclare("out", true, false, false, false, amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	check(t, err)
	h.fill("in", "a", "b", "c", "d", "e", "f", "g")
	h.define("s", harness.Object{"src-prefetch-count": 2})
	h.await("s", harness.Object{"state": "blocked", "error": "full", "forwarded": 2, "pending": 2, "backlog": 3})
	h.api.Delete("shovels", "vhost", "/", "s")
	h.AwaitCounts("in", 5, 0)
	h.WantDrained("out", "a", "b")

	h.define("s", harness.Object{"dest-queue": nil, "dest-exchange": "amq.direct", "dest-exchange-key": "k"})
	h.await("s", harness.Object{"state": "blocked", "error": "cannot route", "forwarded": 0})
	h.DurableQueue("late")
	check(t, h.QueueBind("late", "k", "amq.direct", false, nil))
	h.await("s", harness.Object{"state": "running", "forwarded": 5})
	if got := slices.Sorted(slices.Values(h.Drain("late"))); !slices.Equal(got, []string{"c", "d", "e", "f", "g"}) {
		t.Errorf("got %q", got)
	}
}

func TestShovelCarriesWhatIsRoutablePastWhatIsNot(t *testing.T) {
	t.Parallel()
	from, to := newShovelHost(t), newShovelHost(t)
	from.DurableQueue("in", "amq.fanout")
	to.DurableQueue("out")
	for _, key := range []string{"out", "nowhere", "out", "nowhere", "out"} {
		from.SendText("amq.fanout", key, key)
	}
	from.define("s", harness.Object{"dest-uri": to.URL, "dest-queue": nil, "dest-exchange": ""})
	from.await("s", harness.Object{"forwarded": 3, "error": `"nowhere"`})
	from.api.Delete("shovels", "vhost", "/", "s")
	from.awaitQueue("in", "nowhere*", "nowhere*")
	to.awaitQueue("out", "out", "out", "out")
}

func TestShovelStopsWhileItsDestinationBlocksPublishers(t *testing.T) {
	t.Parallel()
	from, to := newShovelHost(t), newShovelHost(t, "--disk-free-limit", "1000000GB")
	const count = 40 // more than the sockets hold
	from.DurableQueue("in")
	from.Send("", "in", slices.Repeat([]amqp.Publishing{{Body: make([]byte, 1<<20)}}, count)...)
	from.define("s", harness.Object{"dest-uri": to.URL})
	from.await("s", harness.Object{"state": "blocked", "error": "blocks publishers"})
	from.define("s", nil)
	from.await("s", harness.Object{"forwarded": count})
}

func TestShovelHasItsAuthorsPermissions(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	h.api.Put(harness.Object{}, "vhosts", "private")
	h.api.Put(harness.Object{"password": "p", "tags": "administrator"}, "users", "author")
	h.api.Permit("/", "author", ".*", ".*", "^in$")
	author := harness.NewAdmin(t, strings.Replace(h.HTTPURL, "guest:guest", "author:p", 1))
	code, answer := author.Do(http.MethodPut, shovelValue(harness.Object{"src-uri": "amqp:///private"}), "parameters", "shovel", "/", "s")
	if code != http.StatusBadRequest || !strings.Contains(answer, "src-uri is in vhost") {
		t.Errorf("got %d %s", code, answer)
	}
	h.fill("secret", "a")
	value := shovelValue(harness.Object{"src-queue": "secret"})
	author.Put(value, "parameters", "shovel", "/", "set")
	code, answer = author.Do(http.MethodPost, harness.Object{
		"vhosts":      []any{harness.Object{"name": "new"}},
		"permissions": []any{harness.Object{"vhost": "new", "user": "author", "configure": ".*", "write": ".*", "read": ".*"}},
		"parameters": []any{harness.Object{"vhost": "/", "component": "shovel", "name": "imported",
			"value": shovelValue(harness.Object{"src-queue": "secret", "dest-uri": "amqp:///new"})["value"]}},
	}, "definitions")
	if code/100 != 2 || strings.Contains(answer, "reason") {
		t.Fatalf("importing: %d %s", code, answer)
	}
	for _, name := range []string{"set", "imported"} {
		h.await(name, harness.Object{"error": "refused for user 'author'"})
	}
	h.awaitQueue("secret", "a")

	// The author may not publish as guest, and that must not hold up the queue.
	h.DurableQueue("in")
	h.Send("", "in", amqp.Publishing{UserId: "guest"})
	author.Put(shovelValue(nil), "parameters", "shovel", "/", "s")
	if d := harness.Receive(t, h.Subscribe("out", 1)); d.UserId != "" || d.Headers["x-shovelled-user-id"] != "guest" {
		t.Errorf("got user_id %q and headers %v", d.UserId, d.Headers)
	}
	h.api.Delete("users", "author")
	h.await("s", harness.Object{"state": "error"})
}

func TestShovelRoutesNeedTheirTags(t *testing.T) {
	t.Parallel()
	h := newShovelHost(t)
	h.define("s", nil)
	for _, user := range []struct {
		tag                   string
		read, restart, remove int
	}{{"management", 401, 401, 401}, {"monitoring", 200, 401, 401}, {"policymaker", 200, 204, 204}} {
		h.api.Put(harness.Object{"password": "p", "tags": user.tag}, "users", user.tag)
		h.api.Permit("/", user.tag, "", "", "")
		api := harness.NewAdmin(t, strings.Replace(h.HTTPURL, "guest:guest", user.tag+":p", 1))
		expect := func(want int, method string, path ...string) {
			if code, answer := api.Do(method, nil, path...); code != want || code == http.StatusOK && !strings.Contains(answer, `"name":"s"`) {
				t.Errorf("%s: %s %q gave %d %s", user.tag, method, path, code, answer)
			}
		}
		expect(user.read, http.MethodGet, "shovels")
		expect(user.read, http.MethodGet, "shovels", "/")
		expect(user.read, http.MethodGet, "shovels", "vhost", "/", "s")
		expect(user.restart, http.MethodDelete, "shovels", "vhost", "/", "s", "restart")
		expect(user.remove, http.MethodDelete, "shovels", "vhost", "/", "s")
	}
	h.awaitGone("s")
}
