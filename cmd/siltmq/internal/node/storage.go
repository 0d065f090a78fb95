package node

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/broker/mgmt"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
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

// withReserve lets a deletion through on a full disk. The definitions are opened before the store.
func (n *node) withReserve(write func() error) error {
	if n.ledger == nil {
		return write()
	}
	return n.ledger.Store().WithReserve(write)
}

func (n *node) openStorage() (err error) {
	n.definitions, err = meta.OpenLocalWithReserve(n.dir.Definitions(), n.withReserve)
	if errors.Is(err, meta.ErrDamaged) {
		return fmt.Errorf("%w; put a copy from a backup in its place if there is one, and run \"siltmq inspect repair %s\"", err, n.dir)
	} else if err != nil {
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

	if err := n.checkClaims(); err != nil {
		return err
	}
	n.warnOfPlaceholderPassword()
	if n.definitions.Joined() {
		return nil
	}
	var seeded bool
	n.definitions.View(func(s *meta.State) { _, seeded = s.Parameter("", "", mgmt.ClusterIDParameter) })
	return n.seed(!seeded)
}

// queueName is for reports of damage.
func (n *node) queueName(id uint64) string {
	var q meta.Queue
	var defined bool
	n.definitions.View(func(s *meta.State) { q, defined = s.QueueByID(id) })
	switch {
	case !defined:
		return fmt.Sprintf("#%d (deleted)", id)
	case q.VHost == "/":
		return q.Name
	}
	return fmt.Sprintf("%s in vhost %s", q.Name, q.VHost)
}
