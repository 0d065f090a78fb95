package node

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// loadSecrets reads the secret that this node proves to its cluster, and the one that it also accepts.
func (n *node) loadSecrets() error {
	cfg := &n.config
	files := cfg.ClusterSecretFile
	secret, err := disk.ReadFile(disk.OS, cfg.ClusterSecretFile)
	var alsoAccepted []byte
	if err == nil && cfg.ClusterAcceptedSecretFile != "" {
		files += " with " + cfg.ClusterAcceptedSecretFile
		alsoAccepted, err = disk.ReadFile(disk.OS, cfg.ClusterAcceptedSecretFile)
	}
	if err == nil {
		err = n.secrets.Set(secret, alsoAccepted)
	}
	if err != nil {
		return fmt.Errorf("cluster secret %s: %w", files, err)
	}
	return nil
}

// reloadSecrets reads the files again, for new connections.
func (n *node) reloadSecrets() {
	if len(n.config.ClusterPeers) == 0 {
		return
	}
	if err := n.loadSecrets(); err != nil {
		n.log.Error("keeping the old cluster secrets", "error", err)
		return
	}
	n.log.Info("reloaded the cluster secrets")
}
