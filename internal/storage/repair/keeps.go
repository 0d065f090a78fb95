package repair

import "github.com/siltmq/siltmq/msgstore"

// Keeps reports whether a repair would keep one reference of the intact record at an address.
func (p *Plan) Keeps(at msgstore.Address, ref msgstore.Ref) bool { return p.isQueued(at, ref) }
