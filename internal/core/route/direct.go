package route

import "github.com/siltmq/siltmq/internal/base/wire"

// direct matches the bindings whose key is the message's.
type direct[D comparable] map[string]*destinations[D]

func (x direct[D]) Bind(key string, _ wire.Table, to D) {
	if x[key] == nil {
		x[key] = &destinations[D]{}
	}
	x[key].add(to)
}

func (x direct[D]) Unbind(key string, _ wire.Table, to D) {
	if set := x[key]; set != nil {
		set.remove(to)
		if len(set.list) == 0 {
			delete(x, key)
		}
	}
}

func (x direct[D]) Match(m *Message, into []D) []D {
	if set := x[string(m.Key)]; set != nil {
		return append(into, set.list...)
	}
	return into
}

func (direct[D]) KeyOnly() bool { return true }
