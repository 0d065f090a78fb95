package route

import "github.com/siltmq/siltmq/internal/base/wire"

// fanout matches every binding.
type fanout[D comparable] struct{ all destinations[D] }

func (x *fanout[D]) Bind(_ string, _ wire.Table, to D)   { x.all.add(to) }
func (x *fanout[D]) Unbind(_ string, _ wire.Table, to D) { x.all.remove(to) }
func (x *fanout[D]) Match(_ *Message, into []D) []D      { return append(into, x.all.list...) }
func (*fanout[D]) KeyOnly() bool                         { return true }
