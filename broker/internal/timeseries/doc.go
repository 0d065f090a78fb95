// Package timeseries keeps the recent past of many series of numbers, within a
// fixed number of bytes, and in a file that outlives the process.
//
// Only the latest values of each series are stored whole. The past is a row of
// frames, each of which covers a stretch of time and lists the series that
// changed in it, and by how much. So a series that stands still costs nothing,
// a read walks back from the latest values, and the oldest frame can simply be dropped.
//
// Say that a queue has 0, 90, 20 and 20 messages at seconds 0, 5, 10 and 15. The
// latest value is 20, and three frames hold +90, -70 and nothing. When they have
// aged they are merged into one, which holds +20, and a peak of 70 above its end.
//
// # Invariants
//
//  1. Frames are in order of time and do not overlap. Time that none covers is a gap.
//  2. A frame's bytes never change, and a slice of frames is replaced whole.
//  3. The frames never take more than Options.Budget.
//  4. The id of a series is never given to another while a frame has it.
//  5. Nothing waits for the disk, but for Await and Close, and they for a bounded time.
//
// # Goroutines
//
// A Store with a file has one, which does all its I/O. Close stops it, or leaves
// it to end by itself if it is stuck on the disk.
//
// # Lock order
//
// Store.mu is a leaf.
package timeseries
