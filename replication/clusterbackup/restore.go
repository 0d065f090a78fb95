package clusterbackup

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/backup"
	"github.com/siltmq/siltmq/internal/storage/backupset"
	"github.com/siltmq/siltmq/replication/cluster"
)

// The restore
//
// # Goal
//
// The members of an empty cluster are to become those of the backup: all of them or
// none, whichever of them or ctl is lost on the way.
//
// # Steps
//
//  1. Each node receives the files of the member that it stands for, beside its own. It
//     adds the cluster's definitions under the new names, and an identity with the id
//     of a new cluster (cluster/restore.go). It is then ready, durably.
//  2. The coordinator asks whether all are ready for that id, and switches: it commits its
//     own files, and restarts with them. That is the commit of the whole restore.
//  3. It calls the other members, as at any start. A node that is ready for the id in a
//     caller's greeting switches too. So one that was down follows when it returns.
//
// Until step 2 a new attempt replaces what is staged, and after it none may. So a node
// marks itself as receiving before it asks whether any is committing, and the coordinator as
// committing before it asks whether any is receiving. At least one of them sees the other.

// Site describes this cluster as the target of a restore.
func (s *Service) Site(ctx context.Context) backupset.Site {
	site := backupset.Site{Queues: s.queues(), RestoredFrom: s.config.Cluster.RestoredFrom()}
	for _, a := range s.survey(ctx) {
		site.Nodes = append(site.Nodes, a.Name)
		if a.err != nil {
			site.Down = append(site.Down, a.Name)
		}
	}
	return site
}

func (s *Service) queues() (count int) {
	s.config.Definitions.View(func(state *meta.State) { count = state.Total(meta.KindQueue) })
	return count
}

// checkSite refuses a cluster that has queues, or a member that is down or of which check says so.
func (s *Service) checkSite(ctx context.Context, check func(*answer) error) error {
	for _, a := range s.survey(ctx) {
		if a.err != nil {
			return fmt.Errorf("node %s %s", a.Name, whyMissing(&a))
		}
		if err := check(&a); err != nil {
			return err
		}
	}
	if count := s.queues(); count > 0 {
		return refuse("this cluster is not empty: a restore would drop its queues, of which it has %d, counting deleted ones that can be undone", count)
	}
	return nil
}

// successor returns the id of the cluster that an attempt makes. No caller can choose that of an existing one.
func (s *Service) successor(attempt string) string {
	sum := sha256.Sum256([]byte(s.config.Cluster.ID() + " " + attempt))
	return base32.StdEncoding.EncodeToString(sum[:20])
}

// Stage takes step 1 for one node. body has the Restore, and then that node's part.
func (s *Service) Stage(ctx context.Context, node string, body io.Reader) error {
	restore := new(backupset.Restore)
	if err := backupset.ReadMessage(body, restore); err != nil {
		return refuse("the body does not begin with a restore: %v", err)
	}
	if !slices.ContainsFunc(s.config.Cluster.Nodes(), func(n broker.Node) bool { return n.Name == node }) {
		return refuse("the cluster has no node '%s'", node)
	}
	member, err := s.dial(ctx, node)
	if err != nil {
		return err
	}
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer member.close()
	if _, err := member.ask(order{Restore: restore}, stallLimit); err != nil {
		return err
	}
	// The node answers early if it fails, so the wait for that runs beside the copy.
	if err := member.conn.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	feeding.Go(func() {
		patience := stallLimit
		if _, err := io.Copy(patient{member.conn}, body); err != nil {
			patience = time.Second // for a reason that is already on its way
		}
		_ = member.conn.SetReadDeadline(time.Now().Add(patience)) // or else it is closed
	})
	_, err = member.hear(member.conn)
	return err
}

