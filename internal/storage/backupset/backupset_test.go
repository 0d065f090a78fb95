package backupset_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/backupset"
)

const dir = "/copy"

// cluster is what its members hold at some moment: by member, the content of each file.
type cluster struct {
	id    string
	at    int64
	nodes map[string]map[string]string
}

func node(checkpoint string, segments ...string) map[string]string {
	files := map[string]string{"FORMAT": "siltmq data format 2\n", "messages/checkpoint.0": checkpoint}
	for _, name := range segments {
		files["messages/segments/"+name] = strings.Repeat(name, 200)
	}
	return files
}

// Between the two, one member is forgotten and one joins.
var (
	older = cluster{id: "older", at: 1, nodes: map[string]map[string]string{"a": node("1", "1.seg", "2.seg"), "b/..": node("2", "1.seg"), "c": node("3", "5.seg")}}
	newer = cluster{id: "newer", at: 2, nodes: map[string]map[string]string{"a": node("4", "2.seg", "3.seg"), "b/..": node("5", "1.seg"), "d": node("6", "1.seg")}}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c cluster) plan() backupset.Plan {
	plan := backupset.Plan{Cluster: "cluster"}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		plan.Members = append(plan.Members, backupset.Member{Name: name})
	}
	return plan
}

func (c cluster) stream(member string, request backup.Request) []byte {
	var stream bytes.Buffer
	to, _ := backup.NewSender(&stream, request)
	source := backup.Source{Node: member, Member: true, Taken: time.Unix(c.at, 0).UTC()}
	for _, content := range c.nodes[member] {
		source.Bytes += int64(len(content))
	}
	err := to.Begin(source)
	for _, name := range slices.Sorted(maps.Keys(c.nodes[member])) {
		content := c.nodes[member][name]
		err = errors.Join(err, to.File(name, int64(len(content)), strings.NewReader(content)))
	}
	_ = to.End(err) // a buffer takes all
	return stream.Bytes()
}

// take backs c up, through a wire that may change the answer.
func (c cluster) take(files disk.FS, wire func([]byte) []byte) (backupset.Summary, error) {
	plan := c.plan()
	target, err := backupset.Open(files, dir, plan)
	if err != nil {
		return backupset.Summary{}, err
	}
	defer target.Close()
	request, err := target.Request(func(int64) {})
	if err != nil {
		return backupset.Summary{}, err
	}
	var answer bytes.Buffer
	_ = backupset.WriteMessage(&answer, backupset.Cut{ID: c.id, Plan: plan}) // a buffer takes all
	for i, m := range plan.Members {
		_ = backupset.WritePiece(&answer, i, c.stream(m.Name, request.Nodes[m.Name]))
		_ = backupset.WritePiece(&answer, i, nil)
	}
	return target.Receive(bytes.NewReader(wire(answer.Bytes())), func(backupset.Summary) {})
}

func holding(t *testing.T, c cluster) *fakedisk.Disk {
	d := fakedisk.New(1)
	_, err := c.take(d, slices.Clone)
	check(t, err)
	return d
}

// restorable returns the id of the backup on a disk, once all that a restore would send is found to be of that one.
func restorable(files disk.FS) (string, error) {
	source, err := backupset.OpenSource(files, dir)
	if err != nil {
		return "", err
	}
	defer source.Close()
	c := map[string]cluster{older.id: older, newer.id: newer}[source.ID]
	for member := range c.nodes {
		var sent bytes.Buffer
		if err := source.Send(&sent, member, func(int) {}); err != nil {
			return "", err
		}
		if !bytes.Equal(sent.Bytes(), c.stream(member, backup.Request{Version: backup.Version})) {
			return "", errors.New("other files were sent for " + member)
		}
	}
	return source.ID, nil
}

func wantRestorable(t *testing.T, files disk.FS, ids ...string) {
	t.Helper()
	if id, err := restorable(files); !slices.Contains(ids, id) {
		t.Fatalf("found backup %q (%v), want one of %v", id, err, ids)
	}
}

