//go:build tools

package library_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/qindex/durable"
	"github.com/siltmq/siltmq/test/internal/harness"
)

var check = harness.Check

// program runs the guide's lines. Given a directory and a number, it instead appends
// from that number on for a minute, and prints each once it is safe.
const program = `package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/qindex/durable"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func guide() {
GUIDE
}

func main() {
	if len(os.Args) == 1 {
		guide()
		return
	}
	q, err := durable.Open(os.Args[1])
	check(err)
	n, _ := strconv.Atoi(os.Args[2])
	for start := time.Now(); time.Since(start) < time.Minute; n++ {
		check(q.Append(fmt.Appendf(nil, "%-30000d", n)))
		fmt.Println(n)
	}
}
`

// build makes a module outside the repository, and builds it with no network.
func build(t *testing.T) (binary string) {
	repository, err := filepath.Abs("../..")
	check(t, err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(repository, name))
		check(t, err)
		return string(text)
	}
	lines := regexp.MustCompile("(?s)```go\n(.*?)\n```").FindStringSubmatch(read("docs/guide/library.md"))[1]
	if count := strings.Count(lines, "\n") + 1; count > 10 {
		t.Errorf("the guide takes %d lines", count)
	}
	const module = "github.com/siltmq/siltmq"
	// With the same requirements, it needs no module that is not in the cache.
	goMod := strings.Replace(read("go.mod"), "module "+module, "module example.com/outside", 1) +
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %s => %q\n", module, module, repository)
	dir := t.TempDir()
	for name, text := range map[string]string{"go.mod": goMod, "go.sum": read("go.sum"), "main.go": strings.Replace(program, "GUIDE", lines, 1)} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", "outside", ".")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "outside")
}

func TestToolAnOutsideModuleUsesTheDurableQueue(t *testing.T) {
	binary := build(t)
	t.Run("in the guide's ten lines", func(t *testing.T) {
		dir := t.TempDir()
		for _, want := range []string{"first, and 1 more\n", "second, and 2 more\n"} {
			cmd := exec.Command(binary)
			cmd.Dir = dir
			if output, err := cmd.CombinedOutput(); err != nil || string(output) != want {
				t.Fatalf("got %q, %v; want %q", output, err, want)
			}
		}
	})
	t.Run("and loses nothing to kill -9", func(t *testing.T) {
		dir := t.TempDir()
		next := 0
		for _, count := range []int{1, 200, 50} {
			safe := appendUntilKilled(t, binary, dir, next, count)
			next = drain(t, dir, next)
			if next < safe {
				t.Fatalf("%d messages were safe, and %d came", safe, next)
			}
		}
	})
}

// appendUntilKilled returns the number after the last message that the program called safe.
func appendUntilKilled(t *testing.T, binary, dir string, from, count int) (safe int) {
	cmd := exec.CommandContext(t.Context(), binary, dir, strconv.Itoa(from))
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	safe = from
	for lines := bufio.NewScanner(output); lines.Scan(); safe++ {
		if safe+1 != from+count {
			continue
		}
		if _, err := durable.Open(dir); !errors.Is(err, durable.ErrLocked) {
			t.Errorf("beside the program, Open gave %v", err)
		}
		check(t, cmd.Process.Kill())
	}
	if err := cmd.Wait(); err == nil || safe < from+count {
		t.Fatalf("the program ended by itself, at message %d: %v", safe, err)
	}
	return safe
}

// drain wants the messages from next on, and returns the number after the last.
func drain(t *testing.T, dir string, next int) int {
	q, err := durable.Open(dir)
	check(t, err)
	for ; q.Len() > 0; next++ {
		m, err := q.Receive(t.Context())
		check(t, err)
		if string(m.Body) != fmt.Sprintf("%-30000d", next) {
			t.Fatalf("got message %.10q, want %d", m.Body, next)
		}
		check(t, q.Ack(m.ID))
	}
	check(t, q.Close())
	return next
}
