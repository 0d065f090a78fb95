package backup_test

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/backup"
)

func frame(kind byte, payload string) string {
	return string(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(payload)))) + payload
}

// FuzzStream ends each stream with the right checksum, so that input gets past
// it. A stream that is refused must leave the earlier backup as it was. The seeds
// are short, since the fuzzer shrinks each find in time quadratic in its length.
func FuzzStream(f *testing.F) {
	before := node(tree{"a": "old"})
	begin, keep := frame('B', `{"bytes":3}`), func(n byte) string { return string([]byte{'K', n, 0, 0, 0}) }
	for _, frames := range []string{
		frame('F', "messages/a") + keep(3),
		frame('F', "messages/a") + keep(1) + frame('D', "x") + keep(1),
		frame('F', "FORMAT") + frame('F', "messages/b/c") + frame('D', "new"),
		frame('X', "why"),
	} {
		f.Add([]byte(begin + frames))
	}
	earlier := fakedisk.New(1)
	if _, err := take(earlier, before, nil); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		files, sum := earlier.Kill(), sha256.Sum256(frames)
		summary, err := receive(files, func(backup.Request) []byte { return []byte(string(frames) + frame('E', string(sum[:]))) })
		if err != nil {
			if found, unreadable := open(t, files); unreadable != nil || !maps.Equal(found, before) {
				t.Fatalf("after %q the backup holds %q, %v", err, found, unreadable)
			}
			return
		}
		label, err := dir.Label(files)
		check(t, err)
		var total int64
		for _, name := range label.Files {
			content, err := disk.ReadFile(files, dir.Path(name))
			check(t, err)
			total += int64(len(content))
		}
		if total != summary.Bytes {
			t.Fatalf("the backup holds %d bytes of %d", total, summary.Bytes)
		}
	})
}

// FuzzLabel checks that no label names a file outside its directory, since those files get removed.
func FuzzLabel(f *testing.F) {
	f.Add([]byte(`{"version":1,"node":"n","taken":"2026-01-02T03:04:05Z","cluster_member":true,"files":["FORMAT","messages/segments/1.seg"]}`))
	f.Add([]byte(`{"files":["messages/../x"]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		files := fakedisk.New(1)
		check(t, files.MkdirAll(string(dir)))
		check(t, disk.WriteFile(files, dir.Path("BACKUP"), text))
		label, err := dir.Label(files)
		if err != nil {
			if !strings.Contains(err.Error(), "BACKUP") {
				t.Fatalf("%q does not name the file", err)
			}
			return
		}
		for _, name := range label.Files {
			if path.Clean(name) != name || !strings.HasPrefix(dir.Path(name), string(dir)+"/") {
				t.Fatalf("the label names %q", name)
			}
		}
	})
}
