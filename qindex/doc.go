// Package qindex keeps one queue's order and settlement, paged from disk.
//
// Entries are numbered from zero. Those below the cursor were taken, and stay
// in memory until they are settled; those from the cursor on are unread, and
// only the newest and two pages are in memory. A checkpoint writes the rest:
// as blocks that arithmetic finds in files of the index's own, or as extents in
// files that all share (save.go). Of the former, memory has at most a bit each, if
// some left out of order, and a time for each block, if some expire.
//
// Entries leave out of order when they are delayed or moved. In a shard, gated
// entries wait for the end of a handover. A follower's index is advanced by its
// leader's commands instead of being taken from.
//
// The package serves the broker's own storage: a [Directory] needs an internal
// file system, so other modules cannot use it.
//
// # Invariants
//
//  1. Each entry is given back exactly once, by Settle, Remove, Purge, Drop or
//     Sweep. Until then a Snapshot holds it.
//  2. Take goes in order; a requeued one comes before all unread ones.
//     Gated ones are passed over, and keep their order among themselves.
//  3. A block or extent that a published Snapshot needs is never written again,
//     except to heal it, and its space is not freed.
//  4. Volatile entries vanish on Restore, and are not given back.
//
// # Locks
//
// An Index has no goroutine, lock or open file: its owner serialises all calls,
// and may load a page without its lock ([NotLoadedError]). A Directory's locks
// come after the owner's: healing, then reading or writing, then the table of shared files.
package qindex
