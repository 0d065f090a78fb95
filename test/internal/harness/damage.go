package harness

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FlipBit damages the broker's one intact copy of body. It waits for that to
// be written, since a follower may be a moment behind.
func (b *Broker) FlipBit(body []byte) {
	b.t.Helper()
	var path string
	var offset int
	Eventually(b.t, func() error {
		found := 0
		err := filepath.WalkDir(b.DataDir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, _ := os.ReadFile(name) // a temporary file may have gone
			if at := bytes.Index(content, body); at >= 0 {
				path = name
				offset = at
				found++
			}
			return nil
		})
		if err == nil && found != 1 {
			err = fmt.Errorf("the body is in %d files of %s, want 1", found, b.Name)
		}
		return err
	})
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	Check(b.t, err)
	middle := len(body) / 2
	_, err = f.WriteAt([]byte{body[middle] ^ 4}, int64(offset+middle))
	Check(b.t, err)
	Check(b.t, f.Close())
}
