// Package metrics measures a broker. A [Collector] serves its figures to
// Prometheus, and a [Sampler] remembers enough of the last minute for the HTTP
// API to give rates and the history of queue lengths.
//
// # Invariants
//
//  1. Counts are read when asked for. Only rates and histories use earlier samples.
//  2. A sample reads the queues and exchanges that have changed, and few others,
//     so idle ones cost next to no time.
//  3. No counter that Prometheus sees ever falls, and no rate of a counter is negative.
//  4. The names and labels of series are kept from one release to the next.
//
// # Goroutines
//
// A Sampler has one, which Close stops. A scrape runs on the caller's goroutine
// and those of the Prometheus client.
//
// # Lock order
//
// Collector.mu comes before the core's locks. The lock of a history is a leaf.
package metrics
