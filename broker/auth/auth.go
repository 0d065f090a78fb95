// Package auth matches names against the patterns of permissions and policies.
// It holds the public names of internal/core/match, where they are documented.
package auth

import "github.com/siltmq/siltmq/internal/core/match"

// The types.
type (
	Pattern = match.Pattern
)

// Compile compiles a policy's pattern. The empty pattern matches everything.
func Compile(expr string) (*Pattern, error) {
	return match.Compile(expr)
}

// CompilePermission compiles a permission's pattern. The empty pattern matches
// only the empty string, and so grants nothing.
func CompilePermission(expr string) (*Pattern, error) {
	return match.CompilePermission(expr)
}

// ExpandTopic fills in {username} and {vhost} in a topic permission's pattern.
// The values match only themselves, whatever characters they hold.
func ExpandTopic(pattern, username, vhost string) string {
	return match.ExpandTopic(pattern, username, vhost)
}
