package definitions

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// A broker that is given no cluster name makes one up: siltmq-TOKEN@HOST, where
// TOKEN is how the random part of its cluster id starts. Federation tells brokers
// apart by name, so two that shared one would split a buffer's messages between
// them. A name that someone chose is part of the definitions, as in RabbitMQ. A
// generated one is not, and an export leaves it out.
//
// Exports of release 0.1 have it, though, and lack the cluster id that would
// prove it generated. So an import goes by the name's form, and an export marks
// a chosen name that happens to have that form.

// chosenNameKey is that mark, at the top level of a file.
const chosenNameKey = "cluster_name_is_chosen"

var generatedName = regexp.MustCompile(`^siltmq-([A-Za-z0-9_-]{6})@`)

var errGeneratedName = errors.New("it was generated for the broker that exported it, and two brokers with one name would split what federation sends them; " +
	"if this broker replaces that one, set the name with ctl set_cluster_name")

const clusterIDPrefix = "siltmq-cluster-id-"

// GenerateIdentity returns the name and the id of a new cluster on a host.
// random is at least six characters of URL-safe base64.
func GenerateIdentity(random, host string) (name, id string) {
	return "siltmq-" + random[:6] + "@" + host, clusterIDPrefix + random
}

// ClusterID returns the cluster's id, which is empty if it has none.
func ClusterID(s *meta.State) string { return globalText(s, ClusterIDParameter) }

// nameToken returns the TOKEN of a name that has the form of a generated one.
func nameToken(name string) (token string, found bool) {
	match := generatedName.FindStringSubmatch(name)
	if match == nil {
		return "", false
	}
	return match[1], true
}

func globalText(s *meta.State, parameter string) (text string) {
	p, _ := s.Parameter("", "", parameter)
	_ = json.Unmarshal(p.Value, &text) // an absent one is empty
	return text
}

// hasGeneratedName reports whether the cluster's name is the one made up for it.
func hasGeneratedName(s *meta.State) bool {
	token, found := nameToken(globalText(s, meta.ClusterNameParameter))
	return found && strings.HasPrefix(ClusterID(s), clusterIDPrefix+token)
}

// hasLookalikeName reports whether the cluster's name was chosen, but looks generated.
func hasLookalikeName(s *meta.State) bool {
	_, found := nameToken(globalText(s, meta.ClusterNameParameter))
	return found && !hasGeneratedName(s)
}

// checkClusterName refuses a name that was generated for another broker.
func (in *Import) checkClusterName(value json.RawMessage) error {
	var name string
	_ = json.Unmarshal(value, &name) // the broker refuses any other type
	token, found := nameToken(name)
	if !found || in.header.nameIsChosen || name == in.ClusterName {
		return nil
	}
	// A file that is no export of ours may be an edited one. Nearly every random
	// token has a capital, and a name such as siltmq-europe@mq has none.
	if in.header.product == ProductName || token != strings.ToLower(token) {
		return errGeneratedName
	}
	return nil
}
