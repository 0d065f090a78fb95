package inspect

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/msgstore"
)

// asidePrefix starts the name of the directory in which a repair leaves the old store. The time follows.
const asidePrefix = "messages.damaged-"

// site is what a command was pointed at: a data directory, or something that was set aside in one.
type site struct {
	dir datadir.Dir
	// messages is the store's directory.
	messages string
	// aside says that no broker uses what is read.
	aside bool
	// loose, unless it is nil, has the only files of the log to read. No index knows them.
	loose []string
}

var logFileName = regexp.MustCompile(`^(\d{12})(?:\.seg|-(\d{12})\.pack)(\.\d+)?$`)

// logFileNamed describes a segment or a pack by its path. One that was set aside may have a number after its name.
func logFileNamed(path string) (file msgstore.SegmentInfo, ok bool) {
	parts := logFileName.FindStringSubmatch(filepath.Base(path))
	if parts == nil {
		return file, false
	}
	file.First, _ = strconv.ParseUint(parts[1], 10, 64) // they are digits
	file.Last = file.First
	file.Packed = parts[2] != ""
	if file.Packed {
		file.Last, _ = strconv.ParseUint(parts[2], 10, 64)
	}
	return file, true
}

// locate refuses what is neither a data directory nor set aside.
func (in *Inspector) locate() (site, error) {
	s, isAside, err := in.locateAside()
	if isAside || err != nil {
		return s, err
	}
	_, err = in.checkDir()
	return in.ownSite(), err
}

func (in *Inspector) ownSite() site { return site{dir: in.data(), messages: in.data().Messages()} }

func (in *Inspector) locateAside() (s site, found bool, err error) {
	path, err := filepath.Abs(in.Dir)
	if err != nil {
		return s, false, err
	}
	info, err := os.Stat(path)
	if _, isData := os.Stat(in.data().Path(datadir.FormatName)); err != nil || isData == nil {
		return s, false, nil //nolint:nilerr // checkDir explains it
	}
	_, isLog := logFileNamed(path)
	switch {
	case info.IsDir() && strings.HasPrefix(filepath.Base(path), asidePrefix):
		s.messages = path
	case info.IsDir() && filepath.Base(path) == "damaged":
		s.messages = filepath.Dir(path)
		s.loose, err = looseIn(path)
	case !info.IsDir() && isLog:
		s.messages = filepath.Dir(filepath.Dir(path))
		s.loose = []string{path}
	default:
		return s, false, nil
	}
	s.dir = datadir.Dir(filepath.Dir(s.messages))
	s.aside = true
	return s, true, err
}

func looseIn(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if _, ok := logFileNamed(e.Name()); ok {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	if err == nil && paths == nil {
		err = fmt.Errorf("no file has been set aside in %s yet; those that are marked there are still part of the store", dir)
	}
	return paths, err
}

// replacedDefinitions returns the file that the repair which set the store aside replaced, if it did.
func (s *site) replacedDefinitions() (path string, found bool) {
	stamp, isRepairs := strings.CutPrefix(filepath.Base(s.messages), asidePrefix)
	entries, _ := os.ReadDir(string(s.dir)) // without it, the current file has to do
	prefix := filepath.Base(s.dir.Definitions()) + ".replaced-" + strings.TrimSuffix(stamp, "Z")
	for _, e := range entries {
		if isRepairs && strings.HasPrefix(e.Name(), prefix) {
			return s.dir.Path(e.Name()), true
		}
	}
	return "", false
}

// relative shortens a path to its part within the data directory.
func (s *site) relative(path string) string {
	if short, err := filepath.Rel(string(s.dir), path); err == nil {
		return short
	}
	return path
}
