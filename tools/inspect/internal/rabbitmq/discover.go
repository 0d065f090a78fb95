package rabbitmq

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// Discover returns the directories of the nodes that a user may mean by the root
// of files: that itself, or else those in it or in its "mnesia".
func Discover(files fs.FS) (dirs []string) {
	for _, pattern := range []string{".", "*", "mnesia/*"} {
		matches, _ := fs.Glob(files, path.Join(pattern, vhostsDir)) // the patterns are valid
		for _, match := range matches {
			dirs = append(dirs, path.Dir(path.Dir(match)))
		}
		if len(dirs) > 0 {
			break
		}
	}
	return dirs
}

// RunningProcess returns the id of an Erlang process that has the node's files
// open, or 0. RabbitMQ takes no lock, so this looks in /proc: it finds only
// processes on Linux that this user may examine.
func (n *Node) RunningProcess() (pid int) {
	var held []fs.FileInfo
	for _, host := range n.vhosts {
		if info, err := fs.Stat(n.files, host.dir+"/recovery.dets"); err == nil {
			held = append(held, info)
		}
	}
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		command, err := os.ReadFile(process + "/comm")
		if err == nil && strings.HasPrefix(string(command), "beam") && holdsAny(process, held) {
			pid, _ = strconv.Atoi(path.Base(process))
			return pid
		}
	}
	return 0
}

// holdsAny compares files and not paths, which differ within a container.
func holdsAny(process string, files []fs.FileInfo) bool {
	descriptors, _ := filepath.Glob(process + "/fd/*") // the pattern is valid
	for _, descriptor := range descriptors {
		open, err := os.Stat(descriptor)
		for _, file := range files {
			if err == nil && os.SameFile(open, file) {
				return true
			}
		}
	}
	return false
}
