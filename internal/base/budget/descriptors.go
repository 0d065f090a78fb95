package budget

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// keptDescriptors are never handed out: 48 for the store, and the rest for
	// the definitions, the runtime, certificates, name look-ups and /proc.
	keptDescriptors = 48 + 20
	// leastDescriptors are handed out however low the process's limit is.
	leastDescriptors = 16
	// leastAffordable are handed out however little memory the node is told that it has.
	leastAffordable = 1024
	// socketMemory is about what an idle connection takes.
	socketMemory = 24 << 10
	// httpMemory is what a stranger can make an HTTP connection take, with the longest header.
	httpMemory = 96 << 10
	// quietTime is how long a Share must go without a shortage before the next one is logged.
	quietTime = time.Minute
)

// Descriptors is the budget for the sockets and files that others can make the
// node open. Each kind of use has a Share with a few descriptors of its own,
// and competes for the common rest, so that no kind can lock another out.
type Descriptors struct {
	AMQP, HTTP, Metrics, Control *Share
	// PeersIn and PeersOut are apart, so that strangers on the cluster's port cannot keep the node from dialling.
	PeersIn, PeersOut *Share
	Links, Spill      *Share

	log *slog.Logger
	// limitSource says where the limit comes from.
	limitSource string
	limit       int64
	shares      []*Share

	mu     sync.Mutex
	common int64 // how many of the common ones are free
	// freed is closed at the next release. It is nil while nobody waits.
	freed chan struct{}
}

// NewDescriptors derives the budget from the process's limit on open files. It
// allows no more connections than would take half of the node's memory.
func NewDescriptors(processLimit, totalMemory int64, listeners int, clustered bool, log *slog.Logger) *Descriptors {
	// A listener takes one, and one for the socket that it holds while it waits for room.
	limit := processLimit - keptDescriptors - 2*int64(listeners)
	if limit < leastDescriptors {
		log.Warn("the limit on open files is too low to keep enough for the store; raise it", "limit", processLimit, "least", processLimit-limit+leastDescriptors)
		limit = leastDescriptors
	}
	limitSource := fmt.Sprintf("the limit of %d open files", processLimit)
	if affordable := max(totalMemory/2/socketMemory, leastAffordable); affordable < limit {
		limit = affordable
		limitSource = fmt.Sprintf("the limit of %d connections, which take half of the node's memory", affordable)
	}
	d := &Descriptors{log: log, limitSource: limitSource, limit: limit, common: limit}
	few := min(max(limit/32, 1), 64)
	var peers int64
	if clustered {
		peers = min(limit/6, 128)
	}
	d.AMQP = d.newShare("amqp", limit/4)
	d.HTTP = d.newShare("http", 2*few)
	d.Metrics = d.newShare("metrics", few)
	for _, s := range []*Share{d.HTTP, d.Metrics} {
		s.most = max(totalMemory/8/httpMemory, s.own)
	}
	d.Control = d.newShare("control", few)
	d.PeersIn = d.newShare("peers_in", peers)
	d.PeersOut = d.newShare("peers_out", peers)
	d.Links = d.newShare("links", few)
	d.Spill = d.newShare("spill", few)
	return d
}

func (d *Descriptors) newShare(name string, own int64) *Share {
	s := &Share{budget: d, name: name, own: own, most: d.limit}
	d.common -= own
	d.shares = append(d.shares, s)
	return s
}

// Limit returns how many all Shares together can take.
func (d *Descriptors) Limit() int64 { return d.limit }

// Usage describes each Share. Its limit is what it could reach while the others keep what they have.
func (d *Descriptors) Usage() []Usage {
	d.mu.Lock()
	defer d.mu.Unlock()
	usage := make([]Usage, len(d.shares))
	for i, s := range d.shares {
		usage[i] = Usage{Name: s.name, Used: s.used, Limit: min(max(s.used, s.own)+d.common, s.most)}
	}
	return usage
}

// Share is one kind of use of the Descriptors. A nil Share has no limit.
type Share struct {
	budget *Descriptors
	name   string
	// It can always have own descriptors, and never more than most.
	own, most int64

	// Guarded by the budget.
	used      int64
	lastShort time.Time
}

// TryAcquire takes a descriptor if there is one.
func (s *Share) TryAcquire() bool { return s.take() == nil }

// Acquire waits for a descriptor, or until ctx ends.
func (s *Share) Acquire(ctx context.Context) error {
	for freed := s.take(); freed != nil; freed = s.take() {
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// take returns nil if it took a descriptor, and otherwise what to wait for.
func (s *Share) take() <-chan struct{} {
	if s == nil {
		return nil
	}
	d := s.budget
	d.mu.Lock()
	hasOwn := s.used < s.own
	mayTakeCommon := d.common > 0 && s.used < s.most
	if hasOwn || mayTakeCommon {
		if !hasOwn {
			d.common--
		}
		s.used++
		d.mu.Unlock()
		return nil
	}
	if d.freed == nil {
		d.freed = make(chan struct{})
	}
	freed := d.freed
	used := s.used
	isNewShortage := time.Since(s.lastShort) > quietTime
	s.lastShort = time.Now()
	d.mu.Unlock()
	if isNewShortage {
		limitSource := d.limitSource
		if used >= s.most {
			limitSource = fmt.Sprintf("the limit of %d such connections, which may take an eighth of the node's memory", s.most)
		}
		d.log.Warn("out of file descriptors, so new connections wait until others close", "use", s.name, "open", used, "under", limitSource)
	}
	return freed
}

// Release gives a descriptor back.
func (s *Share) Release() {
	if s == nil {
		return
	}
	d := s.budget
	d.mu.Lock()
	defer d.mu.Unlock()
	s.used--
	if s.used >= s.own {
		d.common++
	}
	if d.freed != nil {
		close(d.freed)
		d.freed = nil
	}
}
