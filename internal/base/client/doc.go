// Package client is a small AMQP 0-9-1 client for moving many messages: it
// writes a Batch at a time and hands out deliveries as views of its read
// buffer, so a message costs no allocation, lock or system call of its own.
//
// Invariants:
//  1. A connection fails once and for good; Err keeps the first cause, and all
//     its channels end with it. Reconnecting is the caller's job.
//  2. Frames of one Batch or method are never interleaved with others, and
//     nothing is written on a channel or connection after its close.
//  3. No error holds a password, and the broker's words are quoted.
//
// Goroutines: each Conn has a reader, which runs every Handler function, a
// heartbeat sender and a watch for a silent broker. Close waits for all three.
//
// Lock order: Channel.callMu, Conn.writeMu, Conn.mu.
package client
