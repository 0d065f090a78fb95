// Package qindex keeps one queue's order and settlement, paged from disk.
//
// An entry says where one message is in the log. Entries are numbered from zero,
// and a cursor moves through them. Those before it stay in memory while they are
// taken or wait to be taken again. Those from the cursor on go to files at a
// checkpoint. Memory then has only the newest, two pages, and any that were
// taken out of order. For the rest it has at most a bit each, if some were
// removed, and a time for each block, if some expire.
//
// index.go explains the states of an entry, the cursor, blocks and extents, with
// a diagram and an example. expiry.go has the expiry index, barrier.go the barrier
// that holds some entries back while others pass, and follow.go the methods for
// an index that follows a leader's. past.go says how entries are kept after they
// have left, and rewind.go how they come back. docs/format/index.md has the bytes.
//
// The package serves the broker's own storage: a [Directory] needs an internal
// file system, so other modules cannot use it.
//
// # Invariants
//
//  1. Each entry is given back exactly once, by Settle, Remove, PurgeWaiting,
//     Drop or Sweep, unless Rewind has another take its place. Until then a Snapshot holds it.
//  2. Take goes in order; a requeued one comes before all unread ones.
//     Those that the barrier holds back are passed over, and keep their order.
//  3. A block or extent that a published Snapshot needs is never written again,
//     except to heal it, and its space is not freed.
//  4. Volatile entries vanish on Restore, and are not given back.
//
// Test builds assert them as far as that is cheap (invariants.go).
//
// # Locks
//
// An Index has no goroutine, lock or open file: its owner serialises all calls,
// and may load a page without its lock ([NotLoadedError]). A Directory's locks
// come after the owner's: healing, then reading or writing, then the table of shared files.
package qindex
