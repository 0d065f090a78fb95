package crc32c

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// Folding
//
// # Goal
//
// hash/crc32 sums three stretches of the data side by side, and joins them through
// tables. That is quick in the processor's cache. But a message has often left it
// by the time that it is summed, and the jumps then defeat prefetching. Folding
// reads straight through and has no tables, which is twice as fast on such memory.
//
// # Steps
//
// A checksum is the remainder of the data, taken as a polynomial, modulo a fixed one.
// So a lane of 16 bytes can be removed if it is multiplied by x to the power of some
// distance, and added to the lane that lies that far ahead. That is a fold, and it
// leaves the remainder as it was (Gopal et al., "Fast CRC Computation for Generic
// Polynomials Using PCLMULQDQ Instruction", Intel, 2009).
//
//  1. Four registers take the first 128 bytes, two lanes each.
//  2. They are folded onto the next 128 bytes, for as long as there are so many.
//  3. They are folded onto each other, until one lane is left.
//  4. The CRC32 instruction sums that lane, and the rest of the data.
//
// For example, of 300 bytes step 2 folds once, step 3 leaves 16 bytes that stand
// for the first 256, and step 4 sums those and the last 44. Data of under 256
// bytes gets only step 4.

var canFold = cpu.X86.HasSSE42 && cpu.X86.HasAVX2 && cpu.X86.HasVPCLMULQDQ

// maxFold bounds one call of fold, since the runtime cannot interrupt that.
const maxFold = 256 << 10

// multipliers are those of the distances that fold uses.
var multipliers = [3][2]uint64{multiplierFor(128), multiplierFor(32), multiplierFor(16)}

// multiplierFor returns what moves each half of a lane ahead by so many bytes. The halves
// are 64 bits apart, and a product comes out 33 bits further on than its factors say.
func multiplierFor(distance int) [2]uint64 {
	const halfBits, productShift = 64, 33
	bits := 8*distance - productShift
	return [2]uint64{powerOfX(bits + halfBits), powerOfX(bits)}
}

// powerOfX returns x to the n, modulo the polynomial, with the highest power in the lowest bit.
func powerOfX(n int) uint64 {
	power := uint64(1) << 31
	for range n {
		overflows := power&1 != 0
		power >>= 1
		if overflows {
			power ^= crc32.Castagnoli
		}
	}
	return power
}

// Update returns the checksum of what gave sum, followed by data.
func Update(sum uint32, data []byte) uint32 {
	if !canFold {
		return crc32.Update(sum, table, data)
	}
	for len(data) > maxFold {
		sum = fold(sum, data[:maxFold], &multipliers)
		data = data[maxFold:]
	}
	return fold(sum, data, &multipliers)
}

// fold is Update for a processor that canFold. It reads nothing beyond data.
//
//go:noescape
func fold(sum uint32, data []byte, multipliers *[3][2]uint64) uint32
