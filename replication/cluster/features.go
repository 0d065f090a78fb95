package cluster

import "github.com/siltmq/siltmq/replication/internal/feature"

func (c *Cluster) ownFeatures() feature.Set {
	if c.config.Withhold {
		return 0
	}
	return feature.All
}
