package route

import (
	"bytes"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// topic matches keys of dot-separated words against patterns in which * stands
// for one word and # for any number. A word may be empty, so "." has two, but the
// empty key has none.
//
// The patterns form a trie. Match visits a node at most once for each position
// in the key, whatever the patterns are.
type topic[D comparable] struct {
	root   topicNode[D]
	lastID uint64
}

type topicNode[D comparable] struct {
	id    uint64
	words map[string]*topicNode[D]
	// filter is a Bloom filter of the words that words has held since it was last
	// empty. It rules out most absent words without a look in the map.
	filter     uint64
	star, hash *topicNode[D]
	ends       destinations[D] // of the patterns that end here
}

// filterBit picks one bit by a word's length and first byte.
func filterBit[W string | []byte](word W) uint64 {
	if len(word) == 0 {
		return 1
	}
	return 1 << ((uint(word[0])*5 + uint(len(word))) % 64)
}

func splitPattern(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (n *topicNode[D]) child(word string) *topicNode[D] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.words[word]
}

// setChild removes the child when given nil.
func (n *topicNode[D]) setChild(word string, child *topicNode[D]) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case child == nil:
		delete(n.words, word)
		if len(n.words) == 0 {
			n.words = nil
			n.filter = 0
		}
	case n.words == nil:
		n.words = map[string]*topicNode[D]{word: child}
		n.filter = filterBit(word)
	default:
		n.words[word] = child
		n.filter |= filterBit(word)
	}
}

func (n *topicNode[D]) isLeaf() bool { return n.words == nil && n.star == nil && n.hash == nil }

func (x *topic[D]) Bind(key string, _ wire.Table, to D) {
	n := &x.root
	for _, word := range splitPattern(key) {
		next := n.child(word)
		if next == nil {
			x.lastID++
			next = &topicNode[D]{id: x.lastID}
			n.setChild(word, next)
		}
		n = next
	}
	n.ends.add(to)
}

func (x *topic[D]) Unbind(key string, _ wire.Table, to D) { x.root.unbind(splitPattern(key), to) }

func (n *topicNode[D]) unbind(words []string, to D) {
	if len(words) == 0 {
		n.ends.remove(to)
		return
	}
	if child := n.child(words[0]); child != nil {
		child.unbind(words[1:], to)
		if child.isLeaf() && len(child.ends.list) == 0 {
			n.setChild(words[0], nil)
		}
	}
}

func (*topic[D]) KeyOnly() bool { return true }

func (x *topic[D]) Match(m *Message, into []D) []D {
	if len(m.entered) > 0 {
		clear(m.entered)
	}
	at := 0
	if len(m.Key) == 0 { // it has no word, so start past its end
		at = 1
	}
	return x.walk(m, &x.root, at, false, into)
}

// wordEnd returns where the word that starts at at ends. The next word starts one
// further, and a position past len(key) means that no word is left.
func wordEnd(key []byte, at int) int {
	if i := bytes.IndexByte(key[at:], '.'); i >= 0 {
		return at + i
	}
	return len(key)
}

// walk matches the words from position at on against what lies under n.
func (x *topic[D]) walk(m *Message, n *topicNode[D], at int, underHash bool, into []D) []D {
	for n != nil {
		if n.hash != nil {
			into = x.enterHash(m, n.hash, at, underHash, into)
		}
		if at > len(m.Key) {
			return append(into, n.ends.list...)
		}
		end := wordEnd(m.Key, at)
		if n.star != nil {
			into = x.walk(m, n.star, end+1, underHash, into)
		}
		word := m.Key[at:end]
		if n.filter&filterBit(word) == 0 {
			break
		}
		n = n.words[string(word)]
		at = end + 1
	}
	return into
}

// enterHash lets the # node n swallow any number of words from position at on.
//
// Under another #, n is reached many times, at rising positions. The first time
// covers all the later ones, and skipping those is what keeps the cost polynomial.
func (x *topic[D]) enterHash(m *Message, n *topicNode[D], at int, underHash bool, into []D) []D {
	if underHash && !m.enter(n.id) {
		return into
	}
	if n.isLeaf() {
		return append(into, n.ends.list...)
	}
	for ; at <= len(m.Key); at = wordEnd(m.Key, at) + 1 {
		into = x.walk(m, n, at, true, into)
	}
	return x.walk(m, n, at, true, into)
}
