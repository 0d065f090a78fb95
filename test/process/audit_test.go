package process_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestTheAuditNamesWhoDidWhatAfterAKillAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "s3cret"
	b := harness.Start(t)
	admin, c := harness.NewAdmin(t, b.HTTPURL), harness.Connect(t, b.URL)
	c.DurableQueue("events")
	check(t, c.QueueBind("events", "#", "amq.rabbitmq.event", false, nil))
	admin.Put(harness.Object{"password": secret, "tags": "administrator"}, "users", "ops")
	admin.Put(harness.Object{"password": secret, "tags": "management"}, "users", "dev")
	admin.Permit("/", "ops", ".*", ".*", ".*")
	ops := harness.NewAdmin(t, strings.Replace(b.HTTPURL, "guest:guest", "ops:"+secret, 1))
	ops.Put(harness.Object{"pattern": "^none", "definition": harness.Object{"max-length": 1}}, "policies", "/", "p")
	ops.Put(harness.Object{"value": harness.Object{"uri": harness.As(t, b.URL, "ops", secret, "/")}}, "parameters", "federation-upstream", "/", "up")
	for name, count := range map[string]int{"purged": 3, "deleted": 4, "moved": 5, "taken": 2} {
		c.DurableQueue(name)
		c.SendText("", name, strings.Split(strings.Repeat("m", count), "")...)
	}
	_, err := amqp.Dial(harness.As(t, b.URL, "ops", "wrong-"+secret, "/"))
	if err == nil {
		t.Fatal("a wrong password was taken")
	}
	harness.NewAdmin(t, strings.Replace(b.HTTPURL, "guest:guest", "ev%0Ail:"+secret, 1)).Do(http.MethodGet, nil, "whoami")
	c.Take("deleted") // it stays unacknowledged
	_, err = c.Sibling().QueueDelete("deleted", false, false, false)
	check(t, err)
	ops.Do(http.MethodPost, harness.Object{"action": "move", "destination": "taken", "filter": harness.Object{"body": "m"}}, "queues", "/", "moved", "moves")
	awaitLine(t, b, "event=messages.moved")
	ops.Do(http.MethodPost, harness.Object{"count": 6, "ackmode": "ack_requeue_false", "encoding": "auto"}, "queues", "/", "taken", "get")
	awaitLine(t, b, "event=messages.taken")
	ops.Delete("connections", "username", "guest")
	harness.Eventually(t, func() error { return auditFilesHold(b, "access", "ev\\nil") })
	ops.Delete("queues", "/", "purged", "contents")
	b.Kill()
	b.Start()
	check(t, auditFilesHold(b, "taken", "messages.taken")) // apart, so that polling pushes out nothing notable

	const local = `127\.0\.0\.1:\d+`
	_, table := harness.Run(t, "ctl", "--data-dir", b.DataDir, "audit", "--since", "1h")
	for _, want := range []struct{ kind, name, user, via, rest string }{
		{"queue.purged", "purged", "ops", "http", "3"},
		{"queue.deleted", "deleted", "guest", "amqp", "4"},
		{"messages.moved", "moved", "ops", "http", "5"},
		{"messages.taken", "taken", "ops", "http", "6"},
		{"connection.forced", local + " -> " + local, "ops", "http", `\d+\t.*user="guest"`},
		{"user.tags.set", "ops", "guest", "http", `\ttags=\["administrator"\]`},
		{"policy.set", "p", "ops", "http", `\t.*max-length`},
		{"parameter.set", "up", "ops", "http", `\tcomponent="federation-upstream"`},
		{"user.authentication.failure", "ops", "ops", "amqp", ""},
		{"user.authentication.failure", `ev\\nil`, `ev\\nil`, "http", ""},
	} {
		if row := fmt.Sprintf(`\t%s\t/?\t%s\t%s\t%s\t%s\t%s`, want.kind, want.name, want.user, local, want.via, want.rest); !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("no %s in:\n%s", row, table)
		}
	}
	if line := `msg=audit event=queue.purged vhost=/ name=purged user=ops source=` + local + ` via=http messages=3`; !regexp.MustCompile(line).MatchString(b.Log()) {
		t.Errorf("the log has no %s", line)
	}
	_, narrowed := harness.Run(t, "ctl", "--data-dir", b.DataDir, "audit", "-s", "--by", "ops", "--type", "queue", "PURG")
	if strings.Count(narrowed, "\n") != 1 {
		t.Errorf("the search found:\n%s", narrowed)
	}
	dev := harness.NewAdmin(t, strings.Replace(b.HTTPURL, "guest:guest", "dev:"+secret, 1))
	if _, answer := dev.Do(http.MethodGet, nil, "audit"); !strings.Contains(answer, `"events":[]`) {
		t.Errorf("a user with no vhost sees %s", answer)
	}
	harness.NewAdmin(t, b.HTTPURL).Permit("/", "dev", "", "", "")
	if _, answer := dev.Do(http.MethodGet, nil, "audit"); !strings.Contains(answer, "queue.purged") || regexp.MustCompile(`"source":|"type":"(user|param|conn)`).MatchString(answer) {
		t.Errorf("a user with the tag management sees %s", answer)
	}

	_, published := harness.NewAdmin(t, b.HTTPURL).Do(http.MethodPost, harness.Object{"count": 100, "ackmode": "ack_requeue_true", "encoding": "auto"}, "queues", "/", "events", "get")
	if !strings.Contains(published, "parameter.set") || strings.Contains(table+b.Log()+published, secret) {
		t.Errorf("a secret got out, or no event did:\n%s\n%s", table, published)
	}
}

func awaitLine(t *testing.T, b *harness.Broker, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !strings.Contains(b.Log(), text) {
			return fmt.Errorf("the log has no %q", text)
		}
		return nil
	})
}

func auditFilesHold(b *harness.Broker, class, text string) error {
	lines, err := os.ReadFile(filepath.Join(b.DataDir, "audit", class+".000000.jsonl"))
	if err == nil && !strings.Contains(string(lines), text) {
		err = fmt.Errorf("no %s in %s", text, lines)
	}
	return err
}

func TestATracedTransactionIsCopiedOnlyIfItCommits(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("copies")
	c.DurableQueue("q")
	check(t, c.QueueBind("copies", "publish.#", "amq.rabbitmq.trace", false, nil))
	if code, output := harness.Run(t, "ctl", "--data-dir", b.DataDir, "trace_on", "-p", "missing"); code != 65 {
		t.Errorf("tracing a missing vhost gave %d: %s", code, output)
	}
	harness.Run(t, "ctl", "--data-dir", b.DataDir, "trace_on")
	tx, err := c.Conn.Channel()
	check(t, err)
	check(t, tx.Tx())
	const large = 5 << 20 // so that it waits in a file
	check(t, tx.Publish("", "q", false, false, harness.Persistent([]byte("undone"))))
	check(t, tx.TxRollback())
	for n := range uint64(3) {
		check(t, tx.Publish("", "q", false, false, harness.Persistent(harness.Body(n, large))))
	}
	check(t, tx.TxCommit())
	copies := c.Subscribe("copies", 10)
	for want := range uint64(3) {
		if got, intact := harness.Number(harness.Receive(t, copies).Body); got != want || !intact {
			t.Fatalf("copy %d is of message %d (intact: %t)", want, got, intact)
		}
	}
}
