package process_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestCtlResetsALostPassword(t *testing.T) {
	s := startCtl(t)
	url := strings.Replace(s.broker.HTTPURL, "guest:guest", "guest:s3cret", 1)
	s.fails(77, `refused user "guest": Login failed`, "list_users --url", url)
	s.with().fed("s3cret\n").ok("change_password guest --data-dir", s.broker.DataDir)
	s.with("SILTMQ_URL="+s.broker.HTTPURL).ok("list_users --url", url+"/api/")
	s.with("SILTMQ_URL="+s.broker.HTTPURL).ok("ping --data-dir", s.broker.DataDir)
	s.with("SILTMQ_URL="+s.broker.HTTPURL, "SILTMQ_DATA_DIR="+s.broker.DataDir).fails(77, "Login failed", "ping")

	harness.Check(t, os.Symlink(s.broker.DataDir, filepath.Join(s.dir, "data")))
	s.with().mentions("status", fmt.Sprintf("OS PID: %d\n", s.broker.PID()))
}

func TestCtlAwaitsAStoppedBroker(t *testing.T) {
	s := startCtl(t)
	s.broker.Stop()
	s.fails(69, "no broker is running in "+s.broker.DataDir, "ping")
	s.fails(75, "gave up", "await_startup -t 0.05")
	waiting := s.command("await_startup")
	harness.Check(t, waiting.Start())
	s.broker.Wrapper = nil
	s.broker.Start()
	harness.Check(t, waiting.Wait())
	s.broker.Kill()
	s.fails(69, "cannot reach the broker", "ping")
}

func TestCtlOverHTTPS(t *testing.T) {
	files := filepath.Join(t.TempDir(), "tls")
	authority := issue(t, nil, "authority", asAuthority)
	authority.save(t, files+"-ca")
	issue(t, authority, "broker", nil).save(t, files)
	harness.Check(t, os.WriteFile(files+".conf", fmt.Appendf(nil, "management.ssl.certfile = %s.pem\nmanagement.ssl.keyfile = %[1]s.key\n", files), 0o600))
	s := startCtl(t, "--config", files+".conf", "--https-listen", "127.0.0.1:0")
	port := regexp.MustCompile(`port: (\d+), protocol: https`).FindStringSubmatch(s.ok("listeners"))[1]
	s = s.with("SILTMQ_URL=https://guest:guest@127.0.0.1:" + port)
	s.ok("ping --cacert", files+"-ca.pem")
	s.fails(77, "--cacert", "ping")
	s.fails(64, "no PEM certificate", "ping --cacert", files+".key")
	s.fails(69, "Certificates expiring", "check_certificate_expiration --within 1 --unit days --cacert", files+"-ca.pem")
}

func TestCtlReportsAnAlarm(t *testing.T) {
	s := startCtl(t, "--disk-free-limit", "1000000GB")
	s.fails(69, "disk", "check_alarms")
	s.fails(69, "disk", "check_local_alarms")
	s.mentions("alarms", "Low on disk on node siltmq@")
}

func TestCtlRefusesBadInput(t *testing.T) {
	s := startCtl(t)
	for line, cause := range map[string]string{
		"":                               "no command",
		"list_cats":                      "no command 'list_cats'",
		"list_queues cats":               "the columns are name, messages, durable",
		"set_permissions ann a b":        "<read> is missing",
		"add_user ann s3cret s3cret":     "too many arguments",
		"add_user ann -s3cret":           "put -- before a password",
		"add_user ann":                   "give a password",
		"list_queues --if-empty":         "not an option of this command",
		"delete_queue q --if-empty=no":   "takes no value",
		"list_queues -p":                 "-p needs a value",
		"list_queues --vhost=":           "<vhost> is empty",
		"list_queues --formatter xml":    "the formatters are",
		"ping -t soon":                   "--timeout",
		"ping --url=":                    "--url is empty",
		"ping --url http://u:s3cret%@/":  "the URL must be",
		"set_policy p . {} --priority x": "whole number",
	} {
		s.fails(64, cause, line)
	}
	s.mentions("help", "list_queues", "--data-dir", "check_if_node_is_quorum_critical Check")
	s.mentions("list_queues --help", "Columns: name messages durable")
}

func TestCtlAgainstOtherServers(t *testing.T) {
	s := startCtl(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
		_, _ = io.WriteString(w, "<html>")
	}))
	defer other.Close()
	s.fails(70, "does not answer like a broker", "ping --url", other.URL)
	s.fails(70, "302", "delete_user ann --url", other.URL)

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	defer silent.Close()
	s.fails(75, "did not answer in time", "ping -t 0.05 --url http://u:s3cret@"+silent.Addr().String())
}

func TestCtlPlugins(t *testing.T) {
	s := startCtl(t).as("rabbitmq-plugins")
	s.broker.Stop()
	s.mentions("enable --offline rabbitmq_federation rabbitmq_management", "built in", "rabbitmq_federation")
	s.mentions("set rabbitmq_prometheus", "built in")
	s.prints("is_enabled rabbitmq_shovel -s")
	s.prints("list -m -e _exchange", "rabbitmq_consistent_hash_exchange", "rabbitmq_delayed_message_exchange", "rabbitmq_event_exchange", "rabbitmq_random_exchange")
	s.prints("list -m -e shovel_", "rabbitmq_shovel_management", "rabbitmq_shovel_prometheus")
	s.fails(70, "nothing built in for rabbitmq_mqtt;", "enable rabbitmq_shovel rabbitmq_mqtt")
	s.fails(69, "rabbitmq_stomp", "is_enabled rabbitmq_stomp")
	s.fails(0, "stays enabled", "disable rabbitmq_shovel")
}
