package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const identityVersion = 1

// identity is the content of the identity file.
type identity struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	Token   string `json:"token"`
	// ID is zero until a join has succeeded. Roster is as it was then.
	ID     uint64  `json:"id"`
	Roster *roster `json:"roster,omitempty"`
	// Former is the id that the node gave up with its Raft state, until it has joined anew.
	Former uint64 `json:"former,omitempty"`
	// Fence is from the last forced recovery that the node survived, and Dismissed says that it is out.
	Fence     *fence     `json:"fence,omitempty"`
	Dismissed *dismissal `json:"dismissed,omitempty"`
	// Restored is set if the directory was filled from a cluster's backup.
	Restored *restored `json:"restored,omitempty"`
}

func (c *Cluster) saveIdentity(id identity) error {
	id.Version = identityVersion
	encoded, _ := json.MarshalIndent(id, "", "  ") // it always encodes
	if err := c.writeIdentityFile(append(encoded, '\n')); err != nil {
		return err
	}
	c.identity.Store(&id)
	return nil
}

// writeIdentityFile needs no room unless the content changes, so that a member starts on a full disk.
func (c *Cluster) writeIdentityFile(content []byte) error {
	files := c.config.FS
	path := c.config.IdentityFile
	if stored, err := disk.ReadFile(files, path); err == nil && bytes.Equal(stored, content) {
		return files.SyncDir(filepath.Dir(path)) // a run that was killed may not have synced its name
	}
	return disk.WriteFile(files, path, content)
}

func (c *Cluster) loadIdentity() (id identity, err error) {
	encoded, err := disk.ReadFile(c.config.FS, c.config.IdentityFile)
	if errors.Is(err, fs.ErrNotExist) {
		if c.config.Definitions.Joined() {
			return id, fmt.Errorf("%s is missing from a cluster member's data directory; empty the directory to join afresh", c.config.IdentityFile)
		}
		return identity{Name: c.config.Name, Token: rand.Text()}, nil
	}
	if err == nil {
		err = json.Unmarshal(encoded, &id)
	}
	if id.Version > identityVersion { // even if other fields did not decode
		return id, fmt.Errorf("%s has format %d, which is newer than this release reads (%d)", c.config.IdentityFile, id.Version, identityVersion)
	}
	if err != nil {
		return id, fmt.Errorf("reading %s: %w", c.config.IdentityFile, err)
	}
	if id.Name != c.config.Name {
		return id, fmt.Errorf("the data directory belongs to node '%s', not '%s'", id.Name, c.config.Name)
	}
	return id, nil
}

// amendIdentity stores a change to the identity file. Release 0.1 would overlook a
// fence or a dismissal, so this first raises the directory's format beyond it.
func (c *Cluster) amendIdentity(change func(*identity) error) error {
	c.amending.Lock()
	defer c.amending.Unlock()
	id := *c.identity.Load()
	if err := change(&id); err != nil {
		return err
	}
	if err := c.config.Ledger.UseNewFormat(); err != nil {
		return err
	}
	return c.saveIdentity(id)
}
