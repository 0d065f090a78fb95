package meta

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// A member of a cluster keeps its transient queues out of the replicated log. It
// opens a Block of queue ids through the log, and makes queues with those ids, and
// bindings to them, in memory only (unlogged.go). Closing the block, through the
// log again, turns the objects that the command lists into logged ones, and deletes
// the others. Package cluster says when each of these happens, and why that is safe.
//
// Replicas learn of an unlogged object at different points of the log, or never. So:
//
//  1. No logged command sees one. To such a command it is absent, and it gives way
//     to a logged queue of its name.
//  2. No logged object refers to one, and none decides the fate of a logged object.
//     That is why a binding from an auto-delete exchange cannot be unlogged.
//  3. One still goes with what it refers to, and with its block.
//  4. None is stored, or in a snapshot, or takes a number from the replicated counters.

const (
	// blockComponent holds the open blocks, as parameters in no vhost. It is internal.
	blockComponent = "internal-block"
	// blockSize is the number of ids in a block. Ids have 56 bits in the store, which
	// leaves room for a new block every second for two thousand years.
	blockSize = 1 << 20
)

// Block is a range of queue ids that one run of one node gives out by itself.
type Block struct {
	// Token tells it from all other blocks, and is not zero.
	Token uint64 `json:"token"`
	// Node is the id of the member that owns it.
	Node    uint64 `json:"node"`
	FirstID uint64 `json:"first_id"`
}

// Has reports whether a queue id is one of the block's.
func (b Block) Has(id uint64) bool { return b.FirstID <= id && id < b.FirstID+blockSize }

func (b Block) parameter() Parameter {
	value, _ := json.Marshal(b) // it always encodes
	return Parameter{Component: blockComponent, Name: strconv.FormatUint(b.Token, 16), Value: value}
}

// asBlock returns the block that o stores, if it stores one.
func asBlock(o Object) (b Block, ok bool) {
	p, isParameter := o.(Parameter)
	if !isParameter || p.VHost != "" || p.Component != blockComponent {
		return b, false
	}
	_ = json.Unmarshal(p.Value, &b) // only Block.parameter writes it
	return b, true
}

// Blocks lists the open blocks, oldest first.
func Blocks(s *State) []Block {
	return slices.SortedFunc(maps.Values(s.blocks), func(a, b Block) int { return cmp.Compare(a.FirstID, b.FirstID) })
}

// FindBlock returns the block that has a token, if it is open.
func FindBlock(s *State, token uint64) (Block, bool) {
	b, open := s.blocks[token]
	return b, open
}

// blockChange is the Object of a command that opens or closes a block. It is never part of a state.
type blockChange struct {
	opens       bool
	token, node uint64
	// kept are the objects that a closing block leaves to the log, oldest first. They
	// were listed when the state's Serial was asOf.
	kept []Object
	asOf uint64
}

func (blockChange) key() key { return key{} }

// OpenBlock reserves a block for a node. Release 0.1 cannot read this command, or CloseBlock's.
func OpenBlock(token, node uint64) Command {
	return Put(blockChange{opens: true, token: token, node: node})
}

// CloseBlock ends a block, and logs the objects that s has of it. Only its owner's
// state is sure to have all of them. Closing a block again does nothing.
func CloseBlock(s *State, token uint64) Command {
	change := blockChange{token: token, asOf: s.lastSerial}
	for _, e := range s.unloggedIn(token) {
		change.kept = append(change.kept, e.object)
	}
	return Put(change)
}

// DropBlock ends a block, and deletes its objects.
func DropBlock(token uint64) Command { return Put(blockChange{token: token}) }

func (t *transition) changeBlock(c blockChange) Result {
	b, isOpen := t.state.blocks[c.token]
	switch {
	case c.token == 0 || c.opens == isOpen:
		return Result{}
	case c.opens:
		b = Block{Token: c.token, Node: c.node, FirstID: t.state.lastQueueID + 1}
		t.state.lastQueueID += blockSize
		return t.put(b.parameter())
	}
	for _, o := range c.kept {
		t.keep(b, o, c.asOf)
	}
	for _, e := range slices.Backward(t.state.unloggedIn(b.Token)) {
		t.swap(e, nil)
	}
	t.swap(t.state.find(b.parameter()), nil)
	return Result{Changed: true}
}

// keep logs an object of a closing block, unless its name is taken or what it referred to has gone.
func (t *transition) keep(b Block, o Object, asOf uint64) {
	old := t.state.find(o)
	if old.isLogged() || t.state.admitToBlock(b, o, asOf, (*entry).isLogged) != nil {
		return
	}
	if q, isQueue := o.(Queue); isQueue && old != nil && old.object.(Queue).ID != q.ID {
		t.remove(old, nil)
		old = nil
	}
	t.state.lastSerial++
	t.swap(old, &entry{serial: t.state.lastSerial, object: o})
}

func (e *encoder) blockChange(c blockChange) {
	e.byte(tagBlockChange).flag(c.opens).uint(c.token).uint(c.node).uint(c.asOf)
	encodeList(e, c.kept)
}

func (d *decoder) blockChange() blockChange {
	c := blockChange{opens: d.flag(), token: d.uint(), node: d.uint(), asOf: d.uint()}
	for range d.count() {
		encoded := d.view()
		if len(encoded) == 0 || encoded[0] == tagBlockChange {
			d.fail(errMalformed)
			break
		}
		o, err := decodeObject(encoded)
		if err != nil {
			d.fail(err)
			break
		}
		c.kept = append(c.kept, o)
	}
	return c
}
