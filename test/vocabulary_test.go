package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// raftEngine runs Raft groups, and must not know what they replicate.
const raftEngine = "replication/multiraft"

var (
	stateMachines = set{"internal/storage/queuemachine/...", "internal/core/...", "broker/..."}
	// "Quorum" alone is a word of Raft's own.
	stateMachineWords = regexp.MustCompile(`(?i)\w*(queue|definition)\w*`)

	// Below the queue contract there are barriers and epochs, and nothing knows what they are for.
	belowTheContract = []string{
		"internal/base", "internal/storage", "msgstore", "qindex", "internal/core/dispatch", "broker/classic",
		raftEngine, "replication/quorum", "replication/internal/remote",
	}
)

// sourcesUnder returns the text of the non-test Go files in and below a folder, by name.
func sourcesUnder(t *testing.T, folder string) map[string]string {
	t.Helper()
	sources := map[string]string{}
	err := fs.WalkDir(repository, folder, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(repository, name)
		sources[name] = string(source)
		return err
	})
	if err != nil || len(sources) == 0 {
		t.Fatalf("found %d files in %s: %v", len(sources), folder, err)
	}
	return sources
}

// ownWords returns a file's comments and identifiers. It leaves out strings, which
// operators may read, and the names after a dot. Those are either another
// package's choice, or are found where they are declared.
func ownWords(t *testing.T, source string) (words []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	selected := map[*ast.Ident]bool{}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			selected[node.Sel] = true
		case *ast.Ident:
			if !selected[node] {
				words = append(words, node.Name)
			}
		}
	}
	for _, comment := range file.Comments {
		words = append(words, strings.Fields(comment.Text())...)
	}
	return words
}

func namedStateMachines(t *testing.T, source string) []string {
	t.Helper()
	return stateMachineWords.FindAllString(strings.Join(ownWords(t, source), " "), -1)
}

// It does import them by way of the ledger, which applies the entries.
func TestRaftEngineImportsNoStateMachineDirectly(t *testing.T) {
	imports := readImports(t)[raftEngine]
	if len(imports) == 0 {
		t.Fatalf("%s has no imports", raftEngine)
	}
	for _, imported := range imports {
		if stateMachines.has(imported) {
			t.Errorf("%s imports %s", raftEngine, imported)
		}
	}
}

func TestRaftEngineNamesNoStateMachine(t *testing.T) {
	for name, source := range sourcesUnder(t, raftEngine) {
		if words := namedStateMachines(t, source); len(words) > 0 {
			t.Errorf("%s says %q; speak of groups, entries and bodies", name, words)
		}
		mayKnowTheKinds := slices.Contains([]string{"group.go", "state.go"}, path.Base(name))
		if !mayKnowTheKinds && strings.Contains(source, "Opaque") {
			t.Errorf("%s names Opaque; go through stateMachine", name)
		}
	}
}

func TestStateMachineIsFoundInIdentifiersAndComments(t *testing.T) {
	got := namedStateMachines(t, `package p
		// The definitions come first.
		func isQueue() { log("a quorum queue", pipe.Queued()) }`)
	if want := []string{"isQueue", "definitions"}; !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func TestNothingBelowTheQueueContractSaysShard(t *testing.T) {
	for _, folder := range belowTheContract {
		for name, source := range sourcesUnder(t, folder) {
			if strings.Contains(strings.ToLower(name+" "+source), "shard") {
				t.Errorf("%s says \"shard\"; speak of barriers and epochs", name)
			}
		}
	}
}
