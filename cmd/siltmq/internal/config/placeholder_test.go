package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// inFile returns a placeholder for a new file with this content.
func inFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "value")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return "$(<" + path + ")"
}

func TestPlaceholdersAreFilledIn(t *testing.T) {
	env := []string{"V=val", "EMPTY=", "NESTED=x$(V)", "cluster_name=variable", "ODD= 'a#b' "}
	for value, want := range map[string]string{
		"$(V)":            "val",
		"'$(V)'":          "val",
		"$( V )-$(V) # x": "val-val",
		"a$(EMPTY)b":      "ab",
		"$(NESTED)":       "xval",
		"$(ODD)":          " 'a#b' ",
		"$$(V)":           "$val",
		`\$(V)`:           `\val`,
		"${V}$V$(V":       "${V}$V$(V",

		"$(cluster_name)\ncluster_name = first\ncluster_name = last":  "last",
		"$(net_ticktime)\nnet_ticktime = " + inFile(t, "6\n"):         "6",
		"$(ABSENT)\ndefault_pass = later":                             "later",
		"x\nnet_ticktime = $(ABSENT)\nproxy_protocol = fal$(EMPTY)se": "x",

		inFile(t, " a#b \n"):      " a#b ",
		inFile(t, "\ufeffpw\r\n"): "pw",
		inFile(t, "pw\n\n"):       "pw\n",
		inFile(t, "a$(V)b"):       "avalb",
	} {
		if got := mustLoad(t, "default_pass = "+value, env...).Seed.Password; got != want {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}

func TestFlagsAndVariablesHaveNoPlaceholders(t *testing.T) {
	c := mustLoad(t, "", "V=val", "SILTMQ_DEFAULT_PASS=$(V)", "--default-user=$(V)")
	if c.Seed.User != "$(V)" || c.Seed.Password != "$(V)" {
		t.Errorf("got %+v", c.Seed)
	}
}

func TestPlaceholdersInShovels(t *testing.T) {
	c := mustLoad(t, "shovels.a = [\"u:$(V)@h\", % it's $(ABSENT)\n<<\"%41$(V)\">>]", "V=a\"\\\nb")
	const filled = `a\"\\\nb`
	if got, want := c.Shovels["a"].Text, "[\"u:"+filled+"@h\", % it's $(ABSENT)\n<<\"%41"+filled+"\">>]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadPlaceholdersAreRefused(t *testing.T) {
	// Each variable is the next one twice over.
	doubling := func(name string, levels int, last string) []string {
		env := []string{fmt.Sprintf("%s%d=%s", name, levels, last)}
		for i := range levels {
			env = append(env, fmt.Sprintf("%[1]s%[2]d=$(%[1]s%[3]d)$(%[1]s%[3]d)", name, i, i+1))
		}
		return env
	}
	env := append(doubling("BIG", 50, "x"), "EMPTY=", "V=val", "LATIN=caf\xe9")
	env = append(env, doubling("VOID", 50, "")...)
	env = append(env, doubling("DEEP", 100, "")...)
	for file, want := range map[string]string{
		"\ndefault_pass = $(APP_PASS)":  `test.conf:2: default_pass: "$(APP_PASS)": no key of this file and no environment variable`,
		"default_pass = a$(b)c":         "a $(...) within the value: no key",
		"default_pass = $()":            "no key",
		"default_pass = $(EMPTY)":       "the value is empty",
		"default_pass = $(<absent)":     "absent: no such file",
		"default_pass = $(<.)":          "is a directory",
		"default_pass = $(LATIN)":       "not UTF-8",
		"default_user = a$(<test.conf)": "must be the whole value",
		"default_user = $(VOID0)":       "the value is empty",
		"default_user = $(BIG0)":        "larger than 64 KiB",
		"default_user = $(DEEP0)":       "nested more than",
		"heartbeat = $(V)":              `what "$(V)" stands for is not a valid duration`,
		"auth_backends.1 = $(ABSENT)":   "no key",
		"auth_backends.1 = $(V)":        "cannot honour",
		`shovels.a = ["$(ABSENT)"]`:     "shovels.a: a $(...) within the value: no key",

		"default_user = $(node_name)\nnode_name = $(default_user)":            "refers to itself",
		"default_pass = " + inFile(t, strings.Repeat("x", maxExpandedSize+1)): "larger than 64KiB",
	} {
		if _, err := load(t, file, env...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestPlaceholdersShowNoPassword(t *testing.T) {
	for _, file := range []string{
		"default_pass = $(P)", "default_pass = a$(hunter2)", "default_pass = $(ODD)", "default_pass = " + inFile(t, "$(hunter2)"),
		"heartbeat = $(P)", "listeners.tcp.1 = $(P)", "default_read = ($(P)", "management.tcp.port = " + inFile(t, "hunter2"),
		"default_pass = hunter2\ncluster_name = a$(node_name)\nnode_name = $(default_pass)",
		"default_pass = a$(hunter2)\ncluster_name = $(default_pass)",
		`shovels.a = ["amqp://u:$(P)@h"]`, `shovels.a = ["amqp://u:a$(hunter2)@h"]`,
	} {
		c, err := load(t, file, "P=hunter2", "ODD=a$(hunter2)")
		if shown := fmt.Sprint(c, err); strings.Contains(shown, "hunter2") {
			t.Errorf("%q shows its password:\n%s", file, shown)
		}
	}
}
