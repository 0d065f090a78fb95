package mgmt

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	// maxSegmentRows bounds the answer. Past it, neighbours are added together.
	maxSegmentRows = 4096
	maxHolders     = 20
)

// StoreStatus is the message store at one moment.
type StoreStatus struct {
	Options  msgstore.Options
	Stats    msgstore.Stats
	Segments []msgstore.SegmentInfo
	Space    msgstore.Space
	// Usage adds up the segments.
	Usage msgstore.Usage
	// ListSegments, if set, stands in for Segments, so that only those who want the list pay for it.
	ListSegments func() []msgstore.SegmentInfo
	// LostMessages and RebuiltIndexes count the damage met since start-up.
	LostMessages, RebuiltIndexes int64
	// OldestSegment returns the first segment in which a queue has a message.
	OldestSegment func(queueID uint64) uint64
}

// usage is Usage, unless only Segments was filled in.
func (s *StoreStatus) usage() msgstore.Usage {
	if s.ListSegments != nil {
		return s.Usage
	}
	t := sumSegments(s.Segments)
	return msgstore.Usage{
		Files: int64(t.Files), FileBytes: t.FileBytes, Refs: t.References, LiveBytes: t.LiveBytes,
		ReferencedBytes: t.LiveBytes + t.savedBySharing, SavedByCompression: t.savedByCompression,
	}
}

func (s *Server) storeRoutes() []route { return []route{on("GET /api/store", monitoring, s.store)} }

type segmentJSON struct {
	First       uint64               `json:"first"`
	Last        uint64               `json:"last"`
	Files       int                  `json:"files"`
	FileBytes   int64                `json:"file_bytes"`
	UsedBytes   int64                `json:"used_bytes"`
	LiveBytes   int64                `json:"live_bytes"`
	References  int64                `json:"references"`
	Packed      bool                 `json:"packed"`
	Compression msgstore.Compression `json:"compression"`
	Active      bool                 `json:"active"`
	Locked      bool                 `json:"locked"`
}

// storeTotals adds up segments.
type storeTotals struct {
	segmentJSON
	savedBySharing, savedByCompression int64
}

func sumSegments(segments []msgstore.SegmentInfo) (t storeTotals) {
	for i := range segments {
		g := &segments[i]
		t.First = segments[0].First
		t.Last = g.Last
		t.Files = i + 1
		t.FileBytes += g.FileBytes
		t.UsedBytes += g.UsedBytes
		t.LiveBytes += g.LiveBytes
		t.References += g.Refs
		t.Packed = t.Packed || g.Packed
		t.Active = t.Active || g.Active
		t.Locked = t.Locked || g.Locked
		t.Compression = max(t.Compression, g.Compression)
		t.savedBySharing += max(g.ReferencedBytes-g.LiveBytes, 0) // origins are live, and no queue's
		t.savedByCompression += max(g.UsedBytes-g.FileBytes, 0)
	}
	return t
}

type holderJSON struct {
	VHost         string `json:"vhost"`
	Name          string `json:"name"`
	Messages      int64  `json:"messages"`
	Bytes         int64  `json:"message_bytes"`
	ReadyBytes    int64  `json:"message_bytes_ready"`
	UnackedBytes  int64  `json:"message_bytes_unacknowledged"`
	OldestSegment uint64 `json:"oldest_segment"`
	keptSum
	id uint64
}

