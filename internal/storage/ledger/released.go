package ledger

import (
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// These types are named by the exported API of release 0.1.

// Entry is what package multiraft hands to a state that is kept outside the store.
type Entry raftlog.Entry

// Receipt is the answer to an applied request.
type Receipt raftlog.Receipt

// Command is what a classic.Leader builds.
type Command queuemachine.Command
