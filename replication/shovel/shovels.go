package shovel

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// component is what the parameters of dynamic shovels are filed under.
const component = "shovel"

// id names a shovel. A static one has no vhost.
type id struct{ vhost, name string }

func (i id) kind() string {
	if i.vhost == "" {
		return "static"
	}
	return "dynamic"
}

// Shovels runs the shovels of one node.
type Shovels struct {
	broker *broker.Broker
	log    *slog.Logger
	life   context.Context
	end    context.CancelFunc
	// started is closed once local is set.
	started chan struct{}
	local   link.Endpoint
	running sync.WaitGroup

	mu sync.Mutex
	// shovels keeps a deleted one until it has disconnected, for its successor to wait on.
	shovels map[id]*shovel
}

type shovel struct {
	id
	parameter meta.Parameter
	// invalid is set if the parameter does not parse, as when another release wrote it. definition is empty then.
	definition    *definition
	invalid       error
	defined       time.Time
	life          context.Context
	stop          context.CancelFunc
	stopped       chan struct{}
	clusterChange chan struct{} // says that the shovel may have to move
	link          *link.Link    // guarded by Shovels.mu; nil unless it runs here
}

// New registers shovels with b, before any front end runs. None connects until Start.
func New(b *broker.Broker, static []Static, log *slog.Logger) *Shovels {
	s := &Shovels{broker: b, log: log, started: make(chan struct{}), shovels: map[id]*shovel{}}
	s.life, s.end = context.WithCancel(context.Background())
	b.AddComponent(component, s.check)
	b.AddLinks(broker.Shovels, s)
	s.mu.Lock()
	for _, one := range static {
		s.add(&shovel{id: id{name: one.name}, definition: one.definition})
	}
	s.mu.Unlock()
	var stored []meta.Change
	b.View(func(state *meta.State) {
		for v := range state.VHosts() {
			for p := range state.Parameters(v.Name) {
				stored = append(stored, meta.Change{Object: p})
			}
		}
	})
	s.apply(stored)
	b.Observe(s.apply)
	if cluster := b.Cluster(); cluster != nil {
		cluster.Watch(s.clusterChanged)
	}
	return s
}

// Start lets the shovels connect, with local for their ends on this broker.
func (s *Shovels) Start(local link.Endpoint) {
	s.local = local
	close(s.started)
}

// Close stops all shovels and waits for them.
func (s *Shovels) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Shovels) apply(changes []meta.Change) {
	for _, change := range changes {
		if p, ok := change.Object.(meta.Parameter); ok && p.Component == component {
			s.applyParameter(p, change.Deleted)
		}
	}
}

func (s *Shovels) applyParameter(p meta.Parameter, deleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := id{vhost: p.VHost, name: p.Name}
	if old := s.current(at); old != nil {
		unchanged := old.parameter.Author == p.Author && bytes.Equal(old.parameter.Value, p.Value)
		if unchanged && !deleted {
			return
		}
		old.stop()
	}
	if !deleted && s.life.Err() == nil {
		sh := &shovel{id: at, parameter: p}
		sh.definition, sh.invalid = parseDynamic(p.Value)
		if sh.invalid != nil {
			sh.definition = &definition{}
		}
		s.add(sh)
	}
}

// current returns a shovel that has not been told to stop, or nil. It needs mu.
func (s *Shovels) current(at id) *shovel {
	if sh := s.shovels[at]; sh != nil && sh.life.Err() == nil {
		return sh
	}
	return nil
}

// add starts the goroutine that runs a shovel whenever it belongs on this node. It needs mu.
func (s *Shovels) add(sh *shovel) {
	sh.life, sh.stop = context.WithCancel(s.life)
	sh.defined = time.Now()
	sh.stopped = make(chan struct{})
	sh.clusterChange = make(chan struct{}, 1)
	var previous chan struct{}
	if old := s.shovels[sh.id]; old != nil {
		previous = old.stopped
	}
	s.shovels[sh.id] = sh
	s.running.Go(func() {
		defer close(sh.stopped)
		if previous != nil {
			<-previous
		}
		select {
		case <-s.started:
			for s.awaitPlacement(sh, true) {
				s.run(sh)
			}
		case <-sh.life.Done():
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.shovels[sh.id] == sh {
			delete(s.shovels, sh.id)
		}
	})
}

// run returns when the shovel has been told to stop or to move, and has disconnected.
func (s *Shovels) run(sh *shovel) {
	log := s.log.With("shovel", sh.name, "vhost", sh.vhost)
	m := &mover{definition: sh.definition, id: sh.id, clusterName: s.broker.ClusterName, total: sh.definition.deleteAfter}
	spec := link.Spec{
		Connector:      link.Connector{Local: s.local, Author: sh.parameter.Author, Name: "Shovel " + sh.name},
		Run:            m.run,
		ReconnectDelay: m.reconnectDelay,
		Logger:         log,
		Finished: func() {
			// It is about to vanish, so this is all that will tell of it.
			s.broker.Record(audit.Event{Type: "shovel.finished", VHost: sh.vhost, Name: sh.name, Actor: audit.Broker, Messages: new(m.total)})
			// A shovel that was replaced must not remove its successor.
			replaced := sh.life.Err() != nil && s.life.Err() == nil
			if sh.vhost != "" && !replaced {
				if err := s.removeUnlessReplaced(sh.parameter); err != nil {
					log.Error("cannot remove a finished shovel", "error", err)
				}
			}
		},
	}
	if sh.invalid != nil {
		spec.Run = func(context.Context, *link.Attempt) error { return sh.invalid }
	}
	l := link.Start(spec)
	defer l.Stop()
	s.mu.Lock()
	sh.link = l
	s.mu.Unlock()
	s.awaitPlacement(sh, false)
	s.mu.Lock()
	sh.link = nil
	s.mu.Unlock()
}

// removeUnlessReplaced deletes a finished shovel's parameter, but not a newer one that this node has yet to hear of.
func (s *Shovels) removeUnlessReplaced(p meta.Parameter) error {
	session, err := s.broker.ConnectTrusted(p.VHost, nil)
	if err == nil {
		defer session.Close()
		err = session.Change(meta.IfUnchanged(p), meta.Delete(p))
	}
	if broker.KindOf(err) != 0 { // it was replaced, or went with its vhost
		return nil
	}
	return err
}
