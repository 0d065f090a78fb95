package amqp

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/msgstore"
)

func processCPU(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkSmallMessages reports the CPU that publishing, delivering and
// acknowledging one message takes, with no sync. That includes a client that does little.
func BenchmarkSmallMessages(b *testing.B) {
	const batch = 1000
	r := start(b, b.TempDir(), msgstore.Options{NoSync: true}, nil)
	r.declare("q", nil)
	p := r.dial()
	p.send(consumeOf("q"))
	messages := publishes(1, "", "q", strings.Repeat("sixteen-byte-msg ", batch))
	var acks []byte
	var tag uint64
	before := processCPU(b)
	for b.Loop() {
		p.send(messages)
		for range 3 * batch {
			p.frame()
		}
		acks = acks[:0]
		for range batch {
			tag++
			acks = wire.AppendAck(acks, 1, tag, false)
		}
		p.send(acks)
	}
	b.ReportMetric(float64(processCPU(b)-before)/float64(tag), "CPU-ns/message")
}
