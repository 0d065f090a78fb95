package node

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/siltmq/siltmq/broker/mgmt"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/replication/clusterbackup"
)

// errRestored ends a run whose data a restore has replaced.
var errRestored = errors.New("a restore was committed")

// Run serves until ctx ends or the store fails. Each signal on reload has the
// certificates and the cluster's secrets read again.
func Run(ctx context.Context, cfg config.Config, log *slog.Logger, reload <-chan os.Signal) error {
	for {
		life, end := context.WithCancelCause(ctx)
		restart := func() { end(errRestored) }
		err := runOnce(life, cfg, log, reload, restart)
		end(nil)
		if err != nil || ctx.Err() != nil || !errors.Is(context.Cause(life), errRestored) {
			return err
		}
	}
}

// offerClusterBackups lets a member take part in its cluster's backups and restores.
func (n *node) offerClusterBackups(api *mgmt.Config) {
	if n.broker.Cluster() == nil {
		return
	}
	api.ClusterBackups = clusterbackup.New(clusterbackup.Config{
		Name: n.config.NodeName, Cluster: n.cluster, Broker: n.broker, Definitions: n.definitions,
		Stage: n.stage, Send: n.sendPart, Logger: n.log,
	})
}
