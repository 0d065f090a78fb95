package ledger

// KeepPastIf has AllowsPast ask allowed from now on.
func (l *Ledger) KeepPastIf(allowed func() bool) { l.allowsPast.Store(&allowed) }

// AllowsPast reports whether messages may be kept after they have left. In a cluster the
// directory's format does not tell: mending one message raises it, whatever the peers run.
func (l *Ledger) AllowsPast() bool {
	if allowed := l.allowsPast.Load(); allowed != nil && !(*allowed)() {
		return false
	}
	return l.AllowsNewFormat()
}
