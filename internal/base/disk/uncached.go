package disk

import (
	"io"
	"sync"
	"unsafe"
)

const (
	// directAlignment suits the offsets, lengths and buffers of direct reads on any common device.
	directAlignment = 4 << 10
	maxDirectRead   = 256 << 10
)

var directBuffers = sync.Pool{New: func() any { return new([maxDirectRead + directAlignment]byte) }}

// Uncached returns fs with an Open whose files are read from the device itself. Such a read
// sees what a restart of the machine would, and neither fills the page cache nor empties it.
// Where a file system cannot do that, reads go through the cache as usual.
func Uncached(fs FS) FS { return uncachedFS{fs} }

type uncachedFS struct{ FS }

func (u uncachedFS) Open(path string) (File, error) {
	f, err := u.FS.Open(path)
	if direct, ok := f.(interface{ BypassCache() bool }); ok && direct.BypassCache() {
		return directFile{f}, nil
	}
	return f, err
}

// directFile aligns its reads.
type directFile struct{ File }

func (f directFile) ReadAt(p []byte, offset int64) (n int, err error) {
	room := directBuffers.Get().(*[maxDirectRead + directAlignment]byte)
	defer directBuffers.Put(room)
	buffer := room[-uintptr(unsafe.Pointer(room))%directAlignment:][:maxDirectRead]
	for n < len(p) {
		at := offset + int64(n)
		skip := int(at % directAlignment)
		length := min((skip+len(p)-n+directAlignment-1)&^(directAlignment-1), maxDirectRead)
		got, err := f.File.ReadAt(buffer[:length], at-int64(skip))
		n += copy(p[n:], buffer[min(skip, got):got])
		if n == len(p) || err == nil {
			continue
		}
		if got%directAlignment != 0 { // some file systems refuse the unaligned read that would find the end
			err = io.EOF
		}
		return n, err
	}
	return n, nil
}

// DropCache takes a file's clean, unmapped pages out of the page cache, where the system can.
func DropCache(f File) {
	if dropper, can := f.(interface{ dropCache() }); can {
		dropper.dropCache()
	}
}
