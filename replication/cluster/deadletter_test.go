package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestDeadLetterOutlastsASealThatIsLifted(t *testing.T) {
	for _, targetType := range []string{broker.ClassicType, broker.QuorumType} {
		withFounder(t, func(t *testing.T, c *Cluster) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			b := c.broker.Load()
			check(b.Put(meta.VHost{Name: "/"}))
			session, err := b.ConnectTrusted("/", nil)
			check(err)
			defer session.Close()
			for name, arguments := range map[string]wire.Table{
				"source": {"x-message-ttl": int64(100), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "target"},
				"target": {"x-queue-type": targetType},
			} {
				_, err := session.DeclareQueue(meta.Queue{Name: name, Durable: true, Arguments: arguments}, false)
				check(err)
			}
			target := b.Queue("/", "target")
			unseal, err := target.SealEmpty()
			check(err)
			publisher := session.NewTransaction(nil, nil)
			_, err = publisher.Add([]broker.Publishing{{RoutingKey: []byte("source"), Properties: []byte{0, 0}}})
			check(err)
			check(publisher.Commit())

			time.Sleep(3 * time.Second)
			unseal()
			time.Sleep(3 * time.Second)
			synctest.Wait()
			if ready := target.Status().Ready; ready != 1 {
				t.Errorf("the %s queue has %d dead letters, want 1", targetType, ready)
			}
		})
	}
}
