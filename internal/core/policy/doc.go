// Package policy turns a queue's arguments and a vhost's policies into settings.
//
// A [Set] finds the best policy and the best operator policy for a name, and
// resolves them together with a queue's arguments. [Types] checks arguments and
// policies before they are stored. Both read one table, in table.go.
//
// # Adding a setting
//
// Add a row to the table and a field to queue.Settings, and use the field where
// queues are dispatched. If only some queue types honour the argument, make the
// row listingTypes and name the argument in their queue.Traits. An argument that
// one type reads for itself, and that no policy sets, needs no row: the type's
// Traits are enough.
//
// # Invariants
//
//  1. Of the policies that match a name, the one with the highest priority wins,
//     and of those the first by name. The index only saves trying the others.
//  2. Between two calls of [Set.EndUpdate], [Set.Rematch] tries only policies that
//     could change the result, so the cost of an update follows the change.
//  3. What is returned is shared between queues, and is never modified.
//
// The package has no goroutines and no locks, and does no I/O. A Set belongs to
// one goroutine at a time. Types never changes, and is safe for concurrent use.
package policy
