//go:build soak

package process_test

import "testing"

func TestSoakDeadLettersToAWideFanout(t *testing.T) { deadLetterToAFanout(t, 4900, 2200, 128) }

func TestSoakALargeMessageExpiresInManyQueues(t *testing.T) { expireInManyQueues(t, 8<<20, 200, 160) }
