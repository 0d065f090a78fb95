package process_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestAccessAndPoliciesSurvive(t *testing.T) {
	t.Parallel()
	const vhost, user, password = "../ż", "a/b", "not-for-the-log"
	type object = harness.Object
	for _, sig := range []os.Signal{os.Kill, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			admin := harness.NewAdmin(t, b.HTTPURL)
			admin.Put(object{}, "vhosts", vhost)
			admin.Put(object{"password": password, "tags": ""}, "users", user)
			admin.Permit(vhost, user, "^mine", ".*", "^mine")
			admin.Put(object{"exchange": "amq.topic", "write": "^open", "read": ""}, "topic-permissions", vhost, user)
			admin.Put(object{"value": 1}, "vhost-limits", vhost, "max-queues")
			admin.Put(object{"pattern": "^mine", "definition": object{"max-length": 2}}, "policies", vhost, "p")
			admin.Put(object{"pattern": "", "definition": object{"max-length-bytes": 4}}, "operator-policies", vhost, "p")
			c := harness.Connect(t, harness.As(t, b.URL, user, password, vhost))
			c.DurableQueue("mine/../../x")
			c.SendText("", "mine/../../x", "1", "2")
			admin.Delete("users", "guest")

			b.Signal(sig)
			b.Start()
			url := harness.As(t, b.URL, user, password, vhost)
			c = harness.Connect(t, url)
			c.SendText("", "mine/../../x", "3")
			wantBodies(t, c, "mine/../../x", "2", "3")
			c.SendText("", "mine/../../x", "444", "555")
			wantBodies(t, c, "mine/../../x", "555")
			for want, request := range map[string][]byte{
				"channel 403 ACCESS_REFUSED 50/10":      wire.AppendMethod(nil, 1, &wire.QueueDeclare{Queue: "theirs"}),
				"channel 406 PRECONDITION_FAILED 50/10": wire.AppendMethod(nil, 1, &wire.QueueDeclare{Queue: "mine too"}),
				"channel 403 ACCESS_REFUSED 60/40":      harness.Message("amq.topic", "closed", nil),
			} {
				r := harness.OpenRaw(t, url)
				r.Put(request)
				r.WantClosure(want)
			}
			for _, url := range []string{b.URL, harness.As(t, b.URL, user, password+"!", vhost)} {
				if _, err := amqp.Dial(url); harness.Code(err) != amqp.AccessRefused {
					t.Fatalf("logging in as %s: %v", url, err)
				}
			}
			if strings.Contains(b.Log(), password) {
				t.Error("the log holds a password")
			}
			check(t, filepath.WalkDir(b.DataDir, func(path string, entry fs.DirEntry, err error) error {
				if err != nil {
					return err
				}
				if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
					t.Errorf("%s has mode %v", path, info.Mode())
				}
				return nil
			}))
		})
	}
}

// RabbitMQ caches a channel's permissions for a while, so this is SiltMQ's own.
func TestRevocationReachesAPublishingChannelAtOnce(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	r := harness.OpenRaw(t, b.URL)
	r.Put(harness.Message("amq.direct", "", nil))
	r.Send(1, &wire.BasicQos{})
	harness.Expect[*wire.BasicQosOk](r)
	harness.NewAdmin(t, b.HTTPURL).Permit("/", "guest", ".*", "", ".*")
	r.Put(harness.Message("amq.direct", "", nil))
	r.WantClosure("channel 403 ACCESS_REFUSED 60/40")
}

func TestQueueLimitHoldsAgainstRacingClients(t *testing.T) {
	t.Parallel()
	const limit = 3
	b := harness.Start(t)
	harness.NewAdmin(t, b.HTTPURL).Put(harness.Object{"value": limit}, "vhost-limits", "/", "max-queues")
	var clients []*harness.Raw
	for range 30 {
		clients = append(clients, harness.OpenRaw(t, b.URL))
	}
	for _, r := range clients {
		// The second method fails too, so that every client hears a closure.
		r.Send(1, &wire.QueueDeclare{Queue: harness.Name(), Durable: true}, &wire.TxCommit{})
	}
	declared := 0
	for _, r := range clients {
		if summary, _ := r.Closure(); strings.HasSuffix(summary, "90/20") {
			declared++
		}
	}
	if declared != limit {
		t.Fatalf("%d queues were declared, want %d", declared, limit)
	}
}
