// Package backupset is a cluster's backup as ctl keeps it: a directory with a backup of
// each member, all of one moment, and a manifest over them. It also has what ctl and a
// node say to each other about one. docs/format/backup.md describes both.
//
// # Invariants
//
//  1. The earlier backup stands until every member's part of the new one is synced.
//  2. The manifest has a checksum of itself and of every file, and no part reaches
//     the end of its stream unless all of its files match.
//  3. A backup never replaces that of another cluster, nor one that has a member which it lacks.
//
// # Goroutines and locks
//
// Target.Receive has a goroutine for each member, and waits for them. The
// directory is locked, and then each member's. Other locks are leaves.
package backupset

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/siltmq/siltmq/internal/storage/backup"
)

// Version is that of the manifest and the requests.
const Version = 1

const (
	// maxMessage has room for the definitions, or for the sums of about 10 TiB.
	maxMessage = 256 << 20
	// MaxPiece bounds one piece of a member's stream.
	MaxPiece = 1 << 20
)

// Plan says what a backup would hold if it began now.
type Plan struct {
	Cluster string   `json:"cluster"`
	Members []Member `json:"members"`
}

// Member is one node of the cluster.
type Member struct {
	Name string `json:"name"`
	// Missing says why it cannot be copied, or is empty. Lacks has the queues that then cannot be restored as they were.
	Missing string `json:"missing,omitempty"`
	Lacks   []Lack `json:"lacks,omitempty"`
}

// Lack is a classic queue of a missing member, or a quorum queue that has no majority without it.
type Lack struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Type  string `json:"type"`
}

// Request asks for a backup. Each member must be in one of its fields.
type Request struct {
	Version int                       `json:"version"`
	Nodes   map[string]backup.Request `json:"nodes"`
	Missing []string                  `json:"missing,omitempty"`
}

// Cut describes the moment that a backup is of.
type Cut struct {
	ID    string    `json:"id"`
	Taken time.Time `json:"taken"`
	Plan
	// Paused is for how long the members' logs stood still, at most.
	Paused time.Duration `json:"paused_ns"`
	// Links counts the shovels and upstreams in the Definitions, which are a snapshot as of Index.
	Links       int    `json:"links"`
	Index       uint64 `json:"index"`
	Definitions []byte `json:"definitions"`
}

// Site describes a cluster as the target of a restore.
type Site struct {
	Nodes []string `json:"nodes"`
	// Down has those of them that do not answer.
	Down   []string `json:"down,omitempty"`
	Queues int      `json:"queues"`
	// RestoredFrom is the ID of the backup that it was made from, if any.
	RestoredFrom string `json:"restored_from,omitempty"`
}

// Restore comes before each node's part of one. All of an attempt have the same fields, but for Bytes.
type Restore struct {
	Version int `json:"version"`
	// Attempt is a random text, which the commit names.
	Attempt string `json:"attempt"`
	Cut     Cut    `json:"cut"`
	// Names has the node that stands for each member.
	Names   map[string]string `json:"names"`
	NoLinks bool              `json:"no_links,omitempty"`
	// Bytes is the size of the files that follow. None do for a member that the backup lacks.
	Bytes int64 `json:"bytes"`
}

// WriteMessage sends v as JSON, after its length.
func WriteMessage(w io.Writer, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if len(text) > maxMessage {
		return fmt.Errorf("a message of %d bytes is too long", len(text))
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...))
	return err
}

// ReadMessage reverses WriteMessage, and reads no further.
func ReadMessage(r io.Reader, v any) error {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	}
	if length > maxMessage {
		return errors.New("the message is too long, or is none")
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(length))) // memory follows what has really come
	if err != nil {
		return err
	}
	if len(text) < int(length) {
		return io.ErrUnexpectedEOF
	}
	return json.Unmarshal(text, v)
}

// piece heads some bytes of one member's stream. With none it ends that stream.
type piece struct {
	// Member is a place in the Cut's Members.
	Member, Length uint32
}

// WritePiece sends data, of at most MaxPiece bytes.
func WritePiece(w io.Writer, member int, data []byte) error {
	err := binary.Write(w, binary.LittleEndian, piece{Member: uint32(member), Length: uint32(len(data))})
	if err == nil && len(data) > 0 {
		_, err = w.Write(data)
	}
	return err
}

// ReadPiece reverses WritePiece, into a buffer of MaxPiece bytes.
func ReadPiece(r io.Reader, buffer []byte) (member int, data []byte, err error) {
	var p piece
	if err := binary.Read(r, binary.LittleEndian, &p); err != nil {
		return 0, nil, err
	}
	if p.Length > MaxPiece || p.Member > MaxPiece {
		return 0, nil, errors.New("the answer is not a cluster's backup, or was damaged on its way")
	}
	data = buffer[:p.Length]
	_, err = io.ReadFull(r, data)
	return int(p.Member), data, err
}
