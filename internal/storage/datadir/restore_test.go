package datadir_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

const restored = datadir.Dir("/data")

// memberFiles are those that a restore replaces.
var memberFiles = []string{"FORMAT", "definitions.db", "member.json", "messages/checkpoint.0"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fillWith(t *testing.T, files disk.FS, dir datadir.Dir, content string) {
	must(t, files.MkdirAll(dir.Messages()))
	for _, name := range memberFiles {
		must(t, disk.WriteFile(files, dir.Path(name), []byte(content)))
	}
}

// contentOf fails unless all of a member's files are of one generation.
func contentOf(t *testing.T, files disk.FS, dir datadir.Dir) string {
	t.Helper()
	var contents []string
	for _, name := range memberFiles {
		content, err := disk.ReadFile(files, dir.Path(name))
		must(t, err)
		contents = append(contents, string(content))
	}
	if len(slices.Compact(slices.Clone(contents))) != 1 {
		t.Fatalf("%s holds %v", dir, contents)
	}
	return contents[0]
}

func TestACrashLeavesANodeWithItsOwnFilesOrAllOfARestore(t *testing.T) {
	never := func(datadir.Dir) bool { return false }
	d := fakedisk.New(1)
	fillWith(t, d, restored, "own")
	must(t, disk.WriteFile(d, restored.Stamp(), nil))
	type crash struct {
		image     *fakedisk.Disk
		committed bool
	}
	var crashes []crash
	committed := false
	d.SetHook(func(fakedisk.Op) error {
		crashes = append(crashes, crash{d.Kill(), committed}, crash{d.PowerLoss(), committed}, crash{d.PowerLoss(), committed})
		return nil
	})
	for range 2 { // the second attempt replaces the first
		must(t, restored.DiscardRestore(d))
		fillWith(t, d, restored.Incoming(), "restored")
		must(t, restored.MarkRestoreReady(d, "cluster"))
	}
	must(t, restored.CommitRestore(d))
	committed = true
	_, err := restored.ResumeRestore(d, never)
	must(t, err)

	for _, c := range append(crashes, crash{d.PowerLoss(), true}) {
		ready, err := restored.ResumeRestore(c.image, never)
		must(t, err)
		content := contentOf(t, c.image, restored)
		_, noStamp := disk.ReadFile(c.image, restored.Stamp())
		_, noStage := c.image.List(string(restored.Incoming()))
		if c.committed && content != "restored" || (noStamp != nil) != (content == "restored") || (noStage != nil) != (ready == "") {
			t.Fatalf("the node has its %s files (committed: %t, ready: %q, %v)", content, c.committed, ready, errors.Join(noStamp, noStage))
		}
		if ready != "" && contentOf(t, c.image, restored.Incoming()) != "restored" {
			t.Fatal("what is ready is not the restore")
		}
	}
}

func TestARestoreKeepsWhatItReplacesIfThatIsWorthIt(t *testing.T) {
	d := fakedisk.New(1)
	fillWith(t, d, restored, "own")
	fillWith(t, d, restored.Incoming(), "restored")
	must(t, errors.Join(restored.MarkRestoreReady(d, "cluster"), restored.CommitRestore(d)))
	_, err := restored.ResumeRestore(d, func(replaced datadir.Dir) bool { return contentOf(t, d, replaced) == "own" })
	must(t, err)
	entries, err := d.List(string(restored))
	must(t, err)
	at := slices.IndexFunc(entries, func(e disk.Entry) bool { return strings.HasPrefix(e.Name, "replaced-") })
	if at < 0 || contentOf(t, d, datadir.Dir(restored.Path(entries[at].Name))) != "own" {
		t.Fatalf("the directory holds %v", entries)
	}
}
