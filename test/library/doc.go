// Package library tests the durable queue as another module uses it. Its tests have the tag "tools".
package library
