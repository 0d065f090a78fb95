package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// checkClaims reports the stored messages that the definitions do not account for.
func (v *verifier) checkClaims(l *ledger.Ledger) {
	v.stored = l.Contents()
	v.found = v.names.Compare(v.stored)
	if v.found.Rejoining {
		return
	}
	before := v.FaultCount
	file := v.data().Definitions()
	if v.found.Problem != "" && v.names.unreadable == nil {
		v.report(file, 0, "it "+v.found.Problem)
	}
	for _, stored := range v.found.Orphaned {
		v.report(file, 0, "no definition claims its "+counted(stored.Messages, "message"), stored.ID)
	}
	for _, stored := range v.found.Unsure {
		v.report(file, 0, "no definition claims its "+counted(stored.Messages, "message")+"; release 0.1 may have deleted it just before a crash", stored.ID)
	}
	v.definitionFaults += v.FaultCount - before
}

// mustRewrite reports whether a repair has to copy the messages into a fresh
// ledger, or can do with new definitions.
func (v *verifier) mustRewrite() bool {
	isMember := slices.ContainsFunc(v.stored, func(stored ledger.Contents) bool { return stored.ID == definitionsID })
	unfit := func(stored ledger.Contents) bool { return stored.Replicated || stored.Expiring }
	return v.FaultCount > v.definitionFaults || isMember || slices.ContainsFunc(v.found.Orphaned, unfit) || slices.ContainsFunc(v.found.Unsure, unfit)
}

// adopt replaces the definitions with ones that have the adopted
// queues too. It returns where it kept the old file, if there was one. Until its last
// step the old definitions stand, so after a crash start-up still refuses.
func (v *verifier) adopt(adopted []queueName, lastStored uint64, now time.Time) (kept string, err error) {
	var ids []uint64
	for _, q := range adopted {
		ids = append(ids, q.ID)
	}
	path := v.data().Definitions()
	file, err := v.names.Adopt(path+".new", ids, lastStored)
	if err != nil {
		return "", err
	}
	suffix := ".replaced-" + now.UTC().Format("20060102T150405.000Z")
	// A link needs no read of a file that may be damaged, and no room.
	if err := os.Link(path, path+suffix); err == nil {
		kept = path + suffix
	} else if !errors.Is(err, fs.ErrNotExist) {
		kept = path + suffix
		if err := disk.OS.Rename(path, kept); err != nil { // the file system has no links
			return "", fmt.Errorf("cannot set the old definitions aside: %w", err)
		}
	}
	// Without its Raft state and its cluster's definitions, the node is a member no more.
	membership := v.data().Membership()
	if err := disk.OS.Rename(membership, membership+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err := disk.OS.SyncDir(v.Dir); err != nil {
		return "", err
	}
	return kept, disk.WriteFile(disk.OS, path, file)
}

func (p *page) adoption(plan *repairPlan) {
	if n := int64(len(plan.Adopted)); n > 0 {
		p.line("What no definition claims goes to %s in vhost %q, where administrators can read it and no message expires.", counted(n, "new queue"), claims.VHost)
	}
	if plan.LeavesCluster {
		p.line("This node stops being a cluster member. Start it without cluster-peers to take its messages out, and give the cluster an empty node.")
	}
}
