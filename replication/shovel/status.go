package shovel

import (
	"strings"

	"github.com/siltmq/siltmq/broker"
)

// Statuses implements broker.Links.
func (s *Shovels) Statuses() (statuses []broker.LinkStatus) {
	var sources []*end
	s.mu.Lock()
	for at := range s.shovels {
		if sh := s.runningHere(at); sh != nil {
			statuses = append(statuses, sh.status())
			sources = append(sources, &sh.definition.source)
		}
	}
	s.mu.Unlock()
	// A link that has failed cannot ask its source, which is when the backlog matters most.
	for i, source := range sources {
		q := s.localQueue(source)
		if q == nil {
			continue
		}
		if counts := q.Status(); !counts.Unknown {
			statuses[i].Backlog = counts.Ready
			statuses[i].Details["backlog_known"] = true
		}
	}
	return statuses
}

// localQueue returns an end's queue if that is on this broker, or else nil.
func (s *Shovels) localQueue(e *end) *broker.Queue {
	if e.queue == nil || len(e.uris) != 1 || !e.uris[0].Local() {
		return nil
	}
	return s.broker.Queue(e.uris[0].VHost, *e.queue)
}

func (sh *shovel) status() broker.LinkStatus {
	d := sh.definition
	status := broker.LinkStatus{
		VHost: sh.vhost, Name: sh.name, LinkHealth: broker.LinkHealth{State: broker.LinkStarting, Since: sh.defined},
		Details: map[string]any{"type": sh.kind(), "ack_mode": string(d.ackMode)},
	}
	if sh.link != nil {
		status.LinkHealth = sh.link.Health()
	}
	for key, name := range d.names() {
		status.Details[strings.ReplaceAll(key, "-", "_")] = name
	}
	for prefix, e := range map[string]*end{"src_": &d.source, "dest_": &d.destination} {
		shown := make([]string, len(e.uris))
		for i, uri := range e.uris {
			shown[i] = uri.String()
		}
		status.Details[prefix+"uri"] = strings.Join(shown, " ")
		status.Details[prefix+"protocol"] = "amqp091"
		if e.inProcess {
			status.Details[prefix+"protocol"] = "local"
		}
	}
	return status
}

// Restart implements broker.Links.
func (s *Shovels) Restart(vhost, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	sh := s.runningHere(id{vhost: vhost, name: name})
	if sh != nil && sh.link != nil {
		sh.link.Restart()
	}
	return sh != nil
}
