package records

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// transcript is a Handler that encodes again what it is given.
type transcript struct {
	calls   []string
	encoded []byte
}

func (h *transcript) note(encoded []byte, call ...any) error {
	h.calls = append(h.calls, strings.TrimSpace(fmt.Sprintln(call...)))
	h.encoded = encoded
	return nil
}

func (h *transcript) Message(_ *msgstore.Record, m *envelope.Envelope) error {
	return h.note(append(m.AppendHead(nil), m.Body...), "message", string(m.Body))
}

func (h *transcript) Copy(_ *msgstore.Record, damaged msgstore.Location, m *envelope.Envelope) error {
	return h.note(append(m.AppendHead(AppendCopyHead(nil, damaged)), m.Body...), "copy", damaged.Size, string(m.Body))
}

func (h *transcript) Origin(record *msgstore.Record) error { return h.note(record.Payload, "origin") }

func (h *transcript) Settle(owner Owner, from, to uint64, left leaving.Note) error {
	if h.encoded == nil {
		h.encoded = AppendSettleHead(AppendNote(nil, left), owner.Queue())
	}
	return h.note(AppendSettleRange(h.encoded, owner.Priority(), from, to-from), "settle", owner.Queue(), owner.Priority(), from, to)
}

func (h *transcript) Purge(owner Owner, from uint64, left leaving.Note) error {
	if h.encoded == nil {
		h.encoded = AppendNote(nil, left)
	}
	return h.note(AppendPurge(h.encoded, owner, from), "purge", owner.Queue(), from)
}

func (h *transcript) Rewind(owner Owner, first uint64, plan qindex.Plan) error {
	return h.note(AppendRewind(nil, owner, first, plan), "rewind", owner.Queue(), first, plan)
}

func (h *transcript) Entry(group uint64, e raftlog.Entry) error {
	return h.note(append(AppendEntryHead(nil, group, &e), e.Data...), "entry", group, e.Index, e.Term)
}

func (h *transcript) Progress(group uint64, p raftlog.Progress) error {
	return h.note(AppendProgress(nil, group, &p), "progress", group, p.Applied)
}

func (h *transcript) Prune(group uint64, settled *queuemachine.Command) error {
	return h.note(AppendPrune(nil, group, settled), "prune", group, settled.Gone())
}

func (h *transcript) Install(group uint64, p raftlog.Progress, outline *queuemachine.Outline) error {
	return h.note(outline.Append(AppendProgress(nil, group, &p)), "install", group, p.Applied, outline.NextSeq)
}

func decode(kind uint8, payload []byte) (*transcript, error) {
	h := new(transcript)
	d := Decoder{Handler: h}
	return h, d.Decode(&msgstore.Record{Kind: kind, Payload: payload})
}

const (
	message  = "\x01x\x01k\x00\x02\x00\x00body"
	command  = "\x01\x02\x03\x01\x00\x00\x00" + "\x01\x02" + "\x01\x01\x03" + "\x00" + "\x01\x05\x02"
	progress = "\x01\x02\x01\x03\x03\x02\x03\x03\x01\x01"
)

// These bytes follow docs/format. Changing them takes a new format version.
var examples = map[uint8]struct{ payload, want string }{
	KindMessage:    {message, "message body"},
	KindReplicated: {message, "message body"},
	KindCaughtUp:   {message, "message body"},
	KindCopy:       {"\x20\x30" + message, "copy 48 body"},
	KindOrigin:     {"\x01\x01u\x01c", "origin"},
	KindSettle:     {"\x07\x00\x01\x02\x03\x09\x01", "settle 7 0 1 3; settle 7 3 9 10"},
	KindPurge:      {"\x80\x0e\x05", "purge 7 5"},
	KindKeptSettle: {"\x09\x00\x01" + "\x07\x00\x01\x02", "settle 7 0 1 3"},
	KindKeptPurge:  {"\x09\x0a\x05" + "\x80\x0e\x05", "purge 7 5"},
	KindRewind:     {"\x80\x0e\x20" + "\x02\x01\x02\x00\x03\x01\x09", "rewind 7 32 [{1 2 0} {6 1 9}]"},
	KindEntry:      {"\x07\x04\x02\x00" + command, "entry 7 4 2"},
	KindProgress:   {"\x07" + progress, "progress 7 3"},
	KindPrune:      {"\x07" + command, "prune 7 [{1 4}]"},
	KindInstall:    {"\x07" + progress + "\x09\x02\x04" + "\x01\x01\x02\x03\x01\x03\x01\x01" + command, "install 7 3 9"},
}

func TestEveryKindIsDecodedAsItIsEncoded(t *testing.T) {
	for kind := range 256 {
		example, known := examples[uint8(kind)]
		h, err := decode(uint8(kind), []byte(example.payload))
		if !known {
			if RoleOf(uint8(kind)) != Unknown || !errors.Is(err, ErrUndecodable) {
				t.Errorf("%s has no example", Name(uint8(kind)))
			}
			continue
		}
		if got := strings.Join(h.calls, "; "); err != nil || got != example.want || string(h.encoded) != example.payload {
			t.Errorf("%s gave %q and %v, and is encoded as %q", Name(uint8(kind)), got, err, h.encoded)
		}
	}
}

// FuzzRecordPayload reads a payload as every kind of record. What is accepted
// must survive being written and read again.
func FuzzRecordPayload(f *testing.F) {
	for _, example := range examples {
		f.Add([]byte(example.payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for kind := range examples {
			first, err := decode(kind, payload)
			if len(first.calls) > max(len(payload), 1) {
				t.Fatalf("%d bytes gave %d calls", len(payload), len(first.calls))
			}
			if err != nil || len(first.calls) == 0 {
				continue
			}
			if again, err := decode(kind, first.encoded); err != nil || !slices.Equal(first.calls, again.calls) {
				t.Fatalf("%s %q came back as %q: %v", Name(kind), first.calls, again.calls, err)
			}
		}
	})
}
