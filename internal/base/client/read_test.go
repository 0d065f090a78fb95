package client

import (
	"bytes"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestContentHeaderMayExceedFrameMax(t *testing.T) {
	for _, size := range []int{wire.FrameMinSize, readBufferSize, 3 * readBufferSize} {
		properties := bytes.Repeat([]byte{7}, size)
		data := delivery(nil, 1, 1, []byte("before"))
		data = wire.AppendDeliver(data, 1, "consumer", 2, false, nil, nil)
		data = wire.AppendContentHeader(data, 1, len("large"), properties)
		data = wire.AppendBody(data, 1, []byte("large"), wire.FrameMinSize)
		data = delivery(data, 1, 3, []byte("after"))
		got := ""
		ch := offline(&chunked{data: data, size: 100_000}, Handler{Deliver: func(d *Delivery) {
			got += string(d.Body) + " "
			if d.Tag == 2 && !bytes.Equal(d.Properties, properties) {
				t.Errorf("properties of %d bytes were altered", size)
			}
		}})
		wantError(t, ch.conn.read(), "hung up")
		if got != "before large after " {
			t.Errorf("with properties of %d bytes, got %q", size, got)
		}
	}
}
