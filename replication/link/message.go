package link

import (
	"bytes"
	"cmp"
	"math/bits"
	"sync"

	"github.com/siltmq/siltmq/internal/base/client"
)

const (
	// chunkSize is the space that the copies of small messages share.
	chunkSize = 256 << 10
	// messageOverhead is charged for each message, for what describes it.
	messageOverhead = 128
)

// message is a copy of a delivery that the source has not been answered for.
type message struct {
	tag uint64
	// content is the exchange, key, properties and body as they were delivered.
	content []byte
	// chunk holds content, unless parked is set: the message has then been
	// refused before, and has its content to itself.
	chunk  *chunk
	parked *parkedMessage

	propertiesSize        uint32
	exchangeSize, keySize uint8
	redelivered           bool
	// alone says to send it only while no other is in flight, because it may close the channel.
	alone bool

	// These describe one try at sending it.
	answered    bool
	fingerprint fingerprint
	refusal     *refusal
}

func contentSize(d *client.Delivery) int {
	return len(d.Exchange) + len(d.Key) + len(d.Properties) + len(d.Body)
}

// view makes d the delivery that m is a copy of.
func (m *message) view(d *client.Delivery) {
	key := int(m.exchangeSize)
	properties := key + int(m.keySize)
	body := properties + int(m.propertiesSize)
	*d = client.Delivery{
		Tag:         m.tag,
		Redelivered: m.redelivered,
		Exchange:    m.content[:key],
		Key:         m.content[key:properties],
		Properties:  m.content[properties:body],
		Body:        m.content[body:],
	}
}

// cost is what m counts for against copyBudget.
func (m *message) cost() int { return len(m.content) + messageOverhead }

// resetTry forgets what came of the last try.
func (m *message) resetTry() {
	m.answered = false
	m.fingerprint = fingerprint{}
	m.refusal = nil
}

// leaveChunk lets the chunk be reused. It keeps m's content if asked to, and needs Pump.mu.
func (m *message) leaveChunk(keepContent bool) {
	if m.chunk == nil {
		return
	}
	if keepContent {
		m.content = bytes.Clone(m.content)
	}
	m.chunk.release()
	m.chunk = nil
}

func byTag(a, b message) int { return cmp.Compare(a.tag, b.tag) }

// chunk is reusable space for copies, so that a message costs no allocation.
type chunk struct {
	data []byte
	// users counts its messages, and the intake while that fills it. Pump.mu guards it.
	users int
}

// chunkPools has a pool for each power of two.
var chunkPools [bits.UintSize]sync.Pool

// newChunk returns a chunk with one user, and room for at least size bytes.
func newChunk(size int) *chunk {
	class := bits.Len(uint(max(size, chunkSize) - 1))
	c, ok := chunkPools[class].Get().(*chunk)
	if !ok {
		c = &chunk{data: make([]byte, 0, 1<<class)}
	}
	c.users = 1
	return c
}

func (c *chunk) room() int { return cap(c.data) - len(c.data) }

// add copies a delivery, for which there must be room.
func (c *chunk) add(d *client.Delivery) message {
	start := len(c.data)
	c.data = append(c.data, d.Exchange...)
	c.data = append(c.data, d.Key...)
	c.data = append(c.data, d.Properties...)
	c.data = append(c.data, d.Body...)
	return message{
		tag:            d.Tag,
		redelivered:    d.Redelivered,
		content:        c.data[start:],
		chunk:          c,
		exchangeSize:   uint8(len(d.Exchange)),
		keySize:        uint8(len(d.Key)),
		propertiesSize: uint32(len(d.Properties)),
	}
}

func (c *chunk) release() {
	c.users--
	if c.users == 0 {
		c.data = c.data[:0]
		chunkPools[bits.Len(uint(cap(c.data)-1))].Put(c)
	}
}
