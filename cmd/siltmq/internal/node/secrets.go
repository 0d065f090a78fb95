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

// followSecrets loads the secrets, and again whenever their files change. That is safe
// because open connections stay, and each step of a change of secret works beside the one before.
func (n *node) followSecrets() error {
	n.secretFiles = newReloader(func() {
		if err := n.loadSecrets(); err != nil {
			n.log.Error("keeping the old cluster secrets", "error", err)
		} else {
			n.log.Info("reloaded the cluster secrets")
		}
	}, n.config.ClusterSecretFile, n.config.ClusterAcceptedSecretFile)
	if err := n.loadSecrets(); err != nil {
		return err
	}
	n.keepPolling(n.secretFiles)
	return nil
}

// reloadSecrets reads the files again, for new connections.
func (n *node) reloadSecrets() {
	if n.secretFiles != nil {
		n.secretFiles.force()
	}
}
