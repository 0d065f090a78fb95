package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/siltmq/siltmq/"

var (
	repository = os.DirFS("..")

	topFolders = []string{"bench", "broker", "cmd", "docs", "internal", "msgstore", "qindex", "replication", "test", "tools"}
	// What building and running leave behind, as in .gitignore.
	outputFolders = []string{"bin", "data", "dist"}
)

// A set of packages. A name that ends in /... includes those below it.
type set []string

func (s set) has(pkg string) bool {
	return slices.ContainsFunc(s, func(name string) bool {
		tree, isTree := strings.CutSuffix(name, "/...")
		return pkg == tree || isTree && strings.HasPrefix(pkg, tree+"/")
	})
}

// The folders are the layers, from the top. A package imports only from its own layer and those below.
var layers = []set{
	{"test/..."},
	{"cmd/..."},
	{"bench/...", "tools/..."},
	{"replication/..."},
	{"broker/..."},
	{"internal/front/..."},
	{"internal/core/..."},
	{"internal/storage/..."},
	{"msgstore/...", "qindex/..."},
	{"internal/base/..."},
}

var (
	core       = set{"broker", "internal/core/..."}
	frontEnds  = set{"broker/amqp/...", "broker/mgmt/...", "internal/front/..."}
	queueTypes = set{"broker/classic/...", "replication/quorum/..."}
	storage    = set{"msgstore/...", "qindex/...", "internal/storage/ledger/...", "broker/classic/..."}
	// publicNames are aliases for other modules. This one uses what they stand for.
	publicNames = set{"broker/auth", "broker/meta", "broker/queue", "broker/route"}
)

type rule struct {
	why      string
	from, to set
}

// The rules hold for indirect imports too. Test files are free of them.
var rules = append(layerRules(),
	rule{"the log knows no queue", set{"msgstore/..."}, set{"qindex/..."}},
	rule{"the core imports no front end or queue type", core, slices.Concat(frontEnds, queueTypes)},
	rule{"queue types import no front end", queueTypes, frontEnds},
	rule{"front ends reach queue types through the core", frontEnds, queueTypes},
	rule{"ctl speaks only HTTP", set{"tools/ctl/..."}, slices.Concat(storage, set{"broker/...", "replication/..."})},
	rule{"import the package that these names stand for", slices.Concat(layers...), publicNames},
)

func layerRules() []rule {
	var rules []rule
	for i, layer := range layers {
		rules = append(rules, rule{"imports point down", layer, slices.Concat(layers[:i]...)})
	}
	return rules
}

// readImports returns the imports of each package's non-test files under every
// build tag. The module's own packages are named by their folder.
func readImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(repository, ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case e.IsDir() && name != "." && (e.Name() == "testdata" || isLocal(name)):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(repository, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(name)
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return err
			}
			imports[pkg] = append(imports[pkg], strings.TrimPrefix(imported, module))
		}
		return nil
	})
	if err != nil || len(imports["internal/base/disk"]) == 0 {
		t.Fatalf("found %d packages: %v", len(imports), err)
	}
	return imports
}

func isLocal(folder string) bool {
	return strings.HasPrefix(folder, ".") || slices.Contains(outputFolders, folder)
}

// violations returns a shortest chain of imports for each broken rule.
func violations(imports map[string][]string) []string {
	var found []string
	for pkg := range imports {
		chains := map[string]string{pkg: pkg}
		for queue := []string{pkg}; len(queue) > 0; queue = queue[1:] {
			for _, next := range imports[queue[0]] {
				if chains[next] != "" {
					continue
				}
				chains[next] = chains[queue[0]] + " -> " + next
				queue = append(queue, next)
				for _, rule := range rules {
					if rule.from.has(pkg) && rule.to.has(next) {
						found = append(found, chains[next]+": "+rule.why)
					}
				}
			}
		}
	}
	slices.Sort(found)
	return found
}

func TestImportsRunOneWay(t *testing.T) {
	for _, v := range violations(readImports(t)) {
		t.Error(v)
	}
}

func TestIndirectImportBreaksTheRule(t *testing.T) {
	got := violations(map[string][]string{
		"broker":       {"broker/extra"},
		"broker/extra": {"broker/classic"},
	})
	if len(got) != 1 || !strings.HasPrefix(got[0], "broker -> broker/extra -> broker/classic: ") {
		t.Fatalf("violations: %q", got)
	}
}

func TestImportOfAHigherLayerBreaksTheRule(t *testing.T) {
	got := violations(map[string][]string{"internal/storage/ledger": {"internal/base/disk", "internal/core/meta"}})
	if want := []string{"internal/storage/ledger -> internal/core/meta: imports point down"}; !slices.Equal(got, want) {
		t.Fatalf("violations: %q", got)
	}
}

func TestEveryPackageIsInALayer(t *testing.T) {
	for pkg := range readImports(t) {
		if !slices.Concat(layers...).has(pkg) {
			t.Errorf("%s is in none of the layers %v", pkg, layers)
		}
	}
}

// I/O that bypassed internal/base/disk would escape the power-loss tests.
func TestStorageUsesOnlyTheDiskPackage(t *testing.T) {
	direct := set{"os/...", "syscall", "io/ioutil", "golang.org/x/sys/...", "github.com/edsrzf/mmap-go", "go.etcd.io/bbolt/..."}
	for pkg, imports := range readImports(t) {
		for _, imported := range imports {
			if storage.has(pkg) && direct.has(imported) {
				t.Errorf("%s imports %s; use internal/base/disk", pkg, imported)
			}
		}
	}
}

func TestTopLevelFolders(t *testing.T) {
	entries, err := fs.ReadDir(repository, ".")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		if e.IsDir() && !isLocal(e.Name()) && !slices.Contains(topFolders, e.Name()) {
			t.Errorf("%s/ is not one of the top-level folders %v", e.Name(), topFolders)
		}
	}
}
