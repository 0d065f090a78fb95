package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/internal/storage/scrub"
	"github.com/siltmq/siltmq/msgstore"
)

// Store is the message store at one moment.
type Store struct {
	Stats msgstore.Stats
	Usage msgstore.Usage
	Space msgstore.Space
	// LostMessages and RebuiltIndexes count the damage met since start-up.
	LostMessages, RebuiltIndexes int64
	Scrub                        scrub.Status
}

// SyncBucketMicroseconds is the upper bound of a bucket of msgstore.Stats.SyncLatency.
func SyncBucketMicroseconds(i int) int { return 64 << i }

func collectStore(out series, status *Store) {
	stats := &status.Stats
	total := &status.Usage
	out.gauge("siltmq_store_files", "Files in the message log", total.Files)
	out.gauge("siltmq_store_file_bytes", "Size of the log's files", total.FileBytes)
	out.gauge("siltmq_store_live_bytes", "Bytes of records that a queue still holds or keeps, estimated where they are shared", total.LiveBytes)
	out.gauge("siltmq_store_references", "References from queues to records", total.Refs)
	out.gauge("siltmq_store_saved_by_sharing_bytes", "What a copy for each queue would add", max(total.ReferencedBytes-total.LiveBytes, 0))
	out.gauge("siltmq_store_saved_by_compression_bytes", "What compressed files save", total.SavedByCompression)
	out.gauge("siltmq_store_reserve_bytes", "Disk space that is allocated for checkpoints and GC", status.Space.Reserve)
	out.gauge("siltmq_store_reserve_target_bytes", "Size of the reserve when it is whole", status.Space.ReserveTarget)
	out.counter("siltmq_store_written_bytes_total", "Bytes appended to the log", stats.WrittenBytes)
	out.counter("siltmq_store_checkpoints_total", "Checkpoints written", stats.Checkpoints)
	for action, n := range map[string]int64{"delete": stats.Deleted, "truncate": stats.Truncated, "compact": stats.Compacted} {
		out.add(counter, "siltmq_store_gc_files_total", "Files that GC worked on", n, labels{"action": action})
	}
	out.counter("siltmq_store_gc_copied_bytes_total", "Bytes that GC wrote", stats.CopiedBytes)
	out.counter("siltmq_store_gc_freed_bytes_total", "Bytes that GC gave back", stats.FreedBytes)
	out.counter("siltmq_store_lost_messages_total", "Messages lost to damage", status.LostMessages)
	out.counter("siltmq_store_rebuilt_indexes_total", "Damaged queue indexes that were rebuilt", status.RebuiltIndexes)
	out.counter("siltmq_store_mended_bytes_total", "Damaged bytes that cost no message", stats.Mended)
	out.counter("siltmq_store_set_aside_files_total", "Damaged files that were moved to messages/damaged instead of deleted", stats.SetAside)
	collectSyncLatency(out, stats)
	collectScrub(out, &status.Scrub)
}

func collectScrub(out series, status *scrub.Status) {
	out.gauge("siltmq_store_damaged_messages", "Queued messages that the scrub found damaged, and that have no intact copy on this node", status.Damaged())
	out.counter("siltmq_store_scrub_read_bytes_total", "Bytes that the scrub has read", status.ReadBytes)
	out.counter("siltmq_store_scrub_rewritten_total", "Records, blocks and checkpoint copies that were wrong on the disk, and were written again from memory", status.Rewritten)
	var completed int64
	if last := status.Last; last != nil && last.Error == "" {
		completed = last.Ended.Unix()
	}
	out.gauge("siltmq_store_scrub_completed_timestamp_seconds", "When the last scrub ended, or 0 if none has or it failed", completed)
}

func collectSyncLatency(out series, stats *msgstore.Stats) {
	// Prometheus wants cumulative buckets, and derives the unbounded last one from the count.
	buckets := map[float64]uint64{}
	var sum uint64
	for i, count := range stats.SyncLatency[:len(stats.SyncLatency)-1] {
		sum += uint64(count)
		buckets[float64(SyncBucketMicroseconds(i))/1e6] = sum
	}
	out <- prometheus.MustNewConstHistogram(prometheus.NewDesc("siltmq_store_sync_duration_seconds", "Time that each sync of the log took", nil, nil),
		uint64(stats.Syncs), stats.SyncTime.Seconds(), buckets)
}
