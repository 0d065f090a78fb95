package multiraft

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// How a follower gets a bundle
//
// # Goal
//
// A body should cross the network once for each node that stores it, even if its
// groups have their leaders on several nodes.
//
// # Steps
//
//  1. The publisher's node gives a bundle to the nodes that lead its groups. If those
//     are several, it gives it to the other replicas' nodes too. The bundle lists
//     them all as its Holders.
//  2. A leader sends a bundle ahead of its entry, unless the follower is a holder or
//     has had it on that connection, for any group.
//  3. The follower looks for the entry's bundles in its cache. One may still be on its
//     way from the publisher's node, so it waits a little, and longer for large messages.
//  4. If one does not come, it drops the append and says that it lacks a bundle. The
//     leader then trusts neither holders nor earlier sends for a while, and Raft
//     repeats the append as it would any lost one.
//
// Only step 4 is needed for safety, and with it the leader and one follower make
// progress whatever becomes of the publisher's node.
//
// # Example
//
// Node 1 publishes m to group A, led by node 2, and to B, led by node 3. It sends the
// bundle to both. Node 2's appends of A to nodes 1 and 3 only name m, and so do node
// 3's of B. Each node ends with two entries and one m, which was sent twice in all.
const (
	// bundlePatience is how long a follower waits in step 3, and patiencePerMiB what
	// it adds for the time that the entry's messages take to arrive.
	bundlePatience = 100 * time.Millisecond
	patiencePerMiB = 20 * time.Millisecond
	// distrustLasts is how long step 4 holds.
	distrustLasts = 5 * time.Second
)

// sendings numbers the spells for which a connection remembers what it has sent.
var sendings atomic.Uint64

// dataPipe is the data connection to one peer, as all loops share it.
type dataPipe struct {
	pipe *transport.Pipe
	peer uint64

	// mu is held from marking a bundle as sent until it is, so that no loop's entry overtakes it.
	mu      sync.Mutex
	sending uint64
	// lacked is when the peer last lacked a bundle.
	lacked time.Time
}

// attach adds the bundles of an append to its frame, and reports false if one is gone.
func (f *outFrame) attach(g *Group, m *pb.Message, conn *dataPipe) bool {
	f.conn = conn
	for _, entry := range m.Entries {
		if !g.isBundled(entry) {
			continue
		}
		bundles := g.bundlesOf(entry)
		if bundles == nil {
			return false
		}
		for _, b := range bundles {
			before := len(f.attached)
			if f.attached.Include(b) == before {
				f.attachedSize += b.Size()
			}
		}
	}
	return true
}

// sendAttached sends a kindMessages, after those of its bundles that the peer may lack.
func (c *dataPipe) sendAttached(bundles bundle.Table, messages []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	trusts := now.Sub(c.lacked) > distrustLasts
	for _, b := range bundles {
		isFresh := now.Sub(b.Arrived) < b.Lifetime()/2 // so it is still in its holders' caches
		holds := trusts && isFresh && slices.Contains(b.Holders, c.peer)
		if !holds && b.MarkSent(c.sending) {
			head, rest := b.Encode()
			c.pipe.SendShared(kindBundle, head, rest)
		}
	}
	c.pipe.Send(kindMessages, messages)
}

// distrust is step 4. Many groups may report one loss, so it counts once in a while.
func (c *dataPipe) distrust() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.lacked) >= bundlePatience {
		c.lacked = time.Now()
		c.sending = sendings.Add(1)
	}
}

// repeatFor answers a follower that has dropped an append for lack of a bundle.
func (g *Group) repeatFor(follower uint64) {
	conn := g.loop.dataConns[follower]
	if conn == nil || g.leader != g.engine.id {
		return
	}
	conn.distrust()
	g.outbox(follower).unanswered = position{}
	g.node.ReportUnreachable(follower)
	g.wake()
}

// forOldPeer returns m with all its entries in the form that carries their messages, or nil if those are gone.
func (g *Group) forOldPeer(m *pb.Message) *pb.Message {
	if !slices.ContainsFunc(m.Entries, g.isBundled) {
		return m
	}
	entries := slices.Clone(m.Entries)
	for i, entry := range entries {
		if g.isBundled(entry) {
			entries[i] = g.unbundled(entry)
		}
	}
	if slices.Contains(entries, nil) {
		return nil
	}
	return &pb.Message{Type: m.Type, From: m.From, To: m.To, Term: m.Term, LogTerm: m.LogTerm, Index: m.Index, Commit: m.Commit, Entries: entries}
}

// bundleFinder is step 3 for the reader of one connection.
type bundleFinder struct {
	cache *bundle.Cache
	// attached came since the last kindMessages, and may have left the cache already.
	attached bundle.Table
	// last is the one that was last found, which the next entry is likely to name too.
	last *bundle.Bundle
	// gaveUp is when a wait last failed. Until the leader has heard of that, more would.
	gaveUp time.Time
}

func (f *bundleFinder) receive(encoded []byte) error {
	b, err := f.cache.Receive(encoded)
	if err == nil {
		f.attached = append(f.attached, b)
	}
	return err
}

func (f *bundleFinder) find(id bundle.ID, patience time.Duration) *bundle.Bundle {
	if f.last != nil && f.last.ID == id {
		return f.last
	}
	if at := slices.IndexFunc(f.attached, func(b *bundle.Bundle) bool { return b.ID == id }); at >= 0 {
		f.last = f.attached[at]
		return f.last
	}
	f.last = f.cache.Find(id)
	if f.last == nil && time.Since(f.gaveUp) > distrustLasts {
		f.last = f.cache.Await(id, patience)
		if f.last == nil {
			f.gaveUp = time.Now()
		}
	}
	return f.last
}

// patienceFor bounds the wait by distrustLasts, since the appends of all groups are behind it.
func patienceFor(entry *pb.Entry) time.Duration {
	mebibytes := raftlog.FullSize(entry.Data) >> 20
	return min(bundlePatience+time.Duration(mebibytes)*patiencePerMiB, distrustLasts)
}

// resolve sets the bundles of a message's entries. valid is false if they lack what it names.
func (f *bundleFinder) resolve(m *inbound) (found, valid bool) {
	for _, entry := range m.Entries {
		if !isBundled(m.group, entry) {
			continue
		}
		bundles, found := raftlog.FindBundles(entry.Data, func(id bundle.ID) *bundle.Bundle { return f.find(id, patienceFor(entry)) })
		if !found {
			return false, true
		}
		if len(bundles) == 0 || !raftlog.NamesAreValid(entry.Data, bundles) {
			return true, false
		}
		for _, b := range bundles {
			m.bundles.Include(b)
		}
	}
	return true, true
}

// endFrame follows a kindMessages.
func (f *bundleFinder) endFrame() {
	f.attached = nil
	f.last = nil
}
