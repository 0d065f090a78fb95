package simulation

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/race"
)

const (
	module     = "github.com/siltmq/siltmq/"
	moduleRoot = "../../.."
	locks      = module + "internal/base/bubblesync"
)

// keepSync lists the packages that are no part of a node, and never sleep under a lock.
var keepSync = []string{module + "replication/internal/simulation/world", locks, module + "replication/internal/fakenet", module + "internal/base/disk/fakedisk"}

// An edit replaces text that occurs once in a file, whose path starts at the module's root.
type edit struct{ file, old, new string }

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var problems strings.Builder
	command := exec.Command("go", args...)
	command.Stderr = &problems
	output, err := command.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s%s", args[0], err, output, &problems)
	}
	return string(output)
}

// readSources returns the text of the broker's files that the simulation is built from, by path.
func readSources(t *testing.T) map[string]string {
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	sources := map[string]string{}
	for line := range strings.Lines(goCommand(t, "list", "-deps", "-tags", "simulation,invariants", "-f", format, "./world")) {
		pkg, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		if path == "" || slices.Contains(keepSync, pkg) {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sources[path] = string(text)
	}
	return sources
}

func applyEdits(t *testing.T, sources map[string]string, edits []edit) {
	t.Helper()
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join(moduleRoot, e.file))
		if err != nil {
			t.Fatal(err)
		}
		if n := strings.Count(sources[path], e.old); n != 1 {
			t.Fatalf("the edit is out of date: %s has this text %d times, not once:\n%s", e.file, n, e.old)
		}
		sources[path] = strings.Replace(sources[path], e.old, e.new, 1)
	}
}

// replaceSync keeps every line where it is, so that stack traces fit the real files.
func replaceSync(t *testing.T, path, text string) string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, text, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range file.Imports {
		if spec.Path.Value == `"sync"` {
			from, to := files.Position(spec.Pos()).Offset, files.Position(spec.End()).Offset
			return fmt.Sprintf("%ssync %q%s", text[:from], locks, text[to:])
		}
	}
	return text
}

// build returns the path of the simulation's binary, made from the tree with the edits.
func build(t *testing.T, edits ...edit) string {
	t.Helper()
	dir, sources := t.TempDir(), readSources(t)
	applyEdits(t, sources, edits)
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	replace := map[string]string{}
	for path, text := range sources {
		replace[path] = write(fmt.Sprint(len(replace), ".go"), []byte(replaceSync(t, path, text)))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "world.test")
	goCommand(t, "test", "-c", "-vet=off", "-tags=simulation,invariants", fmt.Sprint("-race=", race.Enabled()),
		"-overlay="+write("overlay.json", overlay), "-o="+binary, "./world")
	return binary
}
