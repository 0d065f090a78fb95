// Package crc32c computes the checksum of the log's records. It gives the same
// values as hash/crc32 does with the Castagnoli table, and uses that unless the
// processor has a faster way (fold_amd64.go). Every message is summed when it is
// written, and again for each delivery.
//
// The package has no goroutines and no locks.
package crc32c

import "hash/crc32"

var table = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the checksum of data.
func Checksum(data []byte) uint32 { return Update(0, data) }
