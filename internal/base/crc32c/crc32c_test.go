package crc32c

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func TestAgreesWithTheStandardLibraryAtEveryLengthAndAlignment(t *testing.T) {
	data := noise(3 << 20)
	rng := rand.New(rand.NewPCG(1, 2))
	check := func(from, length int) {
		start := rng.Uint32()
		part := data[from : from+length]
		if got, want := Update(start, part), crc32.Update(start, table, part); got != want {
			t.Fatalf("%d bytes at %d after %#x give %#x, want %#x", length, from, start, got, want)
		}
	}
	for length := range 1100 {
		for from := range 33 {
			check(from, length)
		}
	}
	for range 100 {
		check(rng.IntN(4096), rng.IntN(len(data)-4096))
	}
}

// BenchmarkChecksum walks through memory that the caches hold, and through memory that they do not.
func BenchmarkChecksum(b *testing.B) {
	data := noise(256 << 20)
	standard := func(part []byte) uint32 { return crc32.Checksum(part, table) }
	for _, size := range []int{45, 300, 1075, 65600} {
		for _, span := range []int{128 << 10, len(data)} {
			run := func(name string, sum func([]byte) uint32) {
				b.Run(fmt.Sprintf("%dB/in%dKiB/%s", size, span>>10, name), func(b *testing.B) {
					b.SetBytes(int64(size))
					at := 0
					for b.Loop() {
						if at+size > span {
							at = 0
						}
						sum(data[at : at+size])
						at += size
					}
				})
			}
			run("standard", standard)
			run("ours", Checksum)
		}
	}
}
