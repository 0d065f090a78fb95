package meta

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
)

const snapshotVersion = 1

func encodeSnapshot(c counters, entries []*entry) []byte {
	out := new(encoder).byte(snapshotVersion).uint(c.lastSerial).uint(c.lastQueueID).uint(uint64(len(entries)))
	for _, e := range entries {
		out.uint(e.serial).text(string(e.encoded()))
	}
	return binary.BigEndian.AppendUint32(out.buf, crc32.Checksum(out.buf, castagnoli))
}

// decodeSnapshot returns the state in data, and the records that store it.
func decodeSnapshot(data []byte) (*State, []record, error) {
	end := len(data) - checksumSize
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return nil, nil, fmt.Errorf("%w: it fails its checksum", ErrDamaged)
	}
	d := &decoder{buf: data[:end]}
	if version := d.byte(); version > snapshotVersion {
		return nil, nil, fmt.Errorf("%w: its format is %d, and this one reads up to %d", ErrNewerFormat, version, snapshotVersion)
	}
	state := newState()
	c := counters{lastSerial: d.uint(), lastQueueID: d.uint()}
	var records []record
	for range d.count() {
		r := record{serial: d.uint(), object: d.bytes()}
		if err := state.restore(r); err != nil {
			d.fail(err)
			break
		}
		records = append(records, r)
	}
	if len(d.buf) > 0 || c.lastSerial < state.lastSerial {
		d.fail(errMalformed)
	}
	if d.err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrDamaged, d.err)
	}
	state.counters = c
	return state, records, nil
}

// difference returns the changes that lead from old to next.
func difference(old, next *State) []Change {
	var deletions, rest []Change
	heirs := map[*entry]*entry{} // by old entry
	ancestors := map[*entry]*entry{}
	for _, e := range old.entries() {
		heir := next.find(e.object)
		lives := heir != nil && sameIncarnation(e, heir)
		for _, k := range references(e.object) {
			lives = lives && heirs[old.named(k)] != nil
		}
		if lives {
			heirs[e] = heir
			ancestors[heir] = e
		} else {
			deletions = append(deletions, Change{Object: e.object, Deleted: true})
		}
	}
	for _, e := range next.entries() {
		if was := ancestors[e]; was == nil || !bytes.Equal(was.encoded(), e.encoded()) {
			rest = append(rest, Change{Object: e.object})
		}
	}
	slices.Reverse(deletions)
	return append(deletions, rest...)
}

// sameIncarnation reports whether b, which has a's identity, can be a or its
// replacement. Contents count too, as the two may come from unrelated histories.
func sameIncarnation(a, b *entry) bool {
	switch a.object.(type) {
	case Exchange:
		return a.serial == b.serial && bytes.Equal(a.encoded(), b.encoded())
	case Queue, Binding:
		return bytes.Equal(a.encoded(), b.encoded())
	}
	return true
}
