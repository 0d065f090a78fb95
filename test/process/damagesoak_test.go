//go:build soak

package process_test

import "testing"

func TestSoakOneSlowQueueOfAFanoutOf501(t *testing.T) { checkSlowQueueOfFanout(t, 500, 4000) }
