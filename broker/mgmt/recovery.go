package mgmt

import (
	"context"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/loss"
)

// recoverer is a broker.Cluster that can say what giving members up costs, and can do so by force.
type recoverer interface {
	ForgetNode(ctx context.Context, name string, force bool) (*loss.Report, error)
	Recover(ctx context.Context, confirm bool) (*loss.Report, error)
}

var (
	errNoCluster   = badRequest("this node is not in a cluster")
	errCannotForce = badRequest("this cluster cannot be changed by force")
)

// unavailableUnlessRefused turns an error that has no kind into a 503. Such an
// error means that a majority is lacking, or that a node did not answer.
func unavailableUnlessRefused(err error) error {
	if err != nil && broker.KindOf(err) == 0 {
		return serviceUnavailable(err.Error())
	}
	return err
}

func forgetNode(c *call) (any, error) {
	cluster := c.server.broker.Cluster()
	name := c.names["node"]
	force := c.flag("force")
	r, able := cluster.(recoverer)
	switch {
	case cluster == nil:
		return nil, errNoCluster
	case !able && force:
		return nil, errCannotForce
	case !able:
		return noContent, unavailableUnlessRefused(cluster.Forget(name))
	}
	report, err := r.ForgetNode(c.Context(), name, force)
	wantsReport := force || c.flag("report")
	if err != nil || !wantsReport {
		return noContent, unavailableUnlessRefused(err)
	}
	return report, nil
}

func recoverCluster(c *call) (any, error) {
	var body struct {
		Confirm bool `json:"confirm"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	cluster := c.server.broker.Cluster()
	r, able := cluster.(recoverer)
	switch {
	case cluster == nil:
		return nil, errNoCluster
	case !able:
		return nil, errCannotForce
	}
	report, err := r.Recover(c.Context(), body.Confirm)
	if err == nil && body.Confirm {
		c.record(audit.Event{Type: "cluster.recovered"})
	}
	return report, unavailableUnlessRefused(err)
}
