package meta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
)

func TestNewerCommandsAndSnapshotsAreRefused(t *testing.T) {
	if _, err := DecodeCommands([]byte{batchVersion + 1, 0}); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("commands: got %v, want ErrNewerFormat", err)
	}
	snapshot := []byte{snapshotVersion + 1, 0, 0, 0}
	snapshot = binary.BigEndian.AppendUint32(snapshot, crc32.Checksum(snapshot, castagnoli))
	if _, _, err := decodeSnapshot(snapshot); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("snapshot: got %v, want ErrNewerFormat", err)
	}
}
