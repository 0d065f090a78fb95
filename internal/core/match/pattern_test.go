package match

import (
	"strings"
	"testing"
)

func matches(t *testing.T, compile func(string) (*Pattern, error), expr, s string, want bool) {
	t.Helper()
	p, err := compile(expr)
	if err != nil {
		t.Fatal(err)
	}
	if p.Match(s) != want {
		t.Errorf("%q on %q: want %v", expr, s, want)
	}
}

func TestPatterns(t *testing.T) {
	matches(t, Compile, "", "any", true)
	matches(t, CompilePermission, "", "any", false)
	matches(t, CompilePermission, "", "", true)
	matches(t, CompilePermission, "", "\n", false)
	matches(t, CompilePermission, ".*", "\xff", true)
	matches(t, Compile, "der", "orders", true)
	matches(t, Compile, "^der", "orders", false)
	matches(t, Compile, `^(?!amq\.).*`, "orders", true)
	matches(t, Compile, `^(?!amq\.).*`, "amq.gen", false)
	matches(t, Compile, `^(\w)\1[[:digit:]]$`, "aa1", true)
	for _, expr := range []string{"(", "[a", "*", "(?!a"} {
		if _, err := Compile(expr); err == nil || !strings.Contains(err.Error(), expr) {
			t.Errorf("%q: got %v", expr, err)
		}
	}
}

// Without the time limit this would not finish.
func TestRunawayMatchIsNoMatch(t *testing.T) {
	matches(t, Compile, `^(?!(a|aa)+\1b)`, strings.Repeat("a", 200), false)
}

func TestExpandTopic(t *testing.T) {
	for _, prefix := range []string{"^", "^(?!z)"} { // one for each engine
		for _, user := range []string{"bob", ".*", "a|b", "{vhost}", `\E(`, "é #-"} {
			expr := ExpandTopic(prefix+`{vhost}\.{username}$`, user, "/")
			matches(t, Compile, expr, "/."+user, true)
			matches(t, Compile, expr, "/.b", false)
		}
		matches(t, Compile, ExpandTopic(prefix+"{username}", "\xff", "/"), "\xfe", false)
	}
}
