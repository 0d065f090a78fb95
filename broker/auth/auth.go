// Package auth checks passwords against RabbitMQ's hashes, and names against the
// patterns of permissions and policies. It keeps no state, and all of it is safe
// for concurrent use.
//
// It starts no goroutine and takes no lock of its own. The backtracking engine
// runs one clock goroutine, which ends by itself about a second after the last
// match.
package auth

import "github.com/siltmq/siltmq/internal/password"

// NormalizeAlgorithm returns RabbitMQ's full name for a hashing algorithm.
func NormalizeAlgorithm(name string) (string, error) { return password.NormalizeAlgorithm(name) }

// CheckPassword reports whether hash was made from text. An empty hash matches
// nothing but takes the same time, so check an unknown user against one.
func CheckPassword(algorithm string, hash []byte, text string) bool {
	return password.Matches(algorithm, hash, text)
}