// receivePart follows an order for a restore, up to the last reply.
func (s *Service) receivePart(conn net.Conn, restore *backupset.Restore) error {
	definitions, identity, err := s.planPart(restore)
	if err != nil {
		return err
	}
	stage := s.config.Stage
	if err := stage.begin(&stage.state.Receiving); err != nil {
		return err
	}
	defer stage.end(&stage.state.Receiving)
	err = s.checkSite(context.Background(), func(a *answer) error {
		if a.Committing {
			return errBusy
		}
		return nil
	})
	if err == nil {
		err = stage.discard()
	}
	if err != nil {
		return err
	}
	if free, err := disk.OS.Free(string(stage.dir)); err == nil && free < restore.Bytes {
		return refuse("its part takes %d bytes, and only %d are free", restore.Bytes, free)
	}
	err = backupset.WriteMessage(patient{conn}, reply{})
	if err == nil {
		err = stage.receiveFiles(patient{conn}, restore.Bytes > 0)
	}
	if err == nil {
		err = stage.install(restore.Cut.Index, definitions, identity)
	}
	if err == nil {
		err = stage.markReady(s.successor(restore.Attempt))
	}
	if err != nil {
		return errors.Join(err, stage.discard())
	}
	s.config.Logger.Info("this node has its part of a restore", "backup", restore.Cut.ID, "bytes", restore.Bytes)
	return nil
}

// planPart checks a restore, and returns the definitions and the identity that this node is to have.
func (s *Service) planPart(restore *backupset.Restore) (definitions, identity []byte, err error) {
	if restore.Version != backupset.Version {
		return nil, nil, refuse("the restore has version %d, and this broker takes version %d", restore.Version, backupset.Version)
	}
	state, err := meta.ReadSnapshot(restore.Cut.Definitions)
	if err != nil {
		return nil, nil, refuse("%v", err)
	}
	at := slices.IndexFunc(restore.Cut.Members, func(m backupset.Member) bool { return restore.Names[m.Name] == s.config.Name })
	if at < 0 || restore.Attempt == "" || restore.Cut.Index == 0 {
		return nil, nil, refuse("the restore lacks its attempt, its index or a member for this node")
	}
	if isMissing := restore.Cut.Members[at].Missing != ""; isMissing != (restore.Bytes <= 0) {
		return nil, nil, refuse("the restore has %d bytes for this node, which does not suit its backup", restore.Bytes)
	}
	return s.config.Cluster.Successor(&cluster.Restoration{
		Cluster: s.successor(restore.Attempt), Backup: restore.Cut.ID, Definitions: state, Names: restore.Names,
		Omit:      func(o meta.Object) bool { return restore.NoLinks && isLink(o) },
		HasLedger: restore.Bytes > 0,
	})
}

// receiveFiles stores a member's backup, or with none makes an empty ledger's directory.
func (s *Stage) receiveFiles(stream io.Reader, hasFiles bool) error {
	incoming := s.dir.Incoming()
	if !hasFiles {
		return disk.OS.MkdirAll(incoming.Messages())
	}
	target, err := backup.Open(disk.OS, string(incoming))
	if err != nil {
		return err
	}
	_, err = target.Receive(stream, func(backup.Summary) {})
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	if err := incoming.Check(disk.OS); err != nil {
		return refuse("%v", err)
	}
	// Its definitions are those of a node that runs alone.
	return disk.OS.Remove(incoming.Definitions())
}

// install makes the files a member's data directory.
func (s *Stage) install(index uint64, definitions, identity []byte) error {
	incoming := s.dir.Incoming()
	log, err := meta.OpenLocal(incoming.Definitions())
	if err != nil {
		return err
	}
	if err := errors.Join(log.Restore(index, definitions), log.Close()); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, incoming.Membership(), identity)
}

// Commit takes step 2. If it succeeds, it calls committed before the node begins to restart.
func (s *Service) Commit(ctx context.Context, attempt string, committed func()) error {
	stage := s.config.Stage
	if err := stage.begin(&stage.state.Committing); err != nil {
		return err
	}
	defer stage.end(&stage.state.Committing)
	successor := s.successor(attempt)
	err := s.checkSite(ctx, func(a *answer) error {
		if a.Ready != successor || a.Receiving {
			return refuse("node %s does not have its part of this restore", a.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = stage.switchTo(successor, committed)
	return err
}
