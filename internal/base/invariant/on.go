//go:build invariants || race

package invariant

// Enabled says that checks are compiled in.
const Enabled = true
