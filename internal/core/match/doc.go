// Package match matches names against the patterns of permissions and policies.
// It keeps no state, and all of it is safe for concurrent use.
//
// It starts no goroutine and takes no lock of its own. The backtracking engine
// runs one clock goroutine, which ends by itself about a second after the last
// match.
package match