// unlistedJSON adds up holders that are not named.
type unlistedJSON struct {
	Queues   int   `json:"queues"`
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"message_bytes"`
	keptSum
}

// keptSum is what is kept on this node for a rewind, or for the undo of a purge. No other count of messages has it.
type keptSum struct {
	Kept      int64 `json:"messages_kept,omitzero"`
	KeptBytes int64 `json:"message_bytes_kept,omitzero"`
}

func keptHere(q *broker.Queue) (kept keptSum) {
	kept.Kept, kept.KeptBytes = q.KeptHere()
	return kept
}

func (k *keptSum) add(more keptSum) {
	k.Kept += more.Kept
	k.KeptBytes += more.KeptBytes
}

func sumHolders(holders []holderJSON) unlistedJSON {
	sum := unlistedJSON{Queues: len(holders)}
	for _, h := range holders {
		sum.Messages += h.Messages
		sum.Bytes += h.Bytes
		sum.add(h.keptSum)
	}
	return sum
}

// isStoredHere reports whether this node has a queue's messages, or a replica of them.
func (s *Server) isStoredHere(q *broker.Queue) bool {
	remote := q.Remote()
	if remote == nil || remote.Here() || q.Definition().Home == s.config.NodeName {
		return true
	}
	return slices.ContainsFunc(remote.Placement().Replicas, func(r queue.Replica) bool { return r.Node == s.config.NodeName })
}

// countUnserved counts the queues that have no leader to tell their counts, and
// that have a replica here or may have.
func (s *Server) countUnserved(c *call) (n int) {
	for _, vhost := range c.watchedVHosts() {
		for _, q := range s.broker.Queues(vhost) {
			remote := q.Remote()
			if remote == nil || remote.Served() || q.Definition().Type != broker.QuorumType {
				continue
			}
			if s.isStoredHere(q) || len(remote.Placement().Replicas) == 0 {
				n++
			}
		}
	}
	return n
}

// holders returns the queues that have or keep messages on this node, the largest first:
// those that the caller sees, and the others.
func (s *Server) holders(c *call) (seen, hidden []holderJSON) {
	seen = []holderJSON{}
	for _, vhost := range c.watchedVHosts() {
		list := &hidden
		if c.sees(vhost) {
			list = &seen
		}
		for _, q := range s.broker.Queues(vhost) {
			def := q.Definition()
			status := q.Status()
			kept := keptHere(q)
			if status.Ready+status.Unacked+kept.Kept > 0 && s.isStoredHere(q) {
				*list = append(*list, holderJSON{
					VHost: vhost, Name: def.Name, Messages: status.Ready + status.Unacked, id: def.ID, keptSum: kept,
					Bytes: status.ReadyBytes + status.UnackedBytes, ReadyBytes: status.ReadyBytes, UnackedBytes: status.UnackedBytes,
				})
			}
		}
	}
	slices.SortFunc(seen, func(a, b holderJSON) int {
		return cmp.Or(cmp.Compare(b.Bytes+b.KeptBytes, a.Bytes+a.KeptBytes), cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.id, b.id))
	})
	return seen, hidden
}

func (s *Server) store(c *call) (any, error) {
	status := s.config.Store()
	if status.ListSegments != nil {
		status.Segments = status.ListSegments()
	}
	stats := &status.Stats
	options := &status.Options
	total := sumSegments(status.Segments)
	rows := []segmentJSON{}
	for group := range slices.Chunk(status.Segments, 1+len(status.Segments)/maxSegmentRows) {
		rows = append(rows, sumSegments(group).segmentJSON)
	}
	var latency []object
	for i, count := range stats.SyncLatency {
		bucket := object{"count": count, "under_us": metrics.SyncBucketMicroseconds(i)}
		if i == len(stats.SyncLatency)-1 {
			bucket["under_us"] = nil
		}
		latency = append(latency, bucket)
	}
	seen, hidden := s.holders(c)
	largest := seen[:min(len(seen), maxHolders)]
	for i := range largest {
		largest[i].OldestSegment = status.OldestSegment(largest[i].id)
	}
	deleted := s.sumDeletedQueues(c)
	kept := sumHolders(slices.Concat(seen, hidden)).keptSum
	kept.add(deleted.keptSum)
	node := s.config.Node()
	return object{
		"node": s.config.NodeName, "disk_free": node.DiskFree, "disk_free_limit": node.DiskFreeLimit,
		"settings": object{
			"sync": !options.NoSync, "segment_size": options.SegmentSize, "gc_threshold": options.GCThreshold,
			"gc_rate": options.GCRate, "compression": options.Compression,
		},
		"files": total.Files, "file_bytes": total.FileBytes, "live_bytes": total.LiveBytes, "references": total.References,
		"bytes_saved_by_sharing": total.savedBySharing, "bytes_saved_by_compression": total.savedByCompression,
		"written_bytes": stats.WrittenBytes, "checkpoints": stats.Checkpoints,
		"reserve": object{"bytes": status.Space.Reserve, "target_bytes": status.Space.ReserveTarget},
		"gc": object{
			"deleted": stats.Deleted, "truncated": stats.Truncated, "compacted": stats.Compacted,
			"copied_bytes": stats.CopiedBytes, "freed_bytes": stats.FreedBytes,
		},
		"sync":     object{"count": stats.Syncs, "seconds": stats.SyncTime.Seconds(), "latency": latency},
		"damage":   object{"lost_messages": status.LostMessages, "rebuilt_indexes": status.RebuiltIndexes, "mended_bytes": stats.Mended, "set_aside_files": stats.SetAside},
		"segments": rows,
		"queues":   largest, "smaller_queues": sumHolders(seen[len(largest):]), "hidden_queues": sumHolders(hidden),

		"unserved_queues": s.countUnserved(c), "deleted_queues": deleted,
		"messages_kept": kept.Kept, "message_bytes_kept": kept.KeptBytes,
		"scrub": s.scrubStatus(c),
	}, nil
}
