package broker

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	// A reference is one message in one queue. It takes at most referenceDisk
	// bytes of a write, and referenceMemory while that is under way, when its
	// buffers have just had to grow.
	referenceDisk   = 30
	referenceMemory = referenceCost * 3 / 2
	// recordDisk bounds what a message's record takes beyond its content and references.
	recordDisk = 64
	// maxWriteBytes is what the store's largest write leaves for a transaction's
	// messages. The rest is for its settlements.
	maxWriteBytes = 248 << 20
	// targetMemory is one entry of a list of targets, in a slice that has doubled.
	targetMemory = 32
)

// load is the true size of what a Publisher has gathered.
type load struct {
	messages, references int64
	// content is the messages' bytes. copies counts again those that are
	// copied on their way to their queues.
	content, copies int64
}

func (l *load) add(m *queue.Message, isCopied bool) {
	size := int64(queue.Envelope(&m.Content).Size())
	l.messages++
	l.references += int64(len(m.Queues))
	l.content += size
	if isCopied {
		l.copies += size
	}
}

func anyCopies(targets []target) bool {
	return slices.ContainsFunc(targets, func(q target) bool { return q.traits.CopiesBodies })
}

func (l *load) memory() int64 { return l.references*referenceMemory + l.copies }

// checkOneWrite refuses a transaction that the store could not write atomically.
func (l *load) checkOneWrite() error {
	size := l.content + l.messages*recordDisk + l.references*referenceDisk
	if size <= maxWriteBytes {
		return nil
	}
	return errorf(Invalid, "the transaction puts %d copies of messages in queues, which takes more than the limit of %d MiB for one write",
		l.references, maxWriteBytes>>20)
}

// Footprint returns the memory that what was added takes beside the messages
// themselves: what it holds until it is sent, and what more it needs while it is being written.
func (p *Publisher) Footprint() (held, writing int64) {
	return int64(len(p.out.targets))*targetMemory + int64(cap(p.rewritten)), p.load.memory()
}
