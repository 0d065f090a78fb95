package backup_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

const (
	dir = datadir.Dir("/copy")
	mib = 1 << 20
)

// tree is the content of a node's files, by name.
type tree map[string]string

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func node(files tree) tree {
	all := tree{"FORMAT": "siltmq data format 1\n"}
	for name, content := range files {
		all["messages/"+name] = content
	}
	return all
}

var (
	older = node(tree{"checkpoint.0": "first", "segments/1.seg": noise(1, 900), "segments/2.seg": noise(2, 900), "segments/3.seg": noise(3, 900), "segments/4.seg": noise(4, 700)})
	newer = node(tree{"checkpoint.0": "again", "segments/2.seg": noise(2, 900), "segments/3.seg": noise(3, 600), "segments/4.seg": noise(4, 1500), "index/256-0.idx": noise(5, 600)})
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// receive makes a backup of the stream with which answer meets the request.
func receive(files disk.FS, answer func(backup.Request) []byte) (backup.Summary, error) {
	target, err := backup.Open(files, string(dir))
	if err != nil {
		return backup.Summary{}, err
	}
	defer target.Close()
	request, err := target.Request(func(int64) {})
	if err != nil {
		return backup.Summary{}, err
	}
	return target.Receive(bytes.NewReader(answer(request)), func(backup.Summary) {})
}

// take backs source up, through a wire that may change the stream.
func take(files disk.FS, source tree, wire func([]byte) []byte) (backup.Summary, error) {
	return receive(files, func(request backup.Request) []byte {
		var stream bytes.Buffer
		sender, _ := backup.NewSender(&stream, request)
		var total int64
		for _, content := range source {
			total += int64(len(content))
		}
		err := sender.Begin(backup.Source{Node: "n", Bytes: total})
		for _, name := range slices.Sorted(maps.Keys(source)) {
			err = errors.Join(err, sender.File(name, int64(len(source[name])), strings.NewReader(source[name])))
		}
		_ = sender.End(err)
		if wire != nil {
			return wire(stream.Bytes())
		}
		return stream.Bytes()
	})
}

func mustTake(t *testing.T, files disk.FS, source tree) backup.Summary {
	t.Helper()
	summary, err := take(files, source, nil)
	check(t, err)
	if found, err := open(t, files); err != nil || !maps.Equal(found, source) {
		t.Fatalf("the backup differs from its source: %v, %v", slices.Sorted(maps.Keys(found)), err)
	}
	return summary
}

// open reads the directory as the inspector would.
func open(t *testing.T, files disk.FS) (tree, error) {
	t.Helper()
	if err := dir.Check(files); err != nil {
		return nil, err
	}
	names, err := dir.Contents(files)
	check(t, err)
	found := tree{}
	for _, name := range names {
		content, err := disk.ReadFile(files, dir.Path(name))
		check(t, err)
		found[name] = string(content)
	}
	return found, nil
}

// wantOneOf fails unless the disk holds one of the trees, where nil is a refusal.
func wantOneOf(t *testing.T, files disk.FS, before, after tree) {
	t.Helper()
	found, err := open(t, files)
	switch {
	case err == nil && (maps.Equal(found, after) || before != nil && maps.Equal(found, before)):
	case before == nil && err != nil && strings.Contains(err.Error(), "incomplete backup"):
	case before == nil && errors.Is(err, fs.ErrNotExist):
		if names, _ := dir.Contents(files); len(names) > 0 {
			t.Fatalf("a broker would start afresh over %v", names)
		}
	default:
		t.Fatalf("found neither backup, but %v, %v", slices.Sorted(maps.Keys(found)), err)
	}
}

func holding(t *testing.T, source tree) *fakedisk.Disk {
	t.Helper()
	d := fakedisk.New(1)
	if source != nil {
		mustTake(t, d, source)
	}
	return d
}

func TestOnlyWhatDiffersIsCopied(t *testing.T) {
	const name = "segments/1.seg"
	start := noise(1, 2*mib+100)
	for what, c := range map[string]struct {
		content string
		copied  int64
	}{
		"unchanged":          {start, 0},
		"appended":           {noise(1, 3*mib+5), mib - 95},
		"cut at a chunk":     {start[:mib], 0},
		"cut within a chunk": {start[:mib+7], 7},
		"emptied":            {"", 0},
		"changed inside":     {start[:mib] + noise(2, 9) + start[mib+9:], mib},
		"of another store":   {noise(2, len(start)), int64(len(start))},
	} {
		s := mustTake(t, holding(t, node(tree{name: start})), node(tree{name: c.content}))
		if s.Copied != c.copied || s.Copied+s.Reused != s.Bytes {
			t.Errorf("%s: %+v, want %d copied", what, s, c.copied)
		}
	}
}

func TestRotInTheEarlierBackupIsReplaced(t *testing.T) {
	d := holding(t, older)
	check(t, d.FlipBit(dir.Path("messages/segments/2.seg"), 17, 3))
	check(t, d.Remove(dir.Path("messages/segments/4.seg")))
	if s := mustTake(t, d, older); s.Copied != 900+700 {
		t.Fatalf("copied %d bytes", s.Copied)
	}
}

func TestACrashAtEveryOperationLeavesOneWholeBackup(t *testing.T) {
	for _, before := range []tree{nil, older} {
		d := holding(t, before)
		var images []*fakedisk.Disk
		d.SetHook(func(fakedisk.Op) error {
			images = append(images, d.Kill())
			for range 8 {
				images = append(images, d.PowerLoss())
			}
			return nil
		})
		mustTake(t, d, newer)
		for range 8 {
			wantOneOf(t, d.PowerLoss(), newer, newer)
		}
		for _, image := range images {
			mustTake(t, image.Kill(), newer)
			// The power may fail again while the move is finished.
			image.SetHook(func(fakedisk.Op) error { wantOneOf(t, image.PowerLoss(), before, newer); return nil })
			wantOneOf(t, image, before, newer)
		}
	}
}

func TestAFailureAtEveryOperationLeavesOneWholeBackup(t *testing.T) {
	for _, before := range []tree{nil, older} {
		for failing, reached := 0, true; reached; failing++ {
			d, count := holding(t, before), 0
			d.SetHook(func(fakedisk.Op) error {
				if count++; count == failing+1 {
					return disk.ErrFull
				}
				return nil
			})
			_, err := take(d, newer, nil)
			d.SetHook(nil)
			if reached = count > failing; err == nil {
				wantOneOf(t, d.PowerLoss(), newer, newer)
			}
			wantOneOf(t, d.PowerLoss(), before, newer)
			mustTake(t, d, newer)
		}
	}
}

func TestAFullDiskGetsItsSpaceBack(t *testing.T) {
	d := holding(t, older)
	used := d.Used()
	d.SetCapacity(used + 1000)
	if _, err := take(d, newer, nil); !disk.IsFull(err) || d.Used() != used {
		t.Fatalf("%v, with %d bytes used and %d before", err, d.Used(), used)
	}
	wantOneOf(t, d, older, older)
}

func TestAStreamThatIsCutOrChangedAnywhereIsRefused(t *testing.T) {
	d, small := holding(t, older), node(tree{"checkpoint.0": "first and more", "segments/9.seg": "new"})
	for at, size := 0, 1; at < size; at++ {
		cut := func(stream []byte) []byte { size = len(stream); return stream[:at] }
		flip := func(stream []byte) []byte { stream[at] ^= 1; return stream }
		for _, wire := range []func([]byte) []byte{cut, flip} {
			if _, err := take(d, small, wire); err == nil {
				t.Fatalf("a stream that is wrong at byte %d passed", at)
			}
			wantOneOf(t, d, older, older)
		}
	}
}

func TestOnlyTheNamesOfADataDirectoryAreWritten(t *testing.T) {
	for _, name := range []string{"../x", "/x", "messages/../../x", "messages/..", "member.json", "BACKUP", "messages", ""} {
		if _, err := take(fakedisk.New(1), tree{name: "x"}, nil); err == nil || !strings.Contains(err.Error(), "not the name") {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestDirectoriesThatAreRefused(t *testing.T) {
	refused := func(d *fakedisk.Disk, cause string) {
		t.Helper()
		if _, err := take(d, newer, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("got %v, want %q", err, cause)
		}
	}
	d := fakedisk.New(1)
	check(t, errors.Join(d.MkdirAll(string(dir)), disk.WriteFile(d, dir.Path("notes"), nil)))
	refused(d, "holds notes")
	if entries, _ := d.List(string(dir)); len(entries) != 1 {
		t.Fatalf("the directory now has %v", entries)
	}
	d = holding(t, older)
	other, err := backup.Open(d, string(dir))
	check(t, err)
	refused(d, "in use")
	check(t, errors.Join(other.Close(), disk.WriteFile(d, dir.Path("messages/segments/notes"), nil)))
	refused(d, "holds messages/segments/notes")
	check(t, dir.EndBackup(d))
	refused(d, "has served from")
}

func TestAFileInThePlaceOfAFolderIsRefusedBeforeTheCommit(t *testing.T) {
	for _, source := range []tree{{"segments": "x"}, {"a": "x", "a/b": "y"}} {
		d := holding(t, older)
		if _, err := take(d, node(source), nil); err == nil {
			t.Fatalf("%v passed", source)
		}
		wantOneOf(t, d, older, older)
		mustTake(t, d, newer)
	}
}
