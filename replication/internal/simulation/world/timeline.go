//go:build simulation

package world

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The subjects of events, besides the names of the workloads.
const (
	faultSubject   = "cluster"
	serviceSubject = "service"
	logSubject     = "log"
)

// A report shows all faults, and the last so many of its subject's events and of the nodes' warnings.
const (
	shownEvents   = 20
	shownWarnings = 12
)

// A moment is the simulated time since the start. Zero means never.
type moment = time.Duration

// timeline records what happens, for the report of a violation.
type timeline struct {
	mix     mix
	verbose bool
	start   time.Time
	last    atomic.Int64

	mu     sync.Mutex
	events []event
}

type event struct {
	at            moment
	subject, text string
}

func (e event) String() string { return fmt.Sprintf("%8.3f %s: %s", e.at.Seconds(), e.subject, e.text) }

// now returns a moment after all earlier ones, by a nanosecond if the clock has not moved.
func (t *timeline) now() moment {
	for {
		last := t.last.Load()
		next := max(last+1, int64(time.Since(t.start)))
		if t.last.CompareAndSwap(last, next) {
			return moment(next)
		}
	}
}

func (t *timeline) record(subject, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := event{at: t.now(), subject: subject, text: fmt.Sprintf(format, args...)}
	t.events = append(t.events, e)
	if t.verbose {
		fmt.Println(e)
	}
}

// violate prints a report and ends the process. The history is as of the moment
// when things went wrong, which may be long before that was noticed.
func (t *timeline) violate(subject string, wentWrong moment, format string, args ...any) {
	t.mu.Lock() // for good, so that there is one report
	allowance := map[string]int{subject: shownEvents, logSubject: shownWarnings}
	var shown []string
	for _, e := range slices.Backward(t.events) {
		isRelevant := e.at <= wentWrong && allowance[e.subject] > 0
		if e.subject == faultSubject || isRelevant {
			allowance[e.subject]--
			shown = append(shown, fmt.Sprintf("%.240s", e))
		}
	}
	slices.Reverse(shown)
	fmt.Printf("%v\n%s\n%8.3f\nVIOLATION: %s: %s\n", t.mix, strings.Join(shown, "\n"), t.now().Seconds(), subject, fmt.Sprintf(format, args...))
	if t.verbose {
		dumpGoroutines()
	}
	os.Exit(1)
}

func dumpGoroutines() { _ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 1) } // there is nowhere else to complain

// nodeLog is the slog.Handler of a node. It puts warnings on the timeline.
type nodeLog struct {
	node  *node
	attrs string
}

// isDefinitions reports whether this is the log of the definitions' Raft group, which names its leader nowhere else.
func (l nodeLog) isDefinitions() bool { return strings.Contains(l.attrs, "group=definitions") }

func (l nodeLog) Enabled(_ context.Context, level slog.Level) bool {
	return !l.node.dead.Load() && (level >= slog.LevelWarn || l.node.verbose || l.isDefinitions() || level == slog.LevelInfo)
}

func (l nodeLog) Handle(_ context.Context, r slog.Record) error {
	n := l.node
	if l.isDefinitions() && strings.Contains(r.Message, "became leader") {
		n.locked(func() { n.definitionsLeader = n.name })
		n.record(faultSubject, "%s leads the definitions", n.name)
	}
	if strings.HasPrefix(r.Message, "freed a deleted queue early") {
		n.locked(func() { n.harm.freedEarly = n.now() })
	}
	if strings.HasPrefix(r.Message, "fetched messages that an entry rewinds") {
		n.count("rewind: fetches of what a replica lacked", 1)
	}
	if r.Level >= slog.LevelWarn || n.verbose {
		text := r.Message + l.attrs
		r.Attrs(func(attr slog.Attr) bool {
			text += " " + attr.String()
			return true
		})
		n.record(logSubject, "%s: %s", n.name, text)
		isLoss := strings.Contains(text, "a replica has lost data") || strings.Contains(text, "it was to be rewound")
		if isLoss && !n.mix.damagesReplicas() {
			n.violate(faultSubject, n.now(), "no fault explains that on %s %s", n.name, text)
		}
	}
	return nil
}

func (l nodeLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		l.attrs += " " + attr.String()
	}
	return l
}

func (l nodeLog) WithGroup(string) slog.Handler { return l }
