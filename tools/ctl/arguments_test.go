package ctl

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// parse takes a command line as far as execute does before it runs the command.
func parse(line string) (*call, error) {
	c := &call{Program: &Program{Name: "ctl"}, values: map[string]string{}}
	commands := c.commands()
	words, err := c.takeOptions(strings.Fields(line), commands)
	if err != nil {
		return c, err
	}
	m, words, err := c.find(commands, words)
	if err != nil {
		return c, err
	}
	return c, c.bind(m, words)
}

func TestArgumentsAndOptionsGetTheirNames(t *testing.T) {
	for line, want := range map[string]map[string]string{
		"purge_queue q -p v":                  {"queue": "q", "vhost": "v"},
		"--vhost v purge_queue q":             {"queue": "q", "vhost": "v"},
		"purge_queue --vhost=a=b q":           {"queue": "q", "vhost": "a=b"},
		"purge_queue -- -q":                   {"queue": "-q"},
		"purge_queue -1.5":                    {"queue": "-1.5"},
		"export_definitions -":                {"file": "-"},
		"delete_queue q -e --if-unused":       {"queue": "q", "if-empty": "", "if-unused": ""},
		"add_user u":                          {"user": "u"},
		"add_user u secret":                   {"user": "u", "password": "secret"},
		"set_user_tags u a b":                 {"user": "u", "tag": "a, b"},
		"shard create s --shards 3":           {"name": "s", "shards": "3"},
		"set_policy p ^a {} --priority -1":    {"name": "p", "pattern": "^a", "definition": "{}", "priority": "-1"},
		"list_queues -p first -p second name": {"column": "name", "vhost": "second"},
	} {
		c, err := parse(line)
		if err != nil || !maps.Equal(c.values, want) {
			t.Errorf("%s: got %q, %v", line, c.values, err)
		}
	}
}

func TestRepeatedArgumentKeepsEachWord(t *testing.T) {
	c, err := parse("set_user_tags u a,b -q c")
	if err != nil || !slices.Equal(c.rest, []string{"a,b", "c"}) {
		t.Errorf("got %q, %v", c.rest, err)
	}
}

func TestMisuseNamesTheCauseAndNoPassword(t *testing.T) {
	for line, want := range map[string]string{
		"lits_queues":                    "there is no command 'lits_queues'",
		"shard":                          "'shard' must be followed by one of: create, resize",
		"purge_queue":                    "<queue> is missing; usage: ctl purge_queue <queue>",
		"purge_queue a b":                "too many arguments",
		"purge_queue q --if-empty":       "--if-empty is not an option of this command",
		"purge_queue q --nope=secret":    "unknown option --nope;",
		"purge_queue q -p":               "-p needs a value",
		"purge_queue q --quiet=yes":      "--quiet takes no value",
		"shard create s":                 "--shards is missing",
		"add_user u -secret":             "put -- before a password",
		"move a b --limit 1 --limit 2":   "--limit is given more than once",
		"list_queues --formatter erlang": "the formatters are",
		"status -t 0":                    "--timeout must be a positive number",
		"status -t soon":                 "--timeout must be a positive number",
		"status -t NaN":                  "--timeout must be a positive number",
	} {
		_, err := parse(line)
		if exitCode(err) != exitUsage || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestTimeoutComesFromTheLineOrTheCommand(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for line, want := range map[string]time.Duration{
		"status":             time.Minute,
		"await_startup":      5 * time.Minute,
		"await_startup -t 2": 2 * time.Second,
		"status -t 0.25":     250 * time.Millisecond,
		"status -t infinity": year,
		"status -t -1":       year,
	} {
		if c, err := parse(line); err != nil || c.timeout != want {
			t.Errorf("%s: got %v, %v", line, c.timeout, err)
		}
	}
}

func TestPathEscapesNamesAndRefusesAnEmptyOne(t *testing.T) {
	c := &call{values: map[string]string{"vhost": "/", "queue": "a b?{vhost}", "user": ""}}
	got, err := c.path("queues/{vhost}/{queue}?if-empty=true")
	if want := "queues/%2F/a%20b%3F%7Bvhost%7D?if-empty=true"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := c.path("users/{user}"); exitCode(err) != exitUsage {
		t.Errorf("an empty name gives %v", err)
	}
}

func TestURLBecomesTheRootOfTheAPI(t *testing.T) {
	for address, want := range map[string]string{
		"http://h:1":              "guest:guest http://h:1/api",
		"https://u:p%40@h/mq/":    "u:p%40 https://h/mq/api",
		"http://u:p@[::1]:1/api/": "u:p http://[::1]:1/api",
	} {
		e, err := atURL(address, "")
		if err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		if got := e.login.String() + " " + e.base; got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
	for _, address := range []string{"h:1", "http://", "amqp://u:secret@h", "http://u:1/secret@h", "http://u:secret%@h"} {
		if _, err := atURL(address, ""); exitCode(err) != exitUsage || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

// takeOptions reads the line before the command is known, so it needs this.
func TestAnOptionMeansTheSameInEveryCommand(t *testing.T) {
	for _, name := range []string{"ctl", pluginsName} {
		commands := (&Program{Name: name}).commands()
		all := optionsOf(commands...)
		for _, m := range commands {
			for spelling, long := range optionsOf(m) {
				own, _, ownTakesValue := strings.Cut(long, "=")
				shared, _, sharedTakesValue := strings.Cut(all[spelling], "=")
				if spelling != "" && (own != shared || ownTakesValue != sharedTakesValue) {
					t.Errorf("%s is %s in %s, but is read as %s", spelling, long, m.name(), all[spelling])
				}
			}
		}
	}
}