func TestALaterBackupCopiesWhatDiffersAndFollowsTheMembers(t *testing.T) {
	d := holding(t, older)
	summary, err := newer.take(d, slices.Clone)
	check(t, err)
	wantRestorable(t, d, newer.id)
	if b := summary.Nodes[1]; b.Copied != 1 {
		t.Errorf("of a node whose checkpoint alone has changed, it copied %d bytes", b.Copied)
	}
	entries, err := d.List(dir)
	check(t, err)
	if slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == "node-c" }) || len(entries) != 4 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestACrashLeavesOneWholeBackupOfAllNodes(t *testing.T) {
	d := holding(t, older)
	var mu sync.Mutex
	var images []*fakedisk.Disk
	d.SetHook(func(fakedisk.Op) error {
		mu.Lock()
		defer mu.Unlock()
		images = append(images, d.PowerLoss(), d.Kill())
		return nil
	})
	_, err := newer.take(d, slices.Clone)
	check(t, err)
	wantRestorable(t, d.PowerLoss(), newer.id)
	for _, image := range images {
		wantRestorable(t, image.Kill(), older.id, newer.id)
		later := newer
		later.at++
		_, err := later.take(image, slices.Clone)
		check(t, err)
	}
}

func TestAFailedOperationLeavesOneWholeBackupOfAllNodes(t *testing.T) {
	start := holding(t, older)
	for failing, failed := 0, true; failed; failing++ {
		d := start.Kill()
		var mu sync.Mutex
		count := 0
		d.SetHook(func(fakedisk.Op) error {
			mu.Lock()
			defer mu.Unlock()
			if count++; count == failing+1 {
				return syscall.EIO
			}
			return nil
		})
		_, err := newer.take(d, slices.Clone)
		d.SetHook(nil)
		failed = count > failing
		if err == nil {
			wantRestorable(t, d, newer.id)
		} else {
			wantRestorable(t, d, older.id, newer.id)
		}
	}
}

func TestABrokenAnswerLeavesTheEarlierBackupOfEveryNode(t *testing.T) {
	d := holding(t, older)
	for at, done := 0, false; !done; at += 37 {
		_, err := newer.take(d, func(answer []byte) []byte {
			done = at+37 >= len(answer)
			return answer[:at]
		})
		if !errors.Is(err, backup.ErrCutOff) {
			t.Fatalf("cut off at %d, it gave %v", at, err)
		}
		wantRestorable(t, d, older.id)
	}
	_, err := newer.take(d, func(answer []byte) []byte {
		answer[len(answer)-100]++
		return answer
	})
	if err == nil || !strings.Contains(err.Error(), "node d") {
		t.Errorf("an altered part gave %v", err)
	}
	wantRestorable(t, d, older.id)
}

func TestAnAlteredOrIncompleteBackupIsRefused(t *testing.T) {
	const segment = dir + "/node-a/messages/segments/2.seg"
	for cause, alter := range map[string]func(*fakedisk.Disk) error{
		"fails its checksum": func(d *fakedisk.Disk) error { return d.FlipBit(segment, 500, 0) },
		"should have 1000":   func(d *fakedisk.Disk) error { return disk.WriteFile(d, segment, []byte("short")) },
		"incomplete":         func(d *fakedisk.Disk) error { return d.Remove(segment) },
		"no complete backup": func(d *fakedisk.Disk) error { return d.Remove(dir + "/CLUSTER") },
		"was altered":        func(d *fakedisk.Disk) error { return d.FlipBit(dir+"/CLUSTER", 105, 0) },
		"newer than":         func(d *fakedisk.Disk) error { return disk.WriteFile(d, dir+"/CLUSTER", []byte(`{"version":2}`)) },
	} {
		d := holding(t, older)
		check(t, alter(d))
		if _, err := restorable(d); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestADirectoryThatIsInUseOrHoldsOtherFilesIsRefused(t *testing.T) {
	d := holding(t, older)
	source, err := backupset.OpenSource(d, dir)
	check(t, err)
	if _, err := newer.take(d, slices.Clone); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("during a restore: %v", err)
	}
	check(t, errors.Join(source.Send(io.Discard, "a", func(int) {}), source.Close(), disk.WriteFile(d, dir+"/notes", nil)))
	if _, err := newer.take(d, slices.Clone); err == nil || !strings.Contains(err.Error(), "holds notes") {
		t.Errorf("beside another file: %v", err)
	}
}
