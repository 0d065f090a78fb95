package process_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// enterImage sets the variables that the Dockerfile does.
func enterImage(t *testing.T) {
	t.Helper()
	dockerfile, err := os.ReadFile("../../Dockerfile")
	check(t, err)
	for _, line := range regexp.MustCompile(`(?m)^ENV (.*)`).FindAllStringSubmatch(string(dockerfile), -1) {
		setVariables(t, line[1])
	}
}

func setVariables(t *testing.T, assignments string) {
	t.Helper()
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
	}
}

func TestConfigFileBeatsTheImagesListeners(t *testing.T) {
	for _, test := range []struct{ name, file, variables, amqp, http string }{
		{name: "no file", amqp: ":5672", http: ":15672"},
		{name: "other keys", file: "heartbeat = 5", amqp: ":5672", http: ":15672"},
		{name: "TLS only", file: "listeners.tcp = none\nmanagement.ssl.port = 1", amqp: "off", http: "off"},
		{name: "HTTPS host", file: "management.ssl.ip = 127.0.0.1", amqp: ":5672", http: "127.0.0.1:15672"},
		{name: "moved", file: "listeners.tcp.a = 127.0.0.1:1\nmanagement.tcp.ip = ::1", amqp: "127.0.0.1:1", http: "[::1]:15672"},
		{name: "own keys", file: "amqp_listen = 1\nhttp_listen = off", amqp: ":1", http: "off"},
		{name: "variable", file: "listeners.tcp = none", variables: "SILTMQ_AMQP_LISTEN=5672", amqp: ":5672", http: ":15672"},
		{name: "empty variable", variables: "SILTMQ_HTTP_LISTEN=", amqp: ":5672", http: "127.0.0.1:15672"},
	} {
		t.Run(test.name, func(t *testing.T) {
			enterImage(t)
			setVariables(t, test.variables)
			// With HTTPS off again, no certificate is needed.
			args := []string{"config", "check", "--https-listen=off"}
			if test.file != "" {
				args = append(args, configFile(t, test.file))
			}
			code, listing := harness.Run(t, args...)
			if code != 0 || !strings.Contains(listing, "\namqp_listen = "+test.amqp+" ") || !strings.Contains(listing, "\nhttp_listen = "+test.http+" ") {
				t.Errorf("want AMQP on %s and HTTP on %s, got exit %d and:\n%s", test.amqp, test.http, code, listing)
			}
		})
	}
}

func TestConfigWarnsThatTheImageKeepsItsDataDirectory(t *testing.T) {
	enterImage(t)
	_, listing := harness.Run(t, "config", "check", configFile(t, "data_dir = /elsewhere"))
	if !strings.Contains(listing, "override the file: SILTMQ_DATA_DIR\n") || !strings.Contains(listing, "data_dir = /var/lib/siltmq ") {
		t.Errorf("got:\n%s", listing)
	}
}
