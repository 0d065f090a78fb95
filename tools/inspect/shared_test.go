package inspect

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sharingDirectory has one body of 10,000 bytes in three queues.
func sharingDirectory(t *testing.T) (*Inspector, *bytes.Buffer) {
	out := new(bytes.Buffer)
	in := &Inspector{Dir: t.TempDir(), JSON: true, Out: out, Err: io.Discard}
	lock, err := in.data().Claim(disk.OS)
	check(t, err)
	l, err := ledger.Open(in.data().Messages(), ledger.Options{Store: msgstore.Options{Manual: true, SegmentSize: 64 << 10}})
	check(t, err)
	check(t, l.UseNewFormat())
	origin := envelope.Origin{User: "ann"}
	m := &envelope.Envelope{Properties: []byte{0, 0}, Body: bytes.Repeat([]byte("silt "), 2000), Origin: origin.Append(nil)}
	var payload msgstore.SharedPayload
	for queue := range uint64(3) {
		targets := []ledger.Target{{Queue: l.Queue(queue+1, true)}}
		tx := l.Begin()
		tx.Publish(m, true, targets)
		tx.Share(&payload)
		_, err := tx.Commit()
		check(t, err)
	}
	check(t, errors.Join(l.Close(), lock.Close()))
	return in, out
}

func TestADumpShowsWhereAPayloadIsShared(t *testing.T) {
	in, out := sharingDirectory(t)
	check(t, in.Dump(Selection{}))
	sharers := map[place]int{}
	for line := range bytes.Lines(out.Bytes()) {
		var record struct {
			SharedAt *place `json:"shared_at"`
			BodySize int    `json:"body_size"`
			User     string
		}
		check(t, json.Unmarshal(line, &record))
		if record.SharedAt != nil && record.BodySize == 10_000 && record.User == "ann" {
			sharers[*record.SharedAt]++
		}
	}
	for _, count := range sharers {
		if count != 3 {
			t.Errorf("%d records share a payload in %s", count, out)
		}
	}
	in.JSON = false
	check(t, in.Dump(Selection{Queue: "#2"}))
	if len(sharers) != 1 || !strings.Contains(out.String(), "shared, at 1:") {
		t.Errorf("the dumps are %s", out)
	}
}

func TestSegmentsTellStoredBytesFromReferencedOnes(t *testing.T) {
	in, out := sharingDirectory(t)
	check(t, in.Segments())
	var report struct{ Segments []map[string]any }
	check(t, json.Unmarshal(out.Bytes(), &report))
	for field, about := range map[string]float64{"used_bytes": 10_000, "live_bytes": 10_000, "referenced_bytes": 30_000} {
		if got, _ := report.Segments[0][field].(float64); got < about || got > about+500 {
			t.Errorf("%s is %v", field, got)
		}
	}
}

func TestVerifyNamesADamagedPayloadForEachOfItsQueues(t *testing.T) {
	in, _ := sharingDirectory(t)
	ledgerFaults := func() (faults []fault) {
		v, err := in.checkStopped()
		check(t, err)
		for _, f := range v.Faults {
			if strings.HasSuffix(f.File, ".seg") {
				faults = append(faults, f)
			}
		}
		if !v.Opens || v.Entries != 3 {
			t.Fatalf("the verdict is %+v", v.verdict)
		}
		return faults
	}
	if faults := ledgerFaults(); len(faults) > 0 {
		t.Fatalf("a sound log has the faults %+v", faults)
	}
	path := filepath.Join(in.data().Messages(), "segments", "000000000001.seg")
	content, err := os.ReadFile(path)
	check(t, err)
	content[5000] ^= 1
	check(t, os.WriteFile(path, content, 0o600))
	faults := ledgerFaults()
	for i, f := range faults {
		if len(f.Queues) != 1 || f.Queues[0].ID != uint64(i+1) || !strings.Contains(f.Reason, "shares the payload at 1:") {
			t.Errorf("fault %d is %+v", i, f)
		}
	}
	if len(faults) != 3 {
		t.Errorf("%d faults were found", len(faults))
	}
}
