package node

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func textParameter(name, value string) meta.Command {
	quoted, _ := json.Marshal(value) // a string always encodes
	return meta.Put(meta.Parameter{Name: name, Value: quoted})
}

// seed writes the definitions that the settings ask for. isNew says that this
// is the node's first start.
func (n *node) seed(isNew bool) error {
	var commands []meta.Command
	if isNew {
		host, _ := os.Hostname()
		// Federation tells brokers apart by name, even two on one host.
		name, id := definitions.GenerateIdentity(broker.RandomName(""), host)
		commands = append(commands,
			textParameter(broker.ClusterNameParameter, name),
			textParameter(definitions.ClusterIDParameter, id))
	}
	if name := n.config.ClusterName; name != "" {
		commands = append(commands, textParameter(broker.ClusterNameParameter, name))
	}
	if s := n.config.Seed; n.config.DefinitionsFile == "" && n.isBlank() {
		commands = append(commands,
			meta.Put(meta.VHost{Name: s.VHost, Description: "Default virtual host", DefaultQueueType: s.QueueType}),
			meta.Put(meta.User{Name: s.User, PasswordHash: password.Hash(s.Password), Algorithm: password.SHA256, Tags: s.Tags}),
			meta.Put(meta.Permission{User: s.User, VHost: s.VHost, Configure: s.Configure, Write: s.Write, Read: s.Read}))
		if n.hasAdopted() {
			commands = append(commands, meta.Put(claims.Permission(s.User)))
		}
	}
	_, err := n.definitions.Submit(commands...)
	return err
}

// warnOfPlaceholderPassword looks for a first user whose password is the text of
// a placeholder, as release 0.1 made it. Anyone who has seen the file can log in with that.
func (n *node) warnOfPlaceholderPassword() {
	seed := n.config.Seed
	if !strings.Contains(seed.WrittenPassword, "$(") || seed.WrittenPassword == seed.Password {
		return
	}
	n.definitions.View(func(s *meta.State) {
		for _, name := range slices.Compact([]string{seed.User, seed.WrittenUser}) {
			user, exists := s.User(name)
			if exists && password.Matches(user.Algorithm, user.PasswordHash, seed.WrittenPassword) {
				n.log.Warn("this user's password is the text of the placeholder in default_pass; change it with ctl change_password", "user", name)
			}
		}
	})
}

// isBlank reports whether there is no user and no vhost, as on a new node or
// one whose first definitions file was refused. The vhost that a repair made
// for lack of any definitions does not count.
func (n *node) isBlank() bool {
	var users, vhosts int
	n.definitions.View(func(s *meta.State) {
		users = s.Total(meta.KindUser)
		vhosts = s.Total(meta.KindVHost)
	})
	onlyFromRepair := vhosts == 1 && n.hasAdopted()
	return users == 0 && (vhosts == 0 || onlyFromRepair)
}

// hasAdopted reports whether the vhost of the queues that a repair adopts exists.
func (n *node) hasAdopted() (has bool) {
	n.definitions.View(func(s *meta.State) { _, has = s.VHost(claims.VHost) })
	return has
}
