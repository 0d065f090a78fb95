package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// ErrCutOff reports a stream that stopped before its end.
var ErrCutOff = errors.New("the broker's answer broke off")

// ErrEarlierIsBetter reports a damaged file of which the earlier backup has another version.
var ErrEarlierIsBetter = errors.New("the earlier backup may have it intact, and was left as it is; back up to another directory")

// The damaged files that are listed, and the text of each, are bounded. All are counted.
const (
	maxDamageListed = 100
	maxDamageText   = 1000
)

var errMalformed = errors.New("the answer is not a backup, or was damaged on its way")

// Summary says how far a backup has come.
type Summary struct {
	Source
	Files  int   `json:"files"`
	Copied int64 `json:"bytes_copied"`
	Reused int64 `json:"bytes_reused"`
	// DamagedFiles are damaged at the source, and so in the backup. Damage lists the first.
	DamagedFiles int      `json:"damaged_files"`
	Damage       []Damage `json:"damage,omitempty"`
}

// Damage is the first fault in one file.
type Damage struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

type receiver struct {
	*Target
	Summary
	names []string
	seen  map[string]bool
	// name is the file under way, of which size bytes are accounted for. It is
	// staged only once it differs from the earlier one.
	name   string
	size   int64
	staged disk.File
	// replaces says that it differs from the earlier one other than by growing.
	replaces bool
}

// Receive stores the stream that answers the Request, and commits it if it is whole.
func (t *Target) Receive(stream io.Reader, progress func(Summary)) (Summary, error) {
	r, err := t.receive(stream, progress)
	if err == nil {
		err = t.dir.CommitBackup(t.files, r.label())
	}
	return r.Summary, err
}

// Stage is Receive without the commit, for a backup that is one part of several. It
// returns the label to commit, and the sums of the files as they will then be.
func (t *Target) Stage(stream io.Reader, progress func(Summary)) (Summary, *datadir.Label, map[string]Held, error) {
	r, err := t.receive(stream, progress)
	if err != nil {
		return r.Summary, nil, nil, err
	}
	sums := map[string]Held{}
	for _, name := range r.names {
		sums[name], err = t.sums(t.dir.Staged(name), func(int) {})
		if errors.Is(err, fs.ErrNotExist) { // it is unchanged
			sums[name] = t.held[name]
		} else if err != nil {
			return r.Summary, nil, nil, err
		}
	}
	label := r.label()
	return r.Summary, label, sums, t.dir.PrepareBackup(t.files, label)
}

func (r *receiver) label() *datadir.Label {
	return &datadir.Label{Node: r.Node, Taken: r.Taken, Member: r.Member, Files: r.names}
}

func (t *Target) receive(stream io.Reader, progress func(Summary)) (*receiver, error) {
	r := &receiver{Target: t, seen: map[string]bool{}}
	err := r.read(bufio.NewReader(stream), progress)
	if r.staged != nil {
		_ = r.staged.Close() // it is left only by a failure
	}
	return r, err
}

func (r *receiver) read(stream io.Reader, progress func(Summary)) error {
	sum := sha256.New()
	header := make([]byte, headerSize)
	var payloads buffer
	for first := true; ; first = false {
		if _, err := io.ReadFull(stream, header); err != nil {
			return fmt.Errorf("%w: %w", ErrCutOff, err)
		}
		kind := header[0]
		length := int64(binary.LittleEndian.Uint32(header[1:]))
		if length > chunkSize || first != (kind == frameBegin) {
			return errMalformed
		}
		var payload []byte
		if kind != frameKeep {
			payload = payloads.sized(length)
		}
		if _, err := io.ReadFull(stream, payload); err != nil {
			return fmt.Errorf("%w: %w", ErrCutOff, err)
		}
		if kind == frameEnd {
			if !bytes.Equal(payload, sum.Sum(nil)) || r.Copied+r.Reused != r.Bytes || r.name == "" {
				return errMalformed
			}
			return r.endFile()
		}
		sum.Write(header)
		sum.Write(payload)
		if err := r.take(kind, length, payload); err != nil {
			return err
		}
		progress(r.Summary)
	}
}

// take handles any frame but the last. It refuses one that is out of place.
func (r *receiver) take(kind byte, length int64, payload []byte) error {
	switch kind {
	case frameBegin:
		if err := json.Unmarshal(payload, &r.Source); err != nil {
			return errMalformed
		}
		return nil
	case frameError:
		return fmt.Errorf("the broker gave up: %s", payload)
	case frameFile:
		return r.beginFile(string(payload))
	}
	inFile := r.name != ""
	fits := r.Copied+r.Reused+length <= r.Bytes
	switch {
	case inFile && kind == frameDamage:
		return r.noteDamage(string(payload[:min(len(payload), maxDamageText)]))
	case inFile && fits && kind == frameKeep:
		return r.keep(length)
	case inFile && fits && kind == frameData:
		return r.write(payload)
	}
	return errMalformed
}

func (r *receiver) beginFile(name string) error {
	if r.seen[name] {
		return errMalformed
	}
	if err := errors.Join(r.endFile(), datadir.CheckBackupFile(name)); err != nil {
		return err
	}
	r.name = name
	r.size = 0
	r.replaces = false
	r.names = append(r.names, name)
	r.seen[name] = true
	r.Files++
	return nil
}

// keep takes the file's next bytes from the earlier backup.
func (r *receiver) keep(length int64) error {
	if r.size+length > r.held[r.name].Size {
		return errMalformed
	}
	r.size += length
	r.Reused += length
	if r.staged == nil {
		return nil
	}
	return r.carryOver(r.size - length)
}

// write takes the file's next bytes from the stream.
func (r *receiver) write(data []byte) error {
	if err := r.stage(); err != nil {
		return err
	}
	r.replaces = r.replaces || r.size < r.held[r.name].Size
	_, err := r.staged.WriteAt(data, r.size)
	r.size += int64(len(data))
	r.Copied += int64(len(data))
	return err
}

func (r *receiver) noteDamage(reason string) error {
	if r.replaces || r.size < r.held[r.name].Size {
		return fmt.Errorf("the node's %s is damaged (%s): %w", r.name, reason, ErrEarlierIsBetter)
	}
	r.DamagedFiles++
	if len(r.Damage) < maxDamageListed {
		r.Damage = append(r.Damage, Damage{File: r.name, Reason: reason})
	}
	return nil
}

func (r *receiver) stage() error {
	if r.staged != nil {
		return nil
	}
	f, err := r.files.Create(r.dir.Staged(r.name))
	if err != nil {
		return err
	}
	r.staged = f
	return r.carryOver(0)
}

// carryOver fills the staged file from the earlier one, from offset up to size.
func (r *receiver) carryOver(offset int64) error {
	if offset == r.size {
		return nil
	}
	f, err := r.files.Open(r.dir.Path(r.name))
	if err != nil {
		return err
	}
	defer f.Close()
	length := r.size - offset
	n, err := io.CopyBuffer(io.NewOffsetWriter(r.staged, offset), io.NewSectionReader(f, offset, length), r.chunk.sized(length))
	if err == nil && n < length {
		err = fmt.Errorf("%s shrank during the backup", r.dir.Path(r.name))
	}
	return err
}

func (r *receiver) endFile() error {
	earlier, existed := r.held[r.name]
	unchanged := existed && r.staged == nil && r.size == earlier.Size
	if r.name == "" || unchanged {
		return nil
	}
	if err := r.stage(); err != nil {
		return err
	}
	f := r.staged
	r.staged = nil
	return errors.Join(f.Sync(), f.Close())
}
