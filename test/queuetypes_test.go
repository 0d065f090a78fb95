package test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	queueTypeConstants = []string{"ClassicType", "QuorumType"}
	// queueTypeText finds a type as a whole string, in an apply-to, or in a message such as "quorum queues".
	queueTypeText = regexp.MustCompile(`^(classic|quorum|streams?)$|\b(classic|quorum|stream)[ _]queue`)

	// mayNameQueueTypes has the declarations that are exempt, by file.
	mayNameQueueTypes = map[string][]string{
		"broker/released.go":               queueTypeConstants,
		"internal/core/meta/names.go":      {"FallbackQueueType"},
		"internal/core/policy/rabbitmq.go": {"rabbitTypes"},
	}
)

// queueTypesNamedIn returns the places where code, and not a comment, names a queue type.
func queueTypesNamedIn(t *testing.T, name string, source []byte) (found []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	report := func(at ast.Node, what string) {
		found = append(found, fmt.Sprintf("%s:%d: %s", name, files.Position(at.Pos()).Line, what))
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.ValueSpec:
			return !slices.Contains(mayNameQueueTypes[name], n.Names[0].Name)
		case *ast.Field:
			return n.Tag == nil // a key of a stored format decides nothing
		case *ast.Ident:
			if slices.Contains(queueTypeConstants, n.Name) {
				report(n, n.Name)
			}
		case *ast.BasicLit:
			if text, err := strconv.Unquote(n.Value); err == nil && queueTypeText.MatchString(text) {
				report(n, n.Value)
			}
		}
		return true
	})
	return found
}

func TestTheCoreNamesNoQueueType(t *testing.T) {
	checked := 0
	for _, root := range []string{"broker", "internal/core"} {
		err := fs.WalkDir(repository, root, func(name string, _ fs.DirEntry, err error) error {
			isSource := strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go")
			if err != nil || !isSource || !core.has(path.Dir(name)) {
				return err
			}
			source, err := fs.ReadFile(repository, name)
			if err != nil {
				return err
			}
			checked++
			for _, place := range queueTypesNamedIn(t, name, source) {
				t.Errorf("%s names a queue type; add a behaviour to queue.Traits instead", place)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Fatal("found no file of the core")
	}
}

func TestANamedQueueTypeIsFound(t *testing.T) {
	got := queueTypesNamedIn(t, "broker/released.go", []byte(`package broker
const QuorumType = "quorum" // "classic"
var a = kind == QuorumType
var b = kind == "stream"
var c = "too large for quorum queues"
var d = "x-quorum-initial-group-size"`))
	want := []string{`broker/released.go:3: QuorumType`, `broker/released.go:4: "stream"`, `broker/released.go:5: "too large for quorum queues"`}
	if !slices.Equal(got, want) {
		t.Fatalf("found %q", got)
	}
}
