package inspect

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
)

func TestABodyIsTextOrNotWhereverItIsCut(t *testing.T) {
	for body, want := range map[string]string{"café noir": `"body_size":10,"body":"caf"}`, "GIF89a\xff": `"body_size":7,"body_base64":"R0lGOA=="}`} {
		var out strings.Builder
		d := dumper{Inspector: Inspector{JSON: true, Out: &out}, selection: Selection{BodyBytes: 4}, filter: new(matcher)}
		err := d.emit(&dumpedRecord{dumpedMessage: d.describeMessage(&envelope.Envelope{Body: []byte(body)}, new(msgstore.Record))})
		if got := out.String(); err != nil || !strings.HasSuffix(got, want+"\n") {
			t.Errorf("%q gave %s, %v", body, got, err)
		}
	}
}

func TestNewerDefinitionsAreNotTakenForDamage(t *testing.T) {
	in := &Inspector{Dir: t.TempDir(), Out: io.Discard, Err: io.Discard}
	lock, err := in.data().Claim(disk.OS)
	if err != nil {
		t.Fatal(err)
	}
	db, err := bbolt.Open(in.data().Definitions(), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		const key, version = "\x00\x00\x00\x00\x00\x00\x00\x00", "\x00\x00\x00\xff"
		b, err := tx.CreateBucket([]byte("definitions"))
		if err != nil {
			return err
		}
		sum := crc32.Checksum([]byte(key+version), crc32.MakeTable(crc32.Castagnoli))
		return b.Put([]byte(key), append(binary.BigEndian.AppendUint32(nil, sum), version...))
	})
	if err := errors.Join(err, db.Close(), lock.Close()); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{in.Verify(), in.Repair(true)} {
		if !errors.Is(err, meta.ErrNewerFormat) || strings.Contains(err.Error(), "backup") {
			t.Errorf("got %v", err)
		}
	}
}
