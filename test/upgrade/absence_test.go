//go:build upgrade

package upgrade_test

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestExclusiveQueueGoesWithANodeOfTheRelease(t *testing.T) {
	c := startRelease(t)
	old := c.Nodes[2]
	for _, node := range c.Others(old) {
		node.Stop()
		node.Binary = ""
		node.Start()
	}
	_, err := harness.Connect(t, old.URL).QueueDeclare("q", false, false, true, false, nil)
	check(t, err)
	old.Kill()

	client := harness.Connect(t, c.Nodes[0].URL)
	harness.Eventually(t, func() error {
		if client.HasQueue("q") {
			return errors.New("the queue's name is still locked")
		}
		return nil
	})
}
