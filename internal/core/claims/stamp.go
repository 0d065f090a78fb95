package claims

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/datadir"
)

// idMargin is how many queue ids are skipped when the definitions were replaced.
// The file that they replace may have given out ids that never stored anything.
const idMargin = 1 << 16

// Stamp is the data directory's own note of the definitions that it last
// started with. It is written after them, so a crash leaves it behind, never ahead.
type Stamp struct {
	ID          string `json:"id"`
	Starts      uint64 `json:"starts"`
	LastQueueID uint64 `json:"last_queue_id"`
}

// ReadStamp returns an empty stamp if there is none, as in a backup, or if it is damaged.
func ReadStamp(files disk.FS, dir datadir.Dir) (stamp Stamp, err error) {
	text, err := disk.ReadFile(files, dir.Stamp())
	if errors.Is(err, fs.ErrNotExist) {
		return Stamp{}, nil
	}
	if err != nil {
		return Stamp{}, err
	}
	if err := json.Unmarshal(text, &stamp); err != nil {
		return Stamp{}, nil //nolint:nilerr // a damaged stamp counts as none
	}
	return stamp, nil
}

// Write replaces the directory's stamp.
func (s Stamp) Write(files disk.FS, dir datadir.Dir) error {
	text, _ := json.Marshal(s) // it always encodes
	return disk.WriteFile(files, dir.Stamp(), append(text, '\n'))
}

// Next returns the stamp under which the directory goes on with these definitions.
// lastStored is the highest id in the ledger. A new queue that got one of its ids
// would inherit what is stored under it.
func (c Claims) Next(lastStored uint64) Stamp {
	next := Stamp{
		ID:          cmp.Or(c.stamp.ID, c.lineage.ID, rand.Text()),
		Starts:      max(c.stamp.Starts, c.lineage.Starts) + 1,
		LastQueueID: max(c.stamp.LastQueueID, c.lineage.LastQueueID, lastStored),
	}
	if c.Standing != Current && lastStored > 0 {
		next.LastQueueID += idMargin
	}
	return next
}
