package metrics

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/timeseries"
	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// HistoryOptions say where a Sampler keeps its history, and how it learns of the node.
type HistoryOptions struct {
	// Without FS the history is in memory only.
	FS  disk.FS
	Dir string
	// TakeRoom sets bytes of the disk aside until they are written, if it can spare them.
	TakeRoom func(bytes int64) (release func(), ok bool)
	// Node, if set, may block.
	Node   func() NodeGauges
	Logger *slog.Logger
}

// stores hold the history. Each has its own budget, so that many busy queues
// or clients do not coarsen the totals.
type stores struct {
	// queues has the exchanges too, totals the vhosts and the node, and clients the connections and channels.
	queues, totals, clients *timeseries.Store
}

const (
	// keptTime is a day, and enough more that a day's chart is whole at its coarsest.
	keptTime       = 25 * time.Hour
	keptClientTime = 10 * time.Minute
	// The garbage collector lets the heap grow to twice these, and the queues' latest values come on top.
	queuesBudget  = 7 << 20
	totalsBudget  = 1 << 20
	clientsBudget = 1 << 20
)

func openStores(o HistoryOptions) *stores {
	saved := func(name string, budget int) *timeseries.Store {
		return timeseries.Open(timeseries.Options{
			Keep: keptTime, Budget: budget, FS: o.FS, Path: filepath.Join(o.Dir, name), TakeRoom: o.TakeRoom, Logger: o.Logger,
		})
	}
	return &stores{
		queues:  saved("queues", queuesBudget),
		totals:  saved("totals", totalsBudget),
		clients: timeseries.Open(timeseries.Options{Keep: keptClientTime, Budget: clientsBudget}),
	}
}

func (s *stores) await(giveUp <-chan struct{}) {
	s.totals.Await(giveUp)
	s.queues.Await(giveUp)
}

func (s *stores) commit(t stretch) {
	s.queues.Commit(t.start, t.end)
	s.totals.Commit(t.start, t.end)
	s.clients.Commit(t.start, t.end)
}

func (s *stores) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	s.queues.Close(ctx.Done())
	s.totals.Close(ctx.Done())
}

// keyOf hashes what identifies an object. The files hold these keys, so they must never change.
func keyOf(kind byte, id uint64, vhost, name string) timeseries.Key {
	b := append(make([]byte, 0, 256), kind)
	b = binary.LittleEndian.AppendUint64(b, id)
	b = binary.AppendUvarint(b, uint64(len(vhost)))
	sum := sha256.Sum256(append(append(b, vhost...), name...))
	return timeseries.Key(binary.LittleEndian.Uint64(sum[:]))
}

// queueKey has the id to tell apart the queues that had one name, and the name
// since ids start anew when the node joins another cluster.
func queueKey(def *meta.Queue) timeseries.Key { return keyOf('q', def.ID, def.VHost, def.Name) }

func vhostKey(vhost string) timeseries.Key { return keyOf('v', 0, vhost, "") }

func gaugeKey(g NodeGauge) timeseries.Key { return keyOf('n', uint64(g), "", "") }

func connectionKey(s *broker.Session) timeseries.Key { return keyOf('c', s.ID(), "", "") }

type exchangeKey struct{ vhost, name string }

func (x exchangeKey) series() timeseries.Key { return keyOf('x', 0, x.vhost, x.name) }

type channelOf struct {
	session *broker.Session
	channel *broker.Channel
}

func (c channelOf) series() timeseries.Key {
	return keyOf('h', c.session.ID()<<16|uint64(c.channel.Number()), "", "")
}
