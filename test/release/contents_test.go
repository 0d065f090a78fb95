package release_test

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// position returns where replay starts, by docs/format/checkpoint.md.
func position(t *testing.T, dir string) (address uint64) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "messages", "checkpoint.0"))
	check(t, err)
	head := data[20:]
	for range 3 {
		var n int
		address, n = binary.Uvarint(head)
		head = head[n:]
	}
	return address
}

// survey names the kinds of record and of log file in a directory.
func survey(t *testing.T, dir string) map[string]bool {
	t.Helper()
	found, start := map[string]bool{}, position(t, dir)
	for _, r := range inspect[struct {
		Segment, Offset uint64
		Kind            string
	}](t, "dump", dir) {
		found[r.Kind] = true
		if r.Segment<<28|r.Offset >= start {
			found[r.Kind+" to replay"] = true
		}
	}
	type file struct {
		Packed      bool
		Compression string
	}
	for _, f := range inspect[struct{ Segments []file }](t, "segments", dir)[0].Segments {
		if f.Packed {
			found["pack "+f.Compression] = true
		}
	}
	return found
}

func TestArchiveHoldsEveryKindOfRecordAndFile(t *testing.T) {
	eachArchive(t, func(t *testing.T, root string, _ manifest) {
		for dir, kinds := range map[string][]string{
			"alone": {"pack none", "pack s2", "pack zstd", "message to replay", "settle to replay", "purge to replay"},
			"n3": {
				"replicated message to replay", "entry to replay", "progress to replay",
				"prune to replay", "caught-up message to replay", "install to replay",
			},
		} {
			found := survey(t, filepath.Join(root, dir))
			for _, kind := range kinds {
				if !found[kind] {
					t.Errorf("%s has no %s, only %q", dir, kind, slices.Sorted(maps.Keys(found)))
				}
			}
		}
		for _, pattern := range []string{
			"alone/messages/index/*.idx", "alone/messages/segments/*.seg", "n3/member.json", "alone-backup/BACKUP", "cluster-backup/BACKUP",
		} {
			if found, _ := filepath.Glob(filepath.Join(root, pattern)); len(found) == 0 {
				t.Errorf("there is no %s", pattern)
			}
		}
		for _, dir := range []string{"alone", "n1"} {
			state, err := meta.ReadLocal(datadir.Dir(filepath.Join(root, dir)).Definitions())
			check(t, err)
			for _, kind := range []meta.Kind{
				meta.KindVHost, meta.KindExchange, meta.KindQueue, meta.KindBinding, meta.KindUser,
				meta.KindPermission, meta.KindTopicPermission, meta.KindPolicy, meta.KindParameter,
			} {
				if state.Total(kind) == 0 {
					t.Errorf("%s defines no %s", dir, kind)
				}
			}
		}
	})
}

func TestArchivePassesVerify(t *testing.T) {
	eachArchive(t, func(t *testing.T, root string, _ manifest) {
		for _, dir := range append([]string{"alone", "alone-backup", "cluster-backup"}, members...) {
			if output := run(t, "inspect", "verify", filepath.Join(root, dir)); !strings.Contains(output, "No faults") {
				t.Errorf("%s: %s", dir, output)
			}
		}
	})
}
