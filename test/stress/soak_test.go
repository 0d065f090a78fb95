//go:build linux && soak

package stress

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/seeds"
)

func TestSoakStressUnderCaps(t *testing.T) {
	stress(t, seeds.Range(1, 200), diskAlarm, memoryBudget, descriptorLimit, killedNode)
}
