package mgmt

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
)

// Tools such as Terraform send the changes to one object side by side.
func TestChangesToOneObjectUndoNoOthers(t *testing.T) {
	r := newRig(t)
	r.define(user("u"))
	for n := 1; n <= 300; n++ {
		value := fmt.Sprintf(`{"value":%d}`, n)
		var sending sync.WaitGroup
		for path, body := range map[string]string{
			"vhost-limits/%2F/max-queues": value, "vhost-limits/%2F/max-connections": value,
			"user-limits/u/max-channels": value, "users/u": fmt.Sprintf(`{"tags":"%d"}`, n),
		} {
			sending.Go(func() {
				if w := r.send(request("admin", "PUT /api/"+path, body)); w.Code != http.StatusNoContent {
					t.Errorf("%s: %d %s", path, w.Code, w.Body)
				}
			})
		}
		sending.Wait()
		r.wantJSON("GET /api/vhost-limits?columns=value", "", fmt.Sprintf(`[{"value":{"max-queues":%d,"max-connections":%[1]d}}]`, n))
		r.wantJSON("GET /api/users?name=u&columns=tags,limits", "", fmt.Sprintf(`[{"tags":["%d"],"limits":{"max-channels":%[1]d}}]`, n))
		if t.Failed() {
			return
		}
	}
}
