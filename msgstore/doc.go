// Package msgstore is a log of reference-counted records in memory-mapped
// segments. The log is both the write-ahead log and the store: a record is
// written once, however many owners refer to it, and one sync serves them all.
//
// The store knows nothing of queues. Its user keeps an [Index] that says which
// references are still held, changes it only while holding the [Writer], and
// lets the store checkpoint it and replay the log into it.
//
// # Use
//
// Call [Open], then [Store.Recover] with the Index, and at the end [Store.Close].
//
// To write, take the Writer with [Store.Lock], [Writer.Reserve] room,
// [Writer.Append] records, note their locations in the Index, [Writer.Flush]
// and [Writer.Unlock]. [Store.AfterSync] tells when they are on disk.
//
// [Store.Pipeline] does the same for a flush whose size is known, and lets many
// goroutines encode and write at once. Owners that come at different moments can
// still share a payload, through [Appender.AppendAlias].
//
// To read, call [Reader.Read] or [Reader.Scan] inside [Store.View]. Both
// read past damage wherever they can. [Reader.Prefetch] speeds up a cold batch.
//
// To free a record, [Writer.Release] each of its references. After the next
// checkpoint, garbage collection (GC) deletes, truncates or compacts its file.
// A release is not logged: to have it survive a crash before that checkpoint,
// append a record that makes the Index release it again in Replay.
//
// [Store.Backup] copies a store that is in use, and [OpenSalvage] reads what is
// left of a damaged one.
//
// # How it works
//
// Four mechanisms are explained in full, each with an example:
//
//   - flush.go: flushes and marks. How a write is atomic, how writers share a
//     sync, and how replay tells a torn tail from damage.
//   - pipeline.go: how flushes are written side by side, and take effect in order.
//   - shared.go: how records that are written apart share one payload.
//   - checkpoint.go: checkpoints and GC. What a checkpoint holds, and how space
//     is freed under running readers without changing any address.
//
// damage.go, space.go, reserve.go and shortage.go say what happens when the disk
// is damaged or full, and scrub.go how damage is looked for. docs/format has the bytes of each file.
//
// # Files
//
// The directory holds two copies of the checkpoint, and the log under segments/.
// A file there is a segment as it was written, a pack of the records that GC
// kept from one or more segments, a spare that waits to be written over, or a
// piece of the reserve, which holds room for the work that gives space back.
// damaged/ gets the files in which damage was met, once GC is done with them.
//
// # Invariants
//
//  1. A record's Location never changes, whatever GC does to its file.
//  2. What one Writer.Flush wrote is recovered whole or not at all, and only if
//     all earlier flushes are.
//  3. A segment's summary counts exactly the references that the index holds.
//  4. A checkpoint is the index and the summaries as of one log position, and
//     is written only after the log is synced up to there.
//  5. GC frees only what both copies of the checkpoint hold dead, and only in
//     segments wholly before its position.
//  6. After a failed write or sync, nothing more is reported as synced.
//  7. GC never deletes, cuts short or reuses a file that it knows to be damaged.
//  8. Only work that gives space back gets the reserve's room.
//  9. A lack of descriptors never fails a running store, nor does a lack of
//     room unless a sync of the log or of a directory reports it.
//
// Test builds assert them as far as that is cheap (invariants.go).
//
// # Goroutines
//
// Store.Recover starts three, and Store.Close stops them: the syncer, the
// checkpointer and the collector, which also prepares the spares and refills the
// reserve. Writes, reads and backups run on their callers'.
//
// # Lock order
//
// A backup, GC, a checkpoint, the pipeline's gate, the Writer, the index's own locks, then any of
// the leaves: the file table, a file's damage, the disk's budget and the sync
// state. No file is opened or mapped under the table's lock. Whoever holds the Writer
// must not call Backup, Scrub, Collect, Checkpoint, Segments, Usage or Close.
package msgstore
