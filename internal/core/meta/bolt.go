package meta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"go.etcd.io/bbolt"
)

// The layout is described in docs/format/definitions.md.
const (
	formatVersion = 2
	checksumSize  = 4
	headerSizeV1  = 4 + 8 + 8
	headerSize    = headerSizeV1 + 1 + 8 + 8
)

var (
	bucketName = []byte("definitions")
	headerKey  = serialKey(0)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// header is the record with serial 0.
type header struct {
	mark
	// digest is the sum of the objects' checksums, and shows when one is missing.
	digest uint64
}

func serialKey(serial uint64) []byte { return binary.BigEndian.AppendUint64(nil, serial) }

func checksum(key, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, payload)
}

func seal(key, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, checksum(key, payload)), payload...)
}

func unseal(key, value []byte) (payload []byte, ok bool) {
	if len(key) != len(headerKey) || len(value) < checksumSize {
		return nil, false
	}
	payload = value[checksumSize:]
	return payload, binary.BigEndian.Uint32(value) == checksum(key, payload)
}

// weight is what a sealed value, or the lack of one, adds to the digest.
func weight(value []byte) uint64 {
	if value == nil {
		return 0
	}
	return uint64(binary.BigEndian.Uint32(value))
}

func putHeader(b *bbolt.Bucket, h header) error {
	payload := binary.BigEndian.AppendUint32(nil, formatVersion)
	payload = binary.BigEndian.AppendUint64(payload, h.lastQueueID)
	payload = binary.BigEndian.AppendUint64(payload, h.digest)
	payload = (&encoder{buf: payload}).flag(h.joined).buf
	payload = binary.BigEndian.AppendUint64(payload, h.lastSerial)
	payload = binary.BigEndian.AppendUint64(payload, h.applied)
	return b.Put(headerKey, seal(headerKey, payload))
}

func getHeader(b *bbolt.Bucket) (header, error) {
	if b == nil {
		return header{}, fmt.Errorf("%w: it holds no definitions", ErrDamaged)
	}
	payload, ok := unseal(headerKey, b.Get(headerKey))
	if ok && len(payload) >= 4 {
		version := binary.BigEndian.Uint32(payload)
		if version > formatVersion {
			return header{}, fmt.Errorf("%w: its format is %d, and this one reads up to %d", ErrNewerFormat, version, formatVersion)
		}
		isFirstFormat := version == 1 && len(payload) == headerSizeV1
		isThisFormat := version == formatVersion && len(payload) == headerSize
		if isFirstFormat || isThisFormat {
			return parseHeader(payload), nil
		}
	}
	return header{}, fmt.Errorf("%w: bad header", ErrDamaged)
}

func parseHeader(payload []byte) (h header) {
	h.lastQueueID = binary.BigEndian.Uint64(payload[4:])
	h.digest = binary.BigEndian.Uint64(payload[12:])
	if rest := payload[headerSizeV1:]; len(rest) > 0 {
		h.joined = rest[0] != 0
		h.lastSerial = binary.BigEndian.Uint64(rest[1:])
		h.applied = binary.BigEndian.Uint64(rest[9:])
	}
	return h
}

func initialize(tx *bbolt.Tx) error {
	b, err := tx.CreateBucket(bucketName)
	if err != nil {
		return err
	}
	return putHeader(b, header{})
}

func load(tx *bbolt.Tx) (*State, error) {
	b := tx.Bucket(bucketName)
	h, err := getHeader(b)
	if err != nil {
		return nil, err
	}
	state := newState()
	var digest uint64
	err = b.ForEach(func(key, value []byte) error {
		payload, ok := unseal(key, value)
		if !ok {
			return fmt.Errorf("the record after object %d fails its checksum", state.lastSerial)
		}
		serial := binary.BigEndian.Uint64(key)
		if serial == 0 {
			return nil
		}
		digest += weight(value)
		return state.restore(record{serial: serial, object: payload})
	})
	if err == nil && digest != h.digest {
		err = errors.New("objects are missing or stale")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	state.resume(h.mark)
	if err := state.loadLineage(tx); err != nil {
		return nil, err
	}
	return state, nil
}

type boltStore struct {
	db *bbolt.DB
	// doubt is set once it is unknown what the disk holds.
	doubt error
	// allocated is how much of the file is known to have its space on the disk.
	allocated int64
	// withReserve may be nil. The file's own reserve is no help where overwriting takes space.
	withReserve func(write func() error) error
}

func (s *boltStore) write(records []record, m mark) error {
	deletes := slices.ContainsFunc(records, func(r record) bool { return r.object == nil })
	if !deletes || s.withReserve == nil {
		return s.commit(records, m)
	}
	var err error
	_ = s.withReserve(func() error {
		err = s.commit(records, m)
		if s.doubt != nil {
			return nil // room would not help
		}
		return err
	})
	return err
}

func (s *boltStore) commit(records []record, m mark) error {
	if s.doubt != nil {
		return s.doubt
	}
	id := -1
	err := guarded(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			id = tx.ID()
			if err := putRecords(tx.Bucket(bucketName), records, m); err != nil {
				return err
			}
			return putLineage(tx, m)
		})
	})
	err = inFile(s.db.Path(), err)
	if err != nil && s.shows(id) {
		// Only the last sync failed. Another might succeed without writing anything.
		s.doubt = fmt.Errorf("%w; no durable definition can change until a restart", err)
		return s.doubt
	}
	s.keepReserve(m.joined)
	return err
}

// shows reports whether transaction id is, or may be, the newest in the file.
func (s *boltStore) shows(id int) bool {
	shown := true
	err := guarded(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			shown = tx.ID() == id
			return nil
		})
	})
	return shown || err != nil
}

func putRecords(b *bbolt.Bucket, records []record, m mark) error {
	h, err := getHeader(b)
	if err != nil {
		return err
	}
	b.FillPercent = 0.9 // new serials go at the end, so pages need little slack
	for _, r := range records {
		key := serialKey(r.serial)
		h.digest -= weight(b.Get(key))
		if r.object == nil {
			err = b.Delete(key)
		} else {
			value := seal(key, r.object)
			h.digest += weight(value)
			err = b.Put(key, value)
		}
		if err != nil {
			return err
		}
	}
	h.mark = m
	return putHeader(b, h)
}

func (s *boltStore) close() error { return s.db.Close() }
