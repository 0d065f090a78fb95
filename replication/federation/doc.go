// Package federation keeps a link to each upstream of every exchange and queue
// that a policy federates. It speaks RabbitMQ's protocol, so either broker can
// be on either side. Serving as an upstream needs nothing from this package,
// only the exchange type in internal/core/route.
//
// # Terms
//
//   - An upstream is a broker that messages come from. Its author is the user who defined it.
//   - A plan is all the settings that one link depends on (plan.go).
//   - A buffer is the queue at the upstream in which an exchange's messages wait for this broker.
//   - An inlet is the exchange at the upstream that feeds a buffer. It is bound as the
//     local exchange is, and a mirror keeps it so (mirror.go).
//   - A hop is one crossing of a link, which a message's headers record (hops.go).
//
// # Invariants
//
//  1. Links follow the definitions. A change costs in proportion to what it
//     touches: one queue, exchange or binding, or for a policy, upstream or
//     permission, one vhost.
//  2. While an exchange's link starts, the upstream always has a complete set of
//     bindings to the buffer: a new set is built before the old one is deleted.
//  3. A buffer is deleted only when no link that uses it is defined, never by a
//     stop, a restart or a changed setting.
//  4. A link starts only after the earlier links of its exchange or queue have ended.
//  5. The local end publishes only what the upstream's author may, but to internal
//     exchanges too. An upstream that is this broker has the author's permissions.
//
// # Goroutines
//
// One follows the definitions, each link has its own, and so has each link that
// is ending. Close waits for them all.
//
// # Lock order
//
// Federation.mu, then bindingFeed.mu or the link's. Neither is held in a call
// to the broker, which calls observe while all changes wait.
package federation
