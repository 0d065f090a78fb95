// Package stress runs the real binary under caps on memory, disk and descriptors,
// with a workload that a seed draws. It needs Linux and root, and one of the build
// tags "tools" and "soak". docs/internals/testing.md says what is checked.
//
// A seed draws a shape: a few flows, and events such as a kill. A flow is a set of
// publishers and up to three stages of queues, each of which dead-letters to every
// queue of the next. The clients only record what they sent and got, and the audit
// then works out, stage by stage, what each queue owed.
//
// # Goroutines
//
// The test's own goroutine directs the run and owns the broker. Each client has
// one, which run.stop ends; it reports a fault through run.failf. A flow's lock
// guards its records, and is a leaf.
package stress
