package queue

import "testing"

// A node of release 0.1 knows the error by this text alone.
func TestStaleEpochKeepsItsReleasedText(t *testing.T) {
	const released = "a sharded queue was resized while this node was out of touch"
	if StaleEpochText != released || ErrStaleEpoch.Error() != released {
		t.Errorf("the text is %q and the error %q, want %q", StaleEpochText, ErrStaleEpoch, released)
	}
}
