package inspect

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/meta"
	"github.com/siltmq/siltmq/internal/datadir"
	"github.com/siltmq/siltmq/internal/printable"
)

const (
	defaultVHost = "/"
	// definitionsID is the queue whose Raft log replicates the definitions.
	definitionsID = 0
)

// queueName is as much as is known of what a queue is called.
type queueName struct {
	ID      uint64 `json:"id"`
	VHost   string `json:"vhost,omitempty"`
	Name    string `json:"name,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
	kind    string
}

// String is safe to print.
func (q queueName) String() string {
	switch {
	case q.ID == definitionsID:
		return "#0 (definitions)"
	case q.Deleted:
		return fmt.Sprintf("#%d (deleted)", q.ID)
	case q.Name == "":
		return fmt.Sprintf("#%d", q.ID)
	case q.VHost == defaultVHost:
		return printable.Unambiguous(q.Name)
	}
	return fmt.Sprintf("%s (vhost %s)", printable.Unambiguous(q.Name), printable.Unambiguous(q.VHost))
}

// catalog holds the defined queues by id. It is nil if they cannot be read.
type catalog map[uint64]queueName

func readCatalog(dir datadir.Dir) (catalog, error) {
	state, err := meta.ReadLocal(dir.Definitions())
	if err != nil {
		return nil, err
	}
	names := catalog{}
	for vhost := range state.VHosts() {
		for q := range state.Queues(vhost.Name) {
			names[q.ID] = queueName{ID: q.ID, VHost: q.VHost, Name: q.Name, kind: q.Type}
		}
	}
	return names, nil
}

// hasPeers reports whether the directory belongs to a cluster with other members.
func hasPeers(dir datadir.Dir) (bool, error) {
	state, err := meta.ReadLocal(dir.Definitions())
	if err != nil {
		return false, err
	}
	stored, ok := state.Parameter("", "", broker.MembersParameter)
	if !ok {
		return false, nil
	}
	var roster struct{ Members []struct{} }
	if err := json.Unmarshal(stored.Value, &roster); err != nil {
		return false, fmt.Errorf("reading the cluster's members: %w", err)
	}
	return len(roster.Members) > 1, nil
}

func (c catalog) queue(id uint64) queueName {
	if q, ok := c[id]; ok {
		return q
	}
	return queueName{ID: id, Deleted: c != nil && id != definitionsID}
}

// find returns the id of the queue that the user named, by name or as #id.
func (v *view) find(vhost, name string) (uint64, error) {
	for id, q := range v.names {
		if q.VHost == vhost && q.Name == name {
			return id, nil
		}
	}
	digits, byID := strings.CutPrefix(name, "#")
	id, err := strconv.ParseUint(digits, 10, 64)
	switch byID = byID && err == nil; {
	case byID:
		for _, q := range v.Queues() {
			if q.ID() == id {
				return id, nil
			}
		}
		if _, defined := v.names[id]; defined {
			return id, nil
		}
		return 0, fmt.Errorf("there is no queue #%d", id)
	case v.names == nil:
		return 0, fmt.Errorf("queue names cannot be read now; give %q as '#id', which \"siltmq inspect queues\" shows", name)
	}
	return 0, fmt.Errorf("there is no durable queue %q in vhost %q", name, vhost)
}
