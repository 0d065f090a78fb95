package meta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"

	"go.etcd.io/bbolt"
)

// bbolt's page layout, which is in the machine's byte order.
const (
	pageHeaderSize   = 16 // id, flags, count, overflow
	elementSize      = 16
	bucketHeaderSize = 16 // root page, sequence
	branchPage       = 0x01
	leafPage         = 0x02
	freelistPage     = 0x10
	longFreelist     = 0xFFFF

	rootOffset, freelistOffset, endOffset, metaSumOffset = 32, 48, 56, 72
)

var native = binary.NativeEndian

// pageCheck verifies the structure of a bbolt file. bbolt trusts its pages, so a
// bad link or length makes it loop or allocate until the process dies, and a bad
// free list makes it overwrite live data. Its own Tx.Check trusts them too.
type pageCheck struct {
	file     io.ReaderAt
	pageSize uint64
	claimed  []bool // by page id
}

func checkPages(tx *bbolt.Tx) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	c := &pageCheck{file: file, pageSize: uint64(tx.DB().Info().PageSize)}
	var metas [2][metaSumOffset + 8]byte
	for i := range metas {
		m := metas[i][:]
		if _, err := file.ReadAt(m, int64(i)*int64(c.pageSize)); err != nil {
			return err
		}
		// bbolt would fall back on the other one, and silently drop a commit.
		sum := fnv.New64a()
		sum.Write(m[pageHeaderSize:metaSumOffset])
		if sum.Sum64() != native.Uint64(m[metaSumOffset:]) {
			return badPage(uint64(i), "fails its checksum")
		}
	}
	m := metas[tx.ID()%2][:]
	end := native.Uint64(m[endOffset:])
	if end > uint64(info.Size())/c.pageSize {
		return fmt.Errorf("%w: the file is cut short", ErrDamaged)
	}
	c.claimed = make([]bool, end)
	if err := c.freelist(native.Uint64(m[freelistOffset:])); err != nil {
		return err
	}
	return c.tree(native.Uint64(m[rootOffset:]))
}

func badPage(id uint64, fault string) error {
	return fmt.Errorf("%w: page %d %s", ErrDamaged, id, fault)
}

func (c *pageCheck) claim(id uint64) error {
	if id < 2 || id >= uint64(len(c.claimed)) || c.claimed[id] {
		return badPage(id, "is out of range or used twice")
	}
	c.claimed[id] = true
	return nil
}

// read claims and returns a page with its overflow.
func (c *pageCheck) read(id uint64) ([]byte, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	var head [pageHeaderSize]byte
	if _, err := c.file.ReadAt(head[:], int64(id*c.pageSize)); err != nil {
		return nil, err
	}
	if native.Uint64(head[:]) != id {
		return nil, badPage(id, "carries another page's id")
	}
	overflow := uint64(native.Uint32(head[12:]))
	for i := range overflow {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page := make([]byte, (1+overflow)*c.pageSize)
	_, err := c.file.ReadAt(page, int64(id*c.pageSize))
	return page, err
}

func (c *pageCheck) freelist(id uint64) error {
	page, err := c.read(id)
	if err != nil {
		return err
	}
	count := uint64(native.Uint16(page[10:]))
	ids := page[pageHeaderSize:]
	if count == longFreelist {
		count = native.Uint64(ids)
		ids = ids[8:]
	}
	if native.Uint16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return badPage(id, "is not a free list")
	}
	for i := range count {
		if err := c.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

func (c *pageCheck) tree(id uint64) error {
	_, err := c.subtree(id)
	return err
}

// subtree checks the pages under id and returns their first key.
func (c *pageCheck) subtree(id uint64) (first []byte, err error) {
	page, err := c.read(id)
	if err != nil {
		return nil, err
	}
	return c.node(id, page)
}

// node checks a branch or leaf that is, or lies inside, page id.
func (c *pageCheck) node(id uint64, page []byte) (first []byte, err error) {
	flags := native.Uint16(page[8:])
	count := int(native.Uint16(page[10:]))
	isBranch := flags == branchPage && count > 0
	isNode := isBranch || flags == leafPage
	if !isNode || pageHeaderSize+count*elementSize > len(page) {
		return nil, badPage(id, "is neither a branch nor a leaf")
	}
	for i := range count {
		element := page[pageHeaderSize+i*elementSize:]
		var key []byte
		if flags == branchPage {
			key, err = c.branchElement(element)
		} else {
			key, err = c.leafElement(id, element)
		}
		if errors.Is(err, errElement) {
			return nil, badPage(id, "has a bad element")
		} else if err != nil {
			return nil, err
		}
		if i == 0 {
			first = key
		}
	}
	return first, nil
}

var errElement = errors.New("bad element")

func (c *pageCheck) branchElement(e []byte) (key []byte, err error) {
	start := uint64(native.Uint32(e))
	keySize := uint64(native.Uint32(e[4:]))
	if start+keySize > uint64(len(e)) {
		return nil, errElement
	}
	key, err = c.subtree(native.Uint64(e[8:]))
	if err == nil && string(key) != string(e[start:start+keySize]) {
		return nil, errElement // reading in order would work, but a search go astray
	}
	return key, err
}

func (c *pageCheck) leafElement(id uint64, e []byte) (key []byte, err error) {
	start := uint64(native.Uint32(e[4:]))
	keySize := uint64(native.Uint32(e[8:]))
	valueSize := uint64(native.Uint32(e[12:]))
	if start+keySize+valueSize > uint64(len(e)) {
		return nil, errElement
	}
	key = e[start : start+keySize]
	value := e[start+keySize : start+keySize+valueSize]
	if isBucket := native.Uint32(e)&1 != 0; !isBucket {
		return key, nil
	}
	if len(value) < bucketHeaderSize {
		return nil, errElement
	}
	if root := native.Uint64(value); root != 0 {
		return key, c.tree(root)
	}
	inline := value[bucketHeaderSize:]
	if len(inline) < pageHeaderSize || native.Uint16(inline[8:]) != leafPage {
		return nil, errElement
	}
	_, err = c.node(id, inline)
	return key, err
}
