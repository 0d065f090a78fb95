package broker

import "slices"

// passage is a batch's use of a generation.
type passage struct {
	*generation
	moved bool
}

// pass needs Broker.mu, so that a generation that is over gets no new batch.
func (o *outgoing) pass(g *gate) {
	for i := range o.passages {
		if p := &o.passages[i]; p.generation == g.generation {
			p.moved = p.moved || g.moved
			return
		}
	}
	if !o.tentative {
		g.generation.inFlight.Add(1)
	}
	o.passages = append(o.passages, passage{generation: g.generation, moved: g.moved})
}

func endPassages(passages []passage) {
	for _, p := range passages {
		p.inFlight.Add(-1)
	}
}

// afterPassages returns what a batch calls instead of done.
func afterPassages(passages []passage, done func([]int, error)) func([]int, error) {
	return func(refused []int, err error) {
		endPassages(passages)
		confirm := func() { done(refused, err) }
		for _, p := range passages {
			if next := confirm; p.moved && err == nil {
				confirm = func() { p.afterSwitch(next) }
			}
		}
		confirm()
	}
}

// enterShards ends a transaction's tentative time. It routes again what went
// into sharded queues, since they may have been resized meanwhile.
func (p *Publisher) enterShards() {
	b := p.session.broker
	r := &p.router
	out := &p.out
	earlier := out.passages
	out.passages = nil
	out.tentative = false
	if len(earlier) == 0 {
		return
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i := range out.Messages {
		m := &out.Messages[i]
		from := len(out.targets)
		for _, to := range m.Queues {
			at := slices.IndexFunc(earlier, func(p passage) bool { return p.entrances[to] })
			if at >= 0 && p.properties.Parse(m.Properties) == nil {
				r.setKeys(m.RoutingKey, nil, nil)
				r.route(b, p.session.vhost, earlier[at].exchange, &p.properties)
				if len(r.queues) == 1 {
					out.addTargets(r.queues)
					continue
				}
			}
			out.targets = append(out.targets, to)
		}
		m.Queues = out.targets[from:]
	}
}
