package multiraft

import (
	"cmp"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Raft holds most entries in the bundled form, which only names its messages. The
// group keeps their bundles beside them, from when Raft asks for an entry to be
// stored until it leaves the tail. attach.go says how the bundles reach the followers.

// bundledEntry is the bundles of one entry.
type bundledEntry struct {
	index, term uint64
	bundles     bundle.Table
}

// noteArrived keeps bundles until the end of the round, when Raft has said which entries it took.
func (l *loop) noteArrived(bundles []*bundle.Bundle) {
	for i, b := range bundles {
		if i == 0 || b != bundles[i-1] {
			l.arrived[b.ID] = b
		}
	}
}

func (l *loop) findArrived(id bundle.ID) *bundle.Bundle { return l.arrived[id] }

func isBundled(group uint64, entry *pb.Entry) bool {
	return !isUrgent(group) && entry.GetType() == pb.EntryNormal && raftlog.IsBundled(entry.Data)
}

func (g *Group) isBundled(entry *pb.Entry) bool { return isBundled(g.id, entry) }

// fullSize is the size of an entry's data with the messages that it names, which travel with it.
func (g *Group) fullSize(entry *pb.Entry) int {
	if g.isBundled(entry) {
		return raftlog.FullSize(entry.Data)
	}
	return len(entry.Data)
}

// takeEntries converts the entries that Raft wants stored, and keeps their bundles.
func (g *Group) takeEntries(entries []*pb.Entry) ([]raftlog.Entry, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	g.appended = entries[len(entries)-1].GetIndex()
	replaced, _ := g.findBundled(entries[0].GetIndex())
	g.bundled = slices.Delete(g.bundled, replaced, len(g.bundled))

	converted := toLogEntries(entries)
	for i, entry := range entries {
		if entry.GetType() != pb.EntryNormal || len(entry.Data) == 0 {
			g.lastChange = entry.GetIndex()
		}
		if !g.isBundled(entry) {
			continue
		}
		bundles, found := raftlog.FindBundles(entry.Data, g.loop.findArrived)
		if !found {
			return nil, fmt.Errorf("entry %d of %s came without its messages", entry.GetIndex(), g.spec.Name)
		}
		converted[i].Bundles = bundles
		g.bundled = append(g.bundled, bundledEntry{index: entry.GetIndex(), term: entry.GetTerm(), bundles: bundles})
		g.loop.retained.add(g, entry.GetIndex(), bundles)
	}
	return converted, nil
}

func (g *Group) findBundled(index uint64) (at int, found bool) {
	if count := len(g.bundled); count == 0 || g.bundled[count-1].index < index { // as at every append
		return count, false
	}
	return slices.BinarySearchFunc(g.bundled, index, func(e bundledEntry, index uint64) int { return cmp.Compare(e.index, index) })
}

// bundlesOf returns those of a bundled entry, or nil if it has been trimmed or replaced.
func (g *Group) bundlesOf(entry *pb.Entry) bundle.Table {
	if at, found := g.findBundled(entry.GetIndex()); found && g.bundled[at].term == entry.GetTerm() {
		return g.bundled[at].bundles
	}
	return nil
}

// forgetBundles follows the trimming of the entries up to index.
func (g *Group) forgetBundles(index uint64) {
	for len(g.bundled) > 0 && g.bundled[0].index <= index {
		g.bundled[0] = bundledEntry{}
		g.bundled = g.bundled[1:]
	}
}

// unbundled returns a bundled entry in the form that carries its messages, or nil if those are gone.
func (g *Group) unbundled(entry *pb.Entry) *pb.Entry {
	bundles := g.bundlesOf(entry)
	if bundles == nil {
		return nil
	}
	return &pb.Entry{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: raftlog.Unbundle(entry.Data, bundles)}
}

// trimIdle cuts the tail of a group that quiesces down to idleTailBytes. What stays
// of the applied entries gets its own copy of its messages, or a few of them would
// keep a whole bundle in memory.
func (g *Group) trimIdle() {
	t := &g.tail
	size := 0
	for _, entry := range slices.Backward(t.entries) {
		size += raftlog.FullSize(entry.Data) + entryOverhead
		if size > idleTailBytes {
			t.trim(min(entry.GetIndex(), g.applied), 0)
			break
		}
	}
	for i, entry := range t.entries {
		if entry.GetIndex() <= g.applied && g.isBundled(entry) {
			t.entries[i] = g.unbundled(entry)
			t.bytes += sizeOf(t.entries[i]) - sizeOf(entry)
		}
	}
	g.dropPending(g.applied)
	g.forgetBundles(g.applied)
}

// retained bounds the bundles that a loop's applied entries keep in memory. A bundle
// may be shared by many groups, so it is the loop that counts it, with its first
// entry. Each loop that has it counts it, since any of them may be the last to let
// it go. The oldest entries go first.
type retained struct {
	entries []retainedEntry
	bytes   int
}

type retainedEntry struct {
	group *Group
	index uint64
	bytes int
}

func (r *retained) add(g *Group, index uint64, bundles bundle.Table) {
	bytes := entryOverhead
	for _, b := range bundles {
		if b.Claim(g.loop.number) {
			bytes += b.Size()
		}
	}
	r.entries = append(r.entries, retainedEntry{group: g, index: index, bytes: bytes})
	r.bytes += bytes
}

// trim has the oldest entries leave their tails, until no more than keep bytes follow
// the oldest. So even a bundle that is larger than that stays for a follower that needs
// its append repeated. An entry that is not applied yet leaves when it is.
func (r *retained) trim(keep int) {
	for len(r.entries) > 0 && r.bytes-r.entries[0].bytes > keep {
		oldest := r.entries[0]
		r.entries[0] = retainedEntry{}
		r.entries = r.entries[1:]
		r.bytes -= oldest.bytes
		g := oldest.group
		if _, isBundled := g.findBundled(oldest.index); isBundled {
			g.expired = max(g.expired, oldest.index)
			g.tail.trim(min(g.expired, g.applied), 0)
		}
	}
}
