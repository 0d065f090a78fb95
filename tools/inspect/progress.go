package inspect

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress draws a bar on a terminal, once work has gone on for a while.
type progress struct {
	to          io.Writer // nil unless it is a terminal
	label       string
	done, total int64
	lookAt      int64 // the clock is read only when done gets here
	since       time.Time
	bar         *progressbar.ProgressBar
}

func (in *Inspector) progress() *progress {
	if !isTerminal(in.Err) {
		return &progress{}
	}
	return &progress{to: in.Err, since: time.Now()}
}

// start begins a new bar, and returns what advances it.
func (p *progress) start(label string, total int64) func(int64) {
	p.clear()
	p.label = label
	p.done = 0
	p.total = total
	p.lookAt = 0
	return p.add
}

func (p *progress) add(n int64) {
	const steps, quiet = 1000, 300 * time.Millisecond
	p.done += n
	if p.to == nil || p.done < p.lookAt || p.done >= p.total {
		return
	}
	p.lookAt = p.done + p.total/steps
	if p.bar == nil && time.Since(p.since) > quiet {
		p.bar = progressbar.NewOptions64(p.total, progressbar.OptionSetWriter(p.to), progressbar.OptionSetDescription(p.label),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	if p.bar != nil {
		_ = p.bar.Set64(p.done) // a bar that cannot be drawn is no reason to stop
	}
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}
