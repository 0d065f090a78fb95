package multiraft

// Probe returns once the loop has come round and the log could be written to,
// or the Engine is closed. It does not return while either is stuck.
func (e *Engine) Probe() {
	if e.await(func() {}) {
		_, _ = e.ledger.Begin().Commit() // it wrote nothing
	}
}
