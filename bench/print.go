package bench

import (
	"cmp"
	"fmt"
	"io"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// printer prints a run for people.
type printer struct {
	out    io.Writer
	headed bool // the columns have been named
}

// printf drops errors: a closed terminal is no reason to skip the clean-up.
func (r *printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(r.out, format, args...) }

func (r *printer) heading(cfg Config, product, durability string) {
	r.printf("broker %q, durability %s, driver %s: producers %d, consumers %d, queues %d",
		product, durability, cmp.Or(cfg.Driver, codecDriver), cfg.Producers, cfg.Consumers, cfg.Queues)
	if cfg.QueueType == quorumQueue {
		r.printf(" (quorum)")
	}
	if cfg.Fanout {
		r.printf(" (fanout)")
	}
	if cfg.Producers > 0 {
		mode := "persistent"
		if cfg.Transient {
			mode = "transient"
		}
		if cfg.Body == jsonBody {
			mode += " json"
		}
		r.printf(", %d B %s, confirm window %d", cfg.Size, mode, cfg.ConfirmWindow)
	}
	if cfg.Consumers > 0 {
		r.printf(", prefetch %d", cfg.Prefetch)
	}
	r.printf("\n")
}

func (r *printer) line(s Second) {
	const columns = "%5s %12s %12s %12s %12s %12s %12s%s\n"
	if !r.headed {
		r.headed = true
		r.printf(columns, "time", "published/s", "delivered/s", "confirm p50", "confirm p99", "deliver p50", "deliver p99", "")
	}
	cells := []any{fmt.Sprintf("%.0fs", s.End), fmt.Sprintf("%.0f", s.Published), fmt.Sprintf("%.0f", s.Delivered)}
	for _, micros := range []int64{s.ConfirmP50, s.ConfirmP99, s.DeliveryP50, s.DeliveryP99} {
		cells = append(cells, latencyText(micros))
	}
	r.printf(columns, append(cells, blockedNote(s))...)
}

func (r *printer) operationsLine(s Second) {
	const columns = "%5s %12s %12s %12s%s\n"
	if !r.headed {
		r.headed = true
		r.printf(columns, "time", "operations/s", "p50", "p99", "")
	}
	r.printf(columns, fmt.Sprintf("%.0fs", s.End), fmt.Sprintf("%.0f", s.Published), latencyText(s.ConfirmP50), latencyText(s.ConfirmP99), blockedNote(s))
}

func blockedNote(s Second) string {
	if s.Blocked {
		return "  blocked"
	}
	return ""
}

func (r *printer) beginSummary(err error) {
	r.printf("\n")
	if err != nil {
		r.printf("partial results: the run did not complete\n")
	}
}

func (r *printer) summary(result Result, err error) {
	r.beginSummary(err)
	r.printf("published %d, confirmed %d, delivered %d, redelivered %d in %.2f s\n",
		result.published, result.confirmed, result.delivered, result.redelivered, result.elapsed.Seconds())
	r.printf("rate %.0f messages/s\n", result.Rate)
	r.usage(result)
	if result.ConfirmLatency.TotalCount()+result.deliveryLatency.TotalCount() == 0 {
		return
	}
	r.latencyHeading()
	r.latencyRow("confirm", result.ConfirmLatency)
	r.latencyRow("delivery", result.deliveryLatency)
}

func (r *printer) operationsSummary(result Result, err error) {
	r.beginSummary(err)
	r.printf("completed %d operations in %.2f s\n", result.confirmed, result.elapsed.Seconds())
	r.printf("rate %.0f operations/s\n", result.Rate)
	r.usage(result)
	r.latencyHeading()
	r.latencyRow("each", result.ConfirmLatency)
}

func (r *printer) usage(result Result) {
	if u := result.series.usage(); u != nil {
		r.printf("broker used %.2f cores and %d MiB of memory, and wrote %d MiB\n", u.Cores, u.ResidentBytes>>20, u.WrittenBytes>>20)
	}
}

const latencyColumns = "%-8s %11s %11s %11s %11s %11s %11s\n"

func (r *printer) latencyHeading() {
	r.printf(latencyColumns, "latency", "p50", "p90", "p99", "p99.9", "p99.99", "max")
}

func (r *printer) latencyRow(name string, h *hdr.Histogram) {
	r.printf(latencyColumns, name, percentile(h, 50), percentile(h, 90), percentile(h, 99), percentile(h, 99.9), percentile(h, 99.99), percentile(h, 100))
}

func percentile(h *hdr.Histogram, p float64) string {
	return latencyText(h.ValueAtPercentile(p))
}

func latencyText(micros int64) string {
	if micros == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f ms", float64(micros)/1000)
}
