package node

import (
	"fmt"

	"github.com/siltmq/siltmq/broker/meta"
	"github.com/siltmq/siltmq/broker/mgmt"
	"github.com/siltmq/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/disk"
	"github.com/siltmq/siltmq/internal/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func (n *node) storeOptions() msgstore.Options {
	cfg := &n.config
	return msgstore.Options{
		SegmentSize: int64(cfg.SegmentSize), Spares: cfg.SpareSegments, KeepFree: n.diskLimit(),
		NoSync: cfg.Sync == config.SyncNever, GCThreshold: cfg.GCThreshold, GCRate: int64(cfg.GCRate),
		Compression: cfg.Compression, ColdAfter: cfg.ColdAfter, Logger: n.log,
	}
}

func (n *node) openStorage() (err error) {
	if n.definitions, err = meta.OpenLocal(n.dir.Definitions()); err != nil {
		return err
	}
	n.stops = append(n.stops, n.definitions.Close)
	n.ledger, err = ledger.Open(n.dir.Messages(), ledger.Options{
		Name: n.queueName, Store: n.storeOptions(), BeforeNewFormat: func() error { return n.dir.Upgrade(disk.OS) },
		KeepFormat: len(n.config.ClusterPeers) > 0 && !n.dir.Upgraded(disk.OS),
	})
	if err != nil {
		return err
	}
	n.stops = append(n.stops, n.ledger.Close)

	var seeded bool
	n.definitions.View(func(s *meta.State) { _, seeded = s.Parameter("", "", mgmt.ClusterIDParameter) })
	// Going on would drop every message as belonging to a deleted queue.
	if stored := len(n.ledger.Queues()); stored > 0 && !seeded {
		return fmt.Errorf("%s is missing or empty, but %d queues have stored state; restore it from a backup, or move %s away to start afresh",
			n.dir.Definitions(), stored, n.dir.Messages())
	}
	n.warnOfPlaceholderPassword()
	if n.definitions.Joined() {
		return nil
	}
	return n.seed(!seeded)
}

// queueName is slow, and only for reports of damage.
func (n *node) queueName(id uint64) string {
	name := fmt.Sprintf("#%d (deleted)", id)
	n.definitions.View(func(s *meta.State) {
		for v := range s.VHosts() {
			for q := range s.Queues(v.Name) {
				if q.ID == id && v.Name == "/" {
					name = q.Name
				} else if q.ID == id {
					name = fmt.Sprintf("%s in vhost %s", q.Name, v.Name)
				}
			}
		}
	})
	return name
}
