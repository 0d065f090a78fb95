package cluster

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/peertest"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/transport"
)

var silent = slog.New(slog.DiscardHandler)

// withFounder runs test on a cluster of one, named "a", that can reach nobody.
func withFounder(t *testing.T, test func(*testing.T, *Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		if c := startEmpty(t, Config{Name: "a", Network: peertest.Isolated(), Peers: map[string]string{"a": "a:1"}, Logger: silent}); c != nil {
			synctest.Wait() // for its first lease
			test(t, c)
		}
	})
}

// FuzzGossip checks that no gossip crashes a node, or blocks its publishers once the peer has gone.
func FuzzGossip(f *testing.F) {
	peertest.SkipMinimizing(f)
	reply := remote.AppendContent([]byte{kindReply, 1, '/'}, &queue.Content{RoutingKey: []byte("amq.rabbitmq.reply-to.1.x"), Body: []byte("body")})
	f.Add([]byte{kindState, 5, 1, 0}, reply)
	f.Add(reply[:len(reply)-1], []byte{kindState, 9, 1, 1})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		withFounder(t, func(t *testing.T, c *Cluster) {
			peertest.Play(func(conn net.Conn) { c.serveGossip(conn, transport.Hello{Name: "b", ID: 2}) }, first, second)
			if alarm := c.broker.Load().Alarm(); alarm != nil {
				t.Fatalf("the alarm for %v outlasts its node", alarm.Resources)
			}
		})
	})
}

// FuzzJoinRequest checks that whatever asks to join, the roster stays sound and keeps its founder.
func FuzzJoinRequest(f *testing.F) {
	peertest.SkipMinimizing(f)
	const newcomer = `{"Member":{"name":"b","address":"b:1","token":"t"}}`
	f.Add(newcomer, newcomer)
	f.Add(newcomer, `{"Member":{"id":1,"name":"b","address":"b:2","token":"u","drained":true}}`)
	f.Add(`{"Member":null}`, `{"Member":{"name":"a","address":"a:2","token":"t"}}`)
	f.Add(`{"Member":{"token":"t"}}`, `{"Member":{"name":"b","token":"t"}}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		withFounder(t, func(t *testing.T, c *Cluster) {
			founder := c.roster.Load().byID(firstID)
			for _, request := range []string{first, second} {
				near, far := net.Pipe()
				go func() { _, _ = io.WriteString(far, request) }() // the node may hang up first
				go func() { _, _ = io.Copy(io.Discard, far) }()
				c.serveJoin(near, transport.Hello{Features: uint64(c.ownFeatures())})
				_ = near.Close()
			}
			r := storedRoster(c.definitions)
			for _, m := range r.Members {
				if m.Name == "" || m.Address == "" || m.ID > r.LastID || r.byID(m.ID) != m || r.byName(m.Name) != m {
					t.Errorf("%+v is a member of %+v", m, r)
				}
			}
			if r.byID(firstID) != founder {
				t.Errorf("%+v has lost %+v", r, founder)
			}
		})
	})
}

// FuzzJoinAnswer checks that a node counts as joined only with an identity that it can restart from.
func FuzzJoinAnswer(f *testing.F) {
	const members = `"last_id":2,"members":[{"id":1,"name":"a"},{"id":2,"name":"b"}]`
	f.Add(`{"Formed":true,"Cluster":"c","Roster":{` + members + `}}`)
	f.Add(`{"Formed":true,"Roster":{` + members + `}}`)
	f.Add(`{"Formed":true,"Cluster":"c","Roster":{}}`)
	f.Add(`{"Refusal":"no"}`)
	f.Fuzz(func(t *testing.T, encoded string) {
		var answer joinAnswer
		if json.Unmarshal([]byte(encoded), &answer) != nil {
			return
		}
		c := &Cluster{config: Config{Name: "b", FS: fakedisk.New(1), IdentityFile: "membership"}, log: silent}
		c.identity.Store(&identity{Name: "b"})
		if joined, _ := c.handleJoinAnswer(answer); !joined {
			return
		}
		if id, err := c.loadIdentity(); err != nil || id.Cluster == "" || id.ID == 0 || id.ID > id.Roster.LastID {
			t.Fatalf("joined as %+v: %v", id, err)
		}
	})
}

// FuzzUnlogged checks that no request about a block crashes a node, or changes what it stores.
func FuzzUnlogged(f *testing.F) {
	peertest.SkipMinimizing(f)
	const token = 7
	put, _ := meta.EncodeCommands([]meta.Command{meta.Put(meta.Queue{ID: 1, VHost: "/", Name: "q", Type: "classic", Home: "b"})})
	change := append([]byte{kindChange}, request{token: token, commands: put}.encode()...)
	f.Add(append([]byte{kindClaim}, request{token: token, name: subject{vhost: "/", name: "q"}}.encode()...), change)
	f.Add(change[:len(change)-1], []byte{kindFollow, token, 99, 0, 0, 0})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		withFounder(t, func(t *testing.T, c *Cluster) {
			if _, err := c.definitions.submit(submitTimeout, meta.Put(meta.VHost{Name: "/"}), meta.OpenBlock(token, 2)); err != nil {
				t.Fatal(err)
			}
			index, before := c.config.Definitions.Snapshot()
			peertest.Play(func(conn net.Conn) { c.unlogged.serve(conn, transport.Hello{Name: "b", ID: 2}) }, first, second)
			if later, after := c.config.Definitions.Snapshot(); later == index && !bytes.Equal(before, after) {
				t.Fatal("the stored definitions changed with no entry")
			}
		})
	})
}
