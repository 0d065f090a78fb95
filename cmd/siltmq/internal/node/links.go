package node

import (
	"errors"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/replication/federation"
	"github.com/siltmq/siltmq/replication/link"
	"github.com/siltmq/siltmq/replication/shovel"
)

// linkKind runs the links of one kind. It validates parameters and reports
// from the moment it is made, and connects only between Start and Close.
type linkKind interface {
	Start(local link.Endpoint)
	Close()
}

// registerLinks must come before definitions are imported and front ends run.
func (n *node) registerLinks() error {
	static, err := staticShovels(n.config)
	if err != nil {
		return err
	}
	shovels := shovel.New(n.broker, static, n.log)
	n.onClose(shovels.Close) // in case the start fails before startLinks
	n.links = []linkKind{shovels, federation.New(n.broker, n.log)}
	return nil
}

// CheckShovels reports what is wrong with the shovels in cfg.
func CheckShovels(cfg config.Config) error {
	_, err := staticShovels(cfg)
	return err
}

func staticShovels(cfg config.Config) (all []shovel.Static, problems error) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Shovels)) {
		term := cfg.Shovels[name]
		one, err := shovel.ParseStatic(name, term.Text, term.File, term.Line)
		all = append(all, one)
		problems = errors.Join(problems, err)
	}
	return all, problems
}

// startLinks must come after local serves, so that the links stop before it does.
func (n *node) startLinks(local link.Endpoint) {
	for _, kind := range n.links {
		kind.Start(local)
		n.onClose(kind.Close)
	}
}
