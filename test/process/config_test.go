package process_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "rabbitmq.conf")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func wantLoginRefused(t *testing.T, b *harness.Broker, user, password string) {
	t.Helper()
	r := harness.DialRaw(t, b.URL)
	r.Greet()
	r.Send(0, harness.Plain(user, password))
	r.WantClosure("connection 403 ACCESS_REFUSED 0/0")
}

func TestConfigFileSetsUpTheNode(t *testing.T) {
	t.Parallel()
	file := configFile(t, `
		cluster_name = billing
		default_vhost = shop
		default_user = clerk
		default_pass = hunter2   # for now
		default_permissions.configure = ^mine
		heartbeat = 7
		channel_max = 9
		frame_max = 8192
		log.console.level = debug
		net_ticktime = 30
		raft.wal_max_entries = 1`)
	b := harness.Start(t, "--config", file, "--channel-max", "11")
	url := "amqp://clerk:hunter2@" + b.Address + "/shop"
	if got := *harness.DialRaw(t, url).Login(); got != (wire.ConnectionTune{ChannelMax: 11, FrameMax: 8192, Heartbeat: 7}) {
		t.Errorf("proposed %+v", got)
	}
	c := harness.Connect(t, url)
	if name := c.Conn.Properties["cluster_name"]; name != "billing" {
		t.Errorf("the cluster is %v", name)
	}
	c.DurableQueue("mine")
	c.SendText("", "mine", "private")
	if _, err := c.QueueDeclare("theirs", true, false, false, false, nil); harness.Code(err) != amqp.AccessRefused {
		t.Errorf("declaring against the permissions: %v", err)
	}
	wantLoginRefused(t, b, "guest", "guest")
	wantLoginRefused(t, b, "clerk", "hunter3")
	b.Stop()

	code, listing := harness.Run(t, "config", "check", file)
	for _, output := range []string{b.Log(), listing} {
		if code != 0 || strings.Contains(output, "hunter") || strings.Count(output, "no meaning here") != 1 || !strings.Contains(output, "raft.wal_max_entries") {
			t.Errorf("want one warning and no password, got exit %d and:\n%s", code, output)
		}
	}
	check(t, filepath.WalkDir(b.DataDir, func(path string, e fs.DirEntry, err error) error {
		check(t, err)
		info, err := e.Info()
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, info.Mode())
		}
		return err
	}))

	// The first user is made once.
	b.Flags = []string{"--default-user", "clerk", "--default-pass", "changed"}
	b.Start()
	harness.Connect(t, "amqp://clerk:hunter2@"+b.Address+"/shop").WantDrained("mine", "private")
}

func TestConfigWithDefinitionsMakesNoDefaultUser(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--load-definitions", configFile(t, `{"vhosts": [{"name": "/"}]}`))
	wantLoginRefused(t, b, "guest", "guest")
}

func TestConfigMistakesStopTheStart(t *testing.T) {
	t.Parallel()
	wantRefusal(t, []string{"--config", configFile(t, "\ndefault_usr = a")}, "rabbitmq.conf:2", "default_user")
	wantRefusal(t, []string{"--config", configFile(t, "auth_backends.1 = ldap")}, "rabbitmq.conf:1", "cannot honour")
	wantRefusal(t, []string{"--config", "absent.conf"}, "absent.conf", "no such file")
}

func TestConfigOfSeveralListeners(t *testing.T) {
	t.Parallel()
	b := harness.New(t, "--amqp-listen", "127.0.0.1:0,127.0.0.1:0")
	b.Wrapper = []string{"env", "SILTMQ_CLUSTER_NAME=both"}
	b.Start()
	for _, address := range awaitLog(t, b, `(?s)protocol=amqp address=(\S+)\s.*protocol=amqp address=(\S+)\s`) {
		if name := harness.Connect(t, "amqp://"+address).Conn.Properties["cluster_name"]; name != "both" {
			t.Errorf("%s belongs to %v", address, name)
		}
	}
}

func TestConfigOfJSONLog(t *testing.T) {
	t.Parallel()
	// The harness waits for a line in the text form, so the wrapper adds one.
	b := harness.New(t, "--config", configFile(t, "log.console.formatter = json"))
	b.Wrapper = []string{"sh", "-c", `echo "msg=listening protocol=amqp address=unknown"; exec "$@"`, "sh"}
	b.Start()
	address := awaitLog(t, b, `"level":"INFO","msg":"listening","protocol":"amqp","address":"([^"]+)"`)[0]
	harness.Connect(t, "amqp://"+address)
}

func TestConfigPlaceholdersGiveTheFirstUser(t *testing.T) {
	t.Parallel()
	file := configFile(t, "default_user = $(APP_USER)\ndefault_pass = $(<password)")
	check(t, os.WriteFile(filepath.Join(filepath.Dir(file), "password"), []byte("hunter2\n"), 0o600))
	b := harness.New(t, "--config", file)
	b.Wrapper = []string{"env", "APP_USER=app"}
	b.Start()
	harness.Connect(t, harness.As(t, b.URL, "app", "hunter2", "/"))
	wantLoginRefused(t, b, "$(APP_USER)", "$(<password)")
	if log := b.Log(); strings.Contains(log, "hunter2") || strings.Contains(log, "placeholder") {
		t.Errorf("want no password and no warning in:\n%s", log)
	}
}

func TestConfigPlaceholderForNothingStopsTheStart(t *testing.T) {
	t.Parallel()
	b := harness.New(t, "--config", configFile(t, "default_pass = $(ABSENT_PASS)"))
	b.Launch()
	if output := b.AwaitRefusal(); !strings.Contains(output, `rabbitmq.conf:1: default_pass: "$(ABSENT_PASS)"`) {
		t.Errorf("got:\n%s", output)
	}
}

func TestConfigWarnsOfAPasswordThatIsAPlaceholder(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--default-user", "$(APP_USER)", "--default-pass", "$(APP_PASS)")
	b.Stop()
	b.Flags = []string{"--config", configFile(t, "default_user = $(APP_USER)\ndefault_pass = $(APP_PASS)")}
	b.Wrapper = []string{"env", "APP_USER=app", "APP_PASS=hunter2"}
	b.Start()
	awaitLog(t, b, `level=WARN .*placeholder.* user=\$\(APP_USER\)`)
}
