package backupset

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

const (
	manifestName     = "CLUSTER"
	nextManifestName = "CLUSTER.next"
	partPrefix       = "node-"
)

// manifest lists a backup.
type manifest struct {
	Cut
	// Parts has one for each member that is not missing, by name.
	Parts map[string]part `json:"parts"`
}

// part is one member's files.
type part struct {
	// Taken is as in its label.
	Taken time.Time       `json:"taken"`
	Files map[string]file `json:"files"`
}

type file struct {
	Size int64  `json:"size"`
	Sum  string `json:"sum"`
}

func fileOf(held backup.Held) file { return file{Size: held.Size, Sum: sumOf(held.Sums)} }

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (p *part) names() []string { return slices.Sorted(maps.Keys(p.Files)) }

// sealed is a manifest's file.
type sealed struct {
	Version int             `json:"version"`
	Sum     string          `json:"sum"`
	Backup  json.RawMessage `json:"backup"`
}

// directory is where a backup is kept.
type directory struct {
	files disk.FS
	path  string
}

func (d directory) pathOf(name string) string { return filepath.Join(d.path, name) }

func (d directory) partOf(member string) datadir.Dir {
	return datadir.Dir(d.pathOf(partPrefix + url.PathEscape(member)))
}

// open locks the directory, and finishes a backup that was interrupted after its commit.
// It returns the manifest, which is nil until a first backup is whole.
func (d directory) open() (io.Closer, *manifest, error) {
	if _, err := d.files.List(d.path); err != nil { // or Lock would make a file of that name
		return nil, nil, err
	}
	lock, err := d.files.Lock(d.path)
	if errors.Is(err, disk.ErrLocked) {
		return nil, nil, fmt.Errorf("%s is in use by another backup or restore", d.path)
	}
	if err != nil {
		return nil, nil, err
	}
	var m *manifest
	if err = d.finish(); err == nil {
		m, err = d.read(manifestName)
	}
	if err != nil {
		return nil, nil, errors.Join(err, lock.Close())
	}
	return lock, m, nil
}

// read returns nil if there is no such manifest.
func (d directory) read(name string) (*manifest, error) {
	text, err := disk.ReadFile(d.files, d.pathOf(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var s sealed
	err = json.Unmarshal(text, &s)
	if s.Version > Version {
		return nil, fmt.Errorf("%s has format %d, which is newer than this release reads (%d)", d.pathOf(name), s.Version, Version)
	}
	m := new(manifest)
	if err != nil || s.Sum != sumOf(s.Backup) || json.Unmarshal(s.Backup, m) != nil {
		return nil, fmt.Errorf("%s is damaged or was altered", d.pathOf(name))
	}
	for _, p := range m.Parts {
		for name := range p.Files {
			if err := datadir.CheckBackupFile(name); err != nil {
				return nil, err
			}
		}
	}
	return m, nil
}

// commit makes m the backup that counts. Its parts must be staged.
func (d directory) commit(m *manifest) error {
	body, _ := json.Marshal(m) // both always encode
	text, _ := json.Marshal(sealed{Version: Version, Sum: sumOf(body), Backup: body})
	return disk.WriteFile(d.files, d.pathOf(nextManifestName), append(text, '\n'))
}

// finish moves the parts of a committed backup into place, if there is one. It may be repeated.
func (d directory) finish() error {
	next, err := d.read(nextManifestName)
	if next == nil {
		return err
	}
	// Whoever wrote it may have died before it was durable.
	if err := d.files.SyncDir(d.path); err != nil {
		return err
	}
	wanted := map[datadir.Dir]bool{}
	for member, p := range next.Parts {
		wanted[d.partOf(member)] = true
		if err := d.finishPart(member, &p); err != nil {
			return fmt.Errorf("moving the files of node %s into place: %w", member, err)
		}
	}
	entries, err := d.files.List(d.path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if dir := datadir.Dir(d.pathOf(e.Name)); isPart(e) && !wanted[dir] {
			if err := d.removeFormerMember(dir); err != nil {
				return err
			}
		}
	}
	if err := d.files.Rename(d.pathOf(nextManifestName), d.pathOf(manifestName)); err != nil {
		return err
	}
	return d.files.SyncDir(d.path)
}

func isPart(e disk.Entry) bool { return e.IsDir && strings.HasPrefix(e.Name, partPrefix) }

func (d directory) finishPart(member string, p *part) error {
	dir := d.partOf(member)
	lock, err := dir.Lock(d.files) // it finishes a part that was committed itself
	if err != nil {
		return err
	}
	defer lock.Close()
	label, err := dir.Label(d.files)
	if err != nil {
		return err
	}
	if label != nil && label.Taken.Equal(p.Taken) {
		return d.files.SyncDir(string(dir))
	}
	return dir.CommitBackup(d.files, &datadir.Label{Node: member, Taken: p.Taken, Member: true, Files: p.names()})
}

// removeFormerMember spares a directory that has no label, since a broker may have served from it.
func (d directory) removeFormerMember(dir datadir.Dir) error {
	if label, err := dir.Label(d.files); label == nil {
		return err
	}
	// The label goes last of what is large, so that a crash leaves little behind.
	if err := datadir.RemoveTree(d.files, dir.Messages()); err != nil {
		return err
	}
	return datadir.RemoveTree(d.files, string(dir))
}
