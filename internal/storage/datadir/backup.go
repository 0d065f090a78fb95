package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A backup changes in these steps, which docs/format/backup.md lays out:
//
//  1. New and changed files gather in the staging directory, and are synced.
//  2. The next label appears. From then on the new backup is the one that counts.
//  3. Files are removed and renamed until they match it, and it becomes the
//     label. That writes no data, and whoever comes next can repeat it.
const (
	labelName     = "BACKUP"
	nextLabelName = "BACKUP.next"
	stagingName   = "BACKUP.incoming"
)

const labelVersion = 1

// Label marks a directory as a backup from which no broker has started.
type Label struct {
	// Version is set when the label is written.
	Version int       `json:"version"`
	Node    string    `json:"node"`
	Taken   time.Time `json:"taken"`
	// Member says that the ledger holds the Raft state of a cluster member.
	Member bool `json:"cluster_member"`
	// Files are relative, with slashes. There are none until a first backup is whole.
	Files []string `json:"files"`
}

var backupFile = regexp.MustCompile(`^(FORMAT|definitions\.db|messages(/\w[\w.-]{0,99}){1,2})$`)

// CheckBackupFile refuses a name that no backup holds.
func CheckBackupFile(name string) error {
	if !backupFile.MatchString(name) {
		return fmt.Errorf("%q is not the name of a file in a backup", name)
	}
	return nil
}

// Path returns the path of a file that a Label names.
func (d Dir) Path(name string) string { return filepath.Join(string(d), filepath.FromSlash(name)) }

// Staged returns where the next version of such a file waits for CommitBackup.
func (d Dir) Staged(name string) string {
	return filepath.Join(d.Path(stagingName), strings.ReplaceAll(name, "/", "+"))
}

// Label returns nil if the directory is not a backup.
func (d Dir) Label(files disk.FS) (*Label, error) { return d.readLabel(files, labelName) }

func (d Dir) readLabel(files disk.FS, name string) (*Label, error) {
	text, err := disk.ReadFile(files, d.Path(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	label := new(Label)
	if err == nil {
		err = json.Unmarshal(text, label)
	}
	if label.Version > labelVersion { // even if other fields did not decode
		return nil, fmt.Errorf("%s has format %d, which is newer than this release reads (%d)", d.Path(name), label.Version, labelVersion)
	}
	for i := 0; err == nil && i < len(label.Files); i++ {
		err = CheckBackupFile(label.Files[i])
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", d.Path(name), err)
	}
	return label, nil
}

func (d Dir) writeLabel(files disk.FS, name string, label *Label) error {
	label.Version = labelVersion
	text, _ := json.MarshalIndent(label, "", "  ") // it always encodes
	return disk.WriteFile(files, d.Path(name), append(text, '\n'))
}

// checkBackup refuses a backup that is not whole.
func (d Dir) checkBackup(files disk.FS) error {
	next, err := d.readLabel(files, nextLabelName)
	if err != nil {
		return err
	}
	if next != nil {
		lock, err := d.Lock(files)
		if err != nil {
			return fmt.Errorf("a backup has yet to move its files into place: %w", err)
		}
		_ = lock.Close() // taking it has moved them
	}
	label, err := d.Label(files)
	if label != nil && len(label.Files) == 0 {
		return fmt.Errorf("%s holds an incomplete backup, which was interrupted or is still running; run \"siltmq ctl backup\" again", d)
	}
	return err
}

// Contents lists the files in the directory, but for those of locking and labelling.
func (d Dir) Contents(files disk.FS) ([]string, error) {
	own := []string{LockName, "lost+found", stagingName, labelName, labelName + ".tmp", nextLabelName, nextLabelName + ".tmp"}
	var names []string
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		entries, err := files.List(d.Path(folders[0]))
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			switch name := path.Join(folders[0], e.Name); {
			case slices.Contains(own, name):
			case e.IsDir && (name == "messages" || folders[0] == "messages"):
				folders = append(folders, name)
			default:
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// BeginBackup readies a locked directory for staged files. isFirst labels it as incomplete.
func (d Dir) BeginBackup(files disk.FS, isFirst bool) error {
	if isFirst {
		if err := d.writeLabel(files, labelName, &Label{}); err != nil {
			return err
		}
	}
	if err := d.DiscardStaged(files); err != nil {
		return err
	}
	return files.MkdirAll(d.Path(stagingName))
}

// DiscardStaged removes what a backup has staged, unless it has committed that.
func (d Dir) DiscardStaged(files disk.FS) error {
	if next, err := d.readLabel(files, nextLabelName); next != nil || err != nil {
		return err
	}
	staging := d.Path(stagingName)
	entries, err := files.List(staging)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		err = errors.Join(err, files.Remove(filepath.Join(staging, e.Name)))
	}
	if err == nil {
		err = files.SyncDir(staging)
	}
	if err != nil {
		return err
	}
	return files.Remove(staging)
}

// PrepareBackup makes the staged files durable, so that CommitBackup may follow even after a crash.
func (d Dir) PrepareBackup(files disk.FS, label *Label) error {
	if err := d.makeFolders(files, label.Files); err != nil {
		return err
	}
	return files.SyncDir(d.Path(stagingName))
}

// CommitBackup makes the directory hold just the label's files, taking those
// that are staged, and synced, over those that are there.
func (d Dir) CommitBackup(files disk.FS, label *Label) error {
	if err := d.PrepareBackup(files, label); err != nil {
		return err
	}
	if err := d.writeLabel(files, nextLabelName, label); err != nil {
		return err
	}
	return d.finishBackup(files)
}

// makeFolders also refuses a file that has a folder's name, since after the
// commit its rename would fail for good.
func (d Dir) makeFolders(files disk.FS, names []string) error {
	for _, folder := range foldersOf(names) {
		if err := files.MkdirAll(d.Path(folder)); err != nil {
			return err
		}
	}
	entries, err := files.List(d.Messages())
	for _, e := range entries {
		if name := path.Join("messages", e.Name); e.IsDir && slices.Contains(names, name) {
			return fmt.Errorf("the backup has a file %s, where %s has a folder", name, d)
		}
	}
	return err
}

func foldersOf(names []string) []string {
	folders := []string{"messages/segments", "messages/index"}
	for _, name := range names {
		if folder := path.Dir(name); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// finishBackup takes the last step of a committed backup, if there is one. It needs the lock.
func (d Dir) finishBackup(files disk.FS) error {
	next, err := d.readLabel(files, nextLabelName)
	if next == nil {
		return err
	}
	old, err := d.Label(files)
	if err != nil {
		return err
	}
	// Whoever wrote the next label may have died before it was durable.
	if err := files.SyncDir(string(d)); err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, name := range next.Files {
		wanted[name] = true
		if err := files.Rename(d.Staged(name), d.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var before []string
	if old != nil {
		before = old.Files
	}
	for _, name := range before {
		if wanted[name] {
			continue
		}
		if err := files.Remove(d.Path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, folder := range append(foldersOf(slices.Concat(before, next.Files)), stagingName) {
		if err := files.SyncDir(d.Path(folder)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := files.Rename(d.Path(nextLabelName), d.Path(labelName)); err != nil {
		return err
	}
	if err := files.SyncDir(string(d)); err != nil {
		return err
	}
	return d.DiscardStaged(files)
}

// EndBackup makes a locked backup an ordinary data directory, which no later backup overwrites.
func (d Dir) EndBackup(files disk.FS) error {
	if err := d.DiscardStaged(files); err != nil {
		return err
	}
	if err := files.Remove(d.Path(labelName)); err != nil {
		return err
	}
	return files.SyncDir(string(d))
}
