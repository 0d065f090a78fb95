//go:build !amd64

package crc32c

import "hash/crc32"

// Update returns the checksum of what gave sum, followed by data.
func Update(sum uint32, data []byte) uint32 { return crc32.Update(sum, table, data) }
