package shovel

import (
	"testing"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestRewritingAllocatesNothing(t *testing.T) {
	overrides, err := properties(wire.Table{"app_id": "a", "delivery_mode": int64(2)})
	if err != nil {
		t.Fatal(err)
	}
	r := &rewriter{overrides: &overrides, hop: wire.AppendTable([]byte{'F'}, nil), addsTimestamp: true, moveIDs: true}
	original := (&wire.Properties{Flags: wire.FlagUserID, UserID: []byte("u")}).Append(nil)
	var d client.Delivery
	if n := testing.AllocsPerRun(100, func() { d.Properties = original; r.address(&d) }); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
	var p wire.Properties
	if err := p.Parse(d.Properties); err != nil || p.Flags != wire.FlagHeaders|wire.FlagAppID|wire.FlagDeliveryMode {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestUnparsablePropertiesAreAddressedAndLeftAsTheyAre(t *testing.T) {
	const cutShort = "\x80\x00\x09x"
	r := &rewriter{exchange: []byte("out"), overrides: &wire.Properties{Flags: wire.FlagPriority}, addsTimestamp: true}
	d := client.Delivery{Properties: []byte(cutShort), Body: []byte("body")}
	r.address(&d)
	if string(d.Exchange) != "out" || string(d.Properties) != cutShort || string(d.Body) != "body" {
		t.Errorf("got %+v", d)
	}
}
