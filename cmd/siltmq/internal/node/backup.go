package node

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/repair"
	"github.com/siltmq/siltmq/msgstore"
)

// sendBackup copies this node by itself.
func (n *node) sendBackup(to *backup.Sender) error {
	resizes := n.resizes()
	return n.sendFiles(to, nil, func() ([]byte, error) {
		definitions, err := n.definitionsFile(n.definitions)
		// If the copied definitions were further into a resize than the copied messages,
		// the restored shards would wait for a handover that nobody carries on.
		now := n.resizes()
		advanced := slices.ContainsFunc(resizes, func(resize string) bool { return !slices.Contains(now, resize) })
		if err == nil && advanced {
			err = errors.New("a sharded queue's resize moved on just as the backup began; try again")
		}
		return definitions, err
	})
}

// sendPart copies this node as its part of a cluster's backup.
func (n *node) sendPart(to *backup.Sender, at msgstore.Rendezvous, captured func() (meta.Log, error)) error {
	return n.sendFiles(to, at, func() ([]byte, error) {
		definitions, err := captured()
		if err != nil {
			return nil, err
		}
		return n.definitionsFile(definitions)
	})
}

// definitionsFile leaves out the cluster's roster, so that the copy cannot take the place of a member.
func (n *node) definitionsFile(definitions meta.Log) ([]byte, error) {
	return meta.Backup(definitions, n.dir.Definitions()+".backup", func(o meta.Object) bool {
		p, ok := o.(meta.Parameter)
		return ok && p.VHost == "" && p.Name == broker.MembersParameter
	})
}

// sendFiles leaves out the node's identity, for the same reason. It calls definitionsFile once the ledger's part is fixed.
func (n *node) sendFiles(to *backup.Sender, at msgstore.Rendezvous, definitionsFile func() ([]byte, error)) error {
	source := backup.Source{Node: n.config.NodeName, Taken: time.Now().UTC(), Member: n.definitions.Joined()}
	begin := func(files []msgstore.BackupFile) error {
		definitions, err := definitionsFile()
		if err != nil {
			return err
		}
		format, err := disk.ReadFile(disk.OS, n.dir.Path("FORMAT"))
		if err != nil {
			return err
		}
		source.Bytes = int64(len(format) + len(definitions))
		for _, f := range files {
			source.Bytes += f.Size
		}
		if err := to.Begin(source); err != nil {
			return err
		}
		if err := to.File("FORMAT", int64(len(format)), bytes.NewReader(format)); err != nil {
			return err
		}
		return to.File("definitions.db", int64(len(definitions)), bytes.NewReader(definitions))
	}
	return n.ledger.BackupAt(at, begin, func(f msgstore.BackupFile, content io.ReaderAt) error {
		name := path.Join("messages", f.Name)
		if err := to.File(name, f.Size, content); err != nil || f.Damage == "" {
			return err
		}
		n.log.Error("a backup holds a damaged file", "file", name, "reason", f.Damage)
		return to.Damaged(f.Damage)
	})
}

// resizes describes the handovers of all sharded queues.
func (n *node) resizes() (all []string) {
	n.definitions.View(func(s *meta.State) {
		for v := range s.VHosts() {
			for p := range s.Parameters(v.Name) {
				if p.Component == broker.HandoverComponent {
					all = append(all, fmt.Sprintf("%q %q %s", p.VHost, p.Name, p.Value))
				}
			}
		}
	})
	return all
}

// restoreBackup makes the data directory this node's own, if it is a backup.
func (n *node) restoreBackup() error {
	label, err := n.dir.Label(disk.OS)
	if label == nil {
		return err
	}
	if label.Member && len(n.config.ClusterPeers) > 0 {
		return fmt.Errorf("%s is a backup of cluster member '%s', and must not rejoin; start it without cluster-peers, or replace the member with an empty node",
			n.dir, label.Node)
	}
	n.log.Info("starting from a backup", "node", label.Node, "taken", label.Taken)
	// If the backup was copied over a used directory, that one's stamp says nothing of it.
	if err := os.RemoveAll(n.dir.Stamp()); err != nil {
		return err
	}
	if label.Member {
		if err := n.dropRaftState(); err != nil {
			return fmt.Errorf("cannot make a cluster member's backup stand alone: %w", err)
		}
	}
	return n.dir.EndBackup(disk.OS)
}

// dropRaftState rewrites the ledger with its messages and no Raft state. It may be repeated.
func (n *node) dropRaftState() error {
	dir := n.dir.Messages()
	if repair.Interrupted(dir, disk.OS) {
		kept, err := repair.Finish(dir, disk.OS, time.Now())
		n.log.Warn("an earlier start was interrupted; delete the backup's old files once you are content", "directory", kept)
		return err
	}
	definitions, err := meta.ReadLocal(n.dir.Definitions())
	if err != nil {
		return err
	}
	plan, err := repair.NewPlan(dir, repair.Options{
		FS: disk.OS, Defined: func(queue uint64) bool { return queue != 0 }, // that one is the definitions' log
		AwaitsEpoch: broker.TakingShards(definitions),
		Progress: func(pass string, size int64) func(int64) {
			n.log.Info("turning replicas into queues of this node alone", "pass", pass, "bytes", size)
			return func(int64) {}
		},
	})
	if err != nil {
		return err
	}
	if free, err := disk.OS.Free(dir); err != nil || free < plan.Space {
		return errors.Join(err, fmt.Errorf("that needs %d bytes of free space, and there are %d", plan.Space, free))
	}
	var lost int64
	for _, outlook := range plan.Queues {
		lost += outlook.Lost
	}
	kept, err := plan.Run(time.Now())
	if err != nil {
		return err
	}
	if lost > 0 || plan.Uncounted {
		n.log.Error("the backup is damaged, so its old files are kept", "lost_messages", lost, "more_may_be_lost", plan.Uncounted, "directory", kept)
		return nil
	}
	return os.RemoveAll(kept)
}
