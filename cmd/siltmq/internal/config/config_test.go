package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

// load reads file as test.conf. Each of more is a flag or VARIABLE=value.
func load(t *testing.T, file string, more ...string) (Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("test.conf", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	env, args := map[string]string{fileVariable: "test.conf"}, []string{}
	for _, word := range more {
		if name, value, _ := strings.Cut(word, "="); strings.HasPrefix(word, "--") {
			args = append(args, word)
		} else {
			env[name] = value
		}
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(flags, func(name string) (string, bool) {
		value, isSet := env[name]
		return value, isSet
	})
}

func mustLoad(t *testing.T, file string, more ...string) Config {
	t.Helper()
	c, err := load(t, file, more...)
	if err != nil {
		t.Fatalf("%q: %v", file, err)
	}
	return c
}

func values(c Config) map[string]string {
	all := map[string]string{}
	for _, s := range c.settings() {
		all[s.key()] = s.get()
	}
	return all
}

func TestPrecedence(t *testing.T) {
	c := mustLoad(t, "channel_max = 1\nmax_channels = 1\nconnection_max = 1",
		"SILTMQ_MAX_CHANNELS=2", "SILTMQ_MAX_CONNECTIONS=2", "SILTMQ_CHANNEL_MAX=", "--max-connections=3")
	if c.ChannelMax != 1 || c.MaxChannels != 2 || c.MaxConnections != 3 {
		t.Errorf("got %d, %d and %d", c.ChannelMax, c.MaxChannels, c.MaxConnections)
	}
	for _, origin := range []string{"# test.conf:1\n", "# SILTMQ_MAX_CHANNELS\n", "# --max-connections\n"} {
		if !strings.Contains(c.String(), origin) {
			t.Errorf("%q is missing from:\n%s", origin, c)
		}
	}
}

func TestKeys(t *testing.T) {
	const certificate = "\nssl_options.certfile = c\nssl_options.keyfile = k"
	for _, test := range []struct{ file, key, want string }{
		{"listeners.tcp.default = 5673", "amqp_listen", ":5673"},
		{"listeners.tcp.a = 127.0.0.1:1\nlisteners.tcp.b = ::1:2\nlisteners.tcp.c = :::3", "amqp_listen", "127.0.0.1:1,[::1]:2,[::]:3"},
		{"listeners.tcp.a = 1\nlisteners.tcp.a = 2", "amqp_listen", ":2"},
		{"listeners.tcp = none", "amqp_listen", "off"},
		{"management.tcp.port = 1\nmanagement.tcp.ip = ::1", "http_listen", "[::1]:1"},
		{"management.tcp.ip = ::1\nmanagement.tcp.port = 1", "http_listen", "[::1]:1"},
		{"management.tcp.port = 1", "http_listen", ":1"},
		{"prometheus.tcp.ip = 127.0.0.2", "metrics_listen", "127.0.0.2:15692"},
		{"management.ssl.port = 1" + certificate, "http_listen", "off"},
		{"management.ssl.port = 1" + certificate, "https_key", "k"},
		{"management.ssl.certfile = d" + certificate, "https_key", ""},
		{"ssl_options.versions.1 = tlsv1.3", "tls_versions", "tlsv1.3"},
		{"loopback_users.guest = false", "loopback_users", "none"},
		{"loopback_users = none", "loopback_users", "none"},
		{`loopback_users.a\.b = true`, "loopback_users", "guest,a.b"},
		{"default_user_tags.monitoring = true\ndefault_user_tags.x = false", "default_user_tags", "monitoring"},
		{"default_permissions.read = [a-z].*", "default_read", "[a-z].*"},
		{"default_permissions.write = ''", "default_write", ""},
		{"default_pass = 'a#b = c' # it's quoted", "default_pass", "a#b = c"},
		{"default_pass = '''it's #1'''", "default_pass", "it's #1"},
		{"vm_memory_high_watermark.relative = 1", "memory_high_watermark", "100%"},
		{"vm_memory_high_watermark.absolute = 2Gi\nvm_memory_high_watermark.relative = 0.4", "memory_high_watermark", "2GiB"},
		{"disk_free_limit.relative = 1.5\ndisk_free_limit.absolute = 2G", "disk_free_limit", "2GB"},
		{"disk_free_limit.relative = 2", "disk_free_limit", "200%"},
		{"heartbeat = 30", "heartbeat", "30s"},
		{"consumer_timeout = 90000", "consumer_timeout", "1m30s"},
		{"consumer_timeout = off", "consumer_timeout", "0s"},
		{"channel_max = 0", "channel_max", "65535"},
		{"connection_max = infinity", "max_connections", "infinity"},
		{"log.console.level = warning\nlog.file.level = debug", "log_level", "warn"},
		{"definitions.import_backend = local_filesystem\ndefinitions.local.path = /a b", "load_definitions", "/a b"},
	} {
		if got := values(mustLoad(t, test.file))[test.key]; got != test.want {
			t.Errorf("%q: %s is %q, want %q", test.file, test.key, got, test.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const secure = "\nlisteners.ssl.1 = 1\ntls_cert = c\ntls_key = k"
	for file, want := range map[string]string{
		"\n\nhartbeat = 1":                                 "test.conf:3: unknown key hartbeat; the nearest is heartbeat",
		"listener.tcp.default = 1":                         "the nearest is listeners.tcp.default",
		"log.console.levle = info":                         "the nearest is log.console.level",
		"net_tiktime = 1":                                  "the nearest is net_ticktime",
		"ssl_options.fail_if_no_cert = true":               "the nearest is ssl_options.fail_if_no_peer_cert",
		"# note\nheartbeat = soon":                         `test.conf:2: heartbeat: "soon" is not a duration`,
		"frame_max = 1\nsync = x":                          "test.conf:2: sync",
		"heartbeat =":                                      "the value is missing",
		"max_message_size = 1.000":                         "is not a size",
		"vm_memory_high_watermark.relative = 0,6":          "is not a share",
		"vm_memory_high_watermark.relative = 60":           "up to 100%",
		"memory_high_watermark = 1":                        "from 1MiB",
		"listeners.tcp.1 = localhost":                      "is not host:port",
		"default_permissions.read = (":                     "invalid pattern",
		"auth_backends.1 = ldap":                           "test.conf:1: cannot honour auth_backends.1",
		"ssl_options.crl_check = true":                     "cannot honour",
		"proxy_protocol = true":                            "test.conf:1: the PROXY protocol needs",
		"ssl_options.versions.1 = tlsv1.1":                 "is not tlsv1.2 or tlsv1.3",
		"auth_mechanisms.1 = ANONYMOUS":                    "is not PLAIN, AMQPLAIN or EXTERNAL",
		"auth_mechanisms.1 = EXTERNAL":                     "cannot honour EXTERNAL alone",
		"listeners.ssl.1 = 1":                              "test.conf:1: a TLS listener needs a certificate",
		"ssl_options.verify = verify_peer" + secure:        "test.conf:1: verify_peer needs the authorities",
		"ssl_options.fail_if_no_peer_cert = true" + secure: "only with verify_peer",
		"\nshovels.a = [\n{x, \"]\"}":                      "test.conf:2: the [ that opens this value is never closed",
		"shovels.a = [\n]\nnonsense":                       `test.conf:3: expected "key = value"`,
		"\ufeffcluster_name = caf\xe9":                     "not UTF-8",
		"cluster_name = caf\xe9":                           "not UTF-8",
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestPasswordsAreNeverShown(t *testing.T) {
	for _, file := range []string{
		"default_pass = hunter2", "default_pass hunter2", "default_pass: hunter2==", "default_pas = hunter2", "default_pass = 'hunter2",
		"default_pass = hunter2#x", "default_pass = encrypted:hunter2", "ssl_options.password = hunter2", "default_users.a.password = hunter2",
		`shovels.a = [{uri, "amqp://u:hunter2@h"}]`, `shovels.a = ["hunter2"] x`,
	} {
		c, err := load(t, file)
		if shown := fmt.Sprint(c, err); strings.Contains(shown, "hunter2") {
			t.Errorf("%q shows its password:\n%s", file, shown)
		}
	}
}

func TestSpellingsOfAFileAgree(t *testing.T) {
	const plain = "cluster_name = zürich\nheartbeat = 5\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := values(mustLoad(t, plain))
	for _, file := range []string{
		"\ufeffcluster_name = zürich\r\nheartbeat = 5\r\n", "cluster_name=zürich\rheartbeat=5", string(wide),
		"\t cluster_name\t=\u00a0zürich  \n\n  # caf\xe9\nheartbeat = 5# = 6", "cluster_name = \"zürich\" # x\nheartbeat = '5'",
	} {
		if got := values(mustLoad(t, file)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v", file, got)
		}
	}
}

func TestShovelsSpanLines(t *testing.T) {
	const term = "[\n  {uris, [\"amqp://u:p#]\\\"@h\"]}, % don't ]\n  {queue, <<\"q\">>} \n]"
	c := mustLoad(t, "\nshovels.a = "+strings.Replace(term, " \n]", " # ]\n]", 1)+" # end\nshovels.b =\n []\nnet_ticktime = 1\nheartbeat = 1")
	if want := map[string]Term{"a": {term, "test.conf", 2}, "b": {"[]", "test.conf", 7}}; !reflect.DeepEqual(c.Shovels, want) {
		t.Errorf("got %+v", c.Shovels)
	}
	if c.origins["heartbeat"] != "test.conf:9" || !slices.Equal(c.Ignored, []string{"net_ticktime"}) {
		t.Errorf("after the shovels: %v, ignoring %q", c.origins, c.Ignored)
	}
}

func TestListingLoadsAgain(t *testing.T) {
	c := mustLoad(t, "cluster_name = 'a # b'\ndefault_read = ''\nlisteners.tcp.1 = ::1:1\ndisk_free_limit.relative = 0.07")
	if got := values(mustLoad(t, c.String())); !reflect.DeepEqual(got, values(c)) {
		t.Errorf("got %v from:\n%s", got, c)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a = 'b' # c\nshovels.d = [\"\\\"\", % e\n #{}].\n")
	f.Fuzz(func(t *testing.T, file string) {
		text := decode([]byte(file))
		entries, _ := parse("f", text)
		for _, e := range entries {
			if e.line > 1+strings.Count(text, "\n") || !strings.Contains(text, e.key) {
				t.Errorf("invented %+v", e)
			}
		}
	})
}

// reference returns the tables of docs/reference/configuration.md.
func reference() string {
	var out strings.Builder
	c := Defaults()
	c.NodeName = "siltmq@HOST"
	for _, section := range c.sections() {
		fmt.Fprintf(&out, "\n### %s\n\n| Key | Default | Meaning | RabbitMQ's keys |\n|---|---|---|---|\n", section.title)
		for _, s := range section.settings {
			var theirs []string
			for _, a := range s.aliases {
				theirs = append(theirs, "`"+a.pattern+"`")
			}
			fallback := strings.ReplaceAll("`"+s.get()+"`", "``", "")
			fmt.Fprintf(&out, "| `%s` | %s | %s | %s |\n", s.key(), fallback, s.help, strings.Join(theirs, ", "))
		}
	}
	out.WriteString("\n### Keys that stop start-up\n\n| Keys | Unless set to | Because |\n|---|---|---|\n")
	for _, r := range refusals {
		fmt.Fprintf(&out, "| `%s` | %s | %s |\n", strings.Join(r.patterns, "`, `"), strings.Join(r.accepted, ", "), r.why)
	}
	return out.String()
}

func TestDocsMatchTheTable(t *testing.T) {
	const marker = "<!-- UPDATE_DOCS=1 go test ./cmd/siltmq/internal/config rewrites all that follows. -->\n"
	path := filepath.Join("..", "..", "..", "..", "docs", "reference", "configuration.md")
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, _ := strings.Cut(string(page), marker)
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(path, []byte(prose+marker+reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if tables != reference() {
		t.Errorf("%s is out of date; run UPDATE_DOCS=1 go test ./cmd/siltmq/internal/config", path)
	}
}
