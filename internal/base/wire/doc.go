// Package wire encodes and decodes AMQP 0-9-1 as RabbitMQ speaks it: frames,
// methods, content properties and field tables.
//
// # Invariants
//
//  1. No input makes a decoder panic, and decoding takes memory in proportion
//     to the input: a declared length is checked before anything is allocated.
//  2. Parse, Next, Find and Check functions allocate nothing and return views
//     of their input. Decode functions return values that own their memory.
//  3. Append functions only add to dst and return the extended slice.
//
// The package does no I/O, starts no goroutines and holds no locks.
package wire
