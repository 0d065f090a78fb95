// Package definitions reads and writes definitions files: the JSON in which
// RabbitMQ exports users, vhosts, policies and topology. An [Import] turns files
// into meta objects, and [Export] turns a meta.State into a file. The HTTP API
// uses the same JSON forms for single objects, so those are exported too.
//
// # Invariants
//
//  1. Reading changes nothing. A malformed file is refused whole, with the line
//     and column of the fault.
//  2. An item that is well formed but cannot be applied is skipped and reported.
//     The others are applied, each after those that it refers to.
//  3. A report holds no password from a URI.
//  4. Equal definitions give equal files, whatever order they were made in.
//
// The package does no I/O, starts no goroutine and takes no lock.
//
// A new section is a row of the table in sections.go, a function there that
// reads one item, and a loop in export.go.
package definitions
