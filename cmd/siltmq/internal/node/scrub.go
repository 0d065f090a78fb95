package node

import (
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/scrub"
)

// startScrub keeps the progress among the store's files, so that it goes wherever a repair moves those.
func (n *node) startScrub() {
	n.scrubber = scrub.Start(n.ledger, scrub.Options{
		Interval: n.config.ScrubInterval, Rate: int64(n.config.ScrubRate),
		FS: disk.OS, Path: filepath.Join(n.dir.Messages(), "scrub.json"), Name: n.queueName, Logger: n.log,
	})
	n.onClose(n.scrubber.Close)
}
