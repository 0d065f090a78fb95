// Package metrics measures a broker. A [Collector] serves its figures to
// Prometheus, and a [Sampler] gives the HTTP API its rates, and a day's history
// of depths and rates, which it keeps in package timeseries.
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
// A Sampler has one, which Close stops, and leaves all that may wait for the
// disk to others: those of its stores, and one that reads the node's gauges.
//
// A scrape runs on the caller's goroutine, those of the Prometheus client, and one for
// each part that it reads. That outlasts the scrape only while the disk holds it up (part.go).
//
// # Lock order
//
// The locks of a part and of a history are leaves.
package metrics
