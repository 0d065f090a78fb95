//go:build linux && (tools || soak)

package stress

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// What one flow may come to at most, over all its queues. These keep a seed short.
const (
	maxCopies       = 200_000
	maxCopiedBytes  = 500 << 20
	maxQuorumQueues = 200
	maxQuorumBytes  = 96 << 20 // of one message, since the broker refuses one whose copies exceed its memory
	maxMessageSize  = 16 << 20
	minMessageSize  = 8 // for its number
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

// scale is between for sizes: each order of magnitude is as likely as any other.
func (d dice) scale(low, high int) int {
	return min(high, int(float64(low)*math.Pow(float64(high+1)/float64(low), d.Float64())))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func drawShape(d dice) shape {
	s := shape{
		Tmpfs:       d.oneIn(4),
		SegmentSize: pick(d, 128<<10, 1<<20, 4<<20, 16<<20, 16<<20),
		HTTPClients: pick(d, 0, 0, 0, 1, 2, 16),
		Hold:        time.Duration(d.between(0, 500)) * time.Millisecond,
	}
	for _, kind := range []eventKind{kill, pick(d, fillDisk, fillDisk, shrinkDisk), pick(d, idleAMQP, idleAMQP, idleHTTP)} {
		if !d.oneIn(3) {
			continue
		}
		s.Events = append(s.Events, event{kind, 1.3 * d.Float64()})
		for kind == kill && d.oneIn(3) {
			s.Events = append(s.Events, event{kind, 1.3 * d.Float64()})
		}
	}
	slices.SortFunc(s.Events, func(a, b event) int { return cmp.Compare(a.At, b.At) })
	s.Flows = append(s.Flows, drawFlow(d, pick(d, "deep", "many", "wide", "bulk", "large", "transactions")))
	if d.oneIn(3) {
		s.Flows = append(s.Flows, drawFlow(d, pick(d, "deep", "deep", "many", "wide", "large")))
	}
	return s
}

// drawFlow starts from the proportions of a kind, and adds any features to them.
func drawFlow(d dice, kind string) flowShape {
	f := flowShape{Kind: kind, Keys: d.between(1, 3), Publishers: d.between(1, 4), MinSize: minMessageSize, MaxSize: d.scale(minMessageSize, 2048)}
	width, bytes := pick(d, 1, 1, 2), 0
	switch kind {
	case "deep":
		f.Messages = d.scale(10_000, 150_000)
	case "many":
		f.Keys, width = d.scale(100, 3000), 1
		f.Messages = f.Keys * d.scale(2, 200)
	case "wide":
		f.Keys, width = d.between(1, 2), d.scale(20, 1500)
		f.Messages, f.MaxSize = d.scale(50, 4000), pick(d, f.MaxSize, f.MaxSize, d.scale(4096, 4<<20))
	case "bulk":
		f.MaxSize, width, bytes = d.scale(8<<10, 512<<10), 1, d.between(150, 400)<<20
	case "large":
		f.MaxSize, width, bytes = d.between(2<<20, maxMessageSize), 1, d.between(60, 340)<<20
		f.Publishers = d.between(2, 24)
	case "transactions":
		f.MaxSize, width, bytes = d.scale(16<<10, 4<<20), 1, d.between(100, 300)<<20
		f.Publishers = d.between(3, 8)
	}
	if bytes > 0 {
		f.MinSize = f.MaxSize / 2
		f.Messages = bytes / f.meanSize()
	}
	f.Stages = []stageShape{{Width: width}}
	for range pick(d, 0, 0, 1, 1, 2) {
		f.Stages = append(f.Stages, stageShape{Width: 1})
	}
	if len(f.Stages) > 1 && bytes == 0 && d.oneIn(2) {
		f.Stages[1].Width = d.scale(2, max(2, 2000/width))
	}
	f.shrinkToFit()
	f.drawPublishing(d)
	for i := range f.Stages {
		f.drawStage(d, i)
	}
	return f
}

func (f *flowShape) meanSize() int { return (f.MinSize + f.MaxSize) / 2 }

// shrinkToFit counts the widest stage, which is the last if every copy dies.
func (f *flowShape) shrinkToFit() {
	copies := 1
	for _, s := range f.Stages {
		copies *= s.Width
	}
	f.MaxSize = min(f.MaxSize, maxCopiedBytes/copies)
	f.Messages = max(1, min(f.Messages, maxCopies/copies, maxCopiedBytes/copies/f.meanSize()))
	f.Publishers = min(f.Publishers, f.Messages)
}

func (f *flowShape) drawPublishing(d dice) {
	each := (f.Messages + f.Publishers - 1) / f.Publishers
	f.Burst = d.scale(1+each/200, each)
	f.Transactional = d.oneIn(5)
	if f.Transactional { // mostly small enough to be taken
		f.Burst = min(f.Burst, 1+(8<<20)/f.meanSize())
	}
	if f.Kind == "transactions" {
		f.Transactional, f.Burst = true, d.scale(4<<20, 64<<20)/f.meanSize()
	}
	if d.oneIn(3) {
		f.Priorities = pick(d, 2, 10, 255)
	}
	if d.oneIn(3) {
		f.Expiration, f.Shuffled = d.scale(5, 600), !d.oneIn(4)
	}
	if d.oneIn(5) {
		f.Delay = d.scale(5, 800)
	}
}

// queuesIn returns the number of queues in a stage.
func (f *flowShape) queuesIn(stage int) int {
	if stage == 0 {
		return f.Keys * f.Stages[0].Width
	}
	return f.Stages[stage].Width
}

func (f *flowShape) drawStage(d dice, i int) {
	s, queues := &f.Stages[i], f.queuesIn(i)
	if d.oneIn(3) {
		s.QuorumEvery = max(pick(d, 1, 1, 2), (queues+maxQuorumQueues-1)/maxQuorumQueues)
	}
	if i == 0 && s.QuorumEvery > 0 {
		f.MaxSize = min(f.MaxSize, maxQuorumBytes/s.Width)
	}
	s.MaxPriority = pick(d, f.Priorities, f.Priorities, f.Priorities/2)
	s.Habit = pick(d, prompt, slow, stalled, hoarding, absent, absent)
	s.Connections = min(queues, pick(d, 1, 1, 4, 20))
	s.Prefetch = pick(d, 0, 20, 300)

	// A stage with another behind it needs a cause of death, and the last may have one.
	needsCause := i+1 < len(f.Stages) && (i > 0 || f.Expiration == 0)
	if needsCause || d.oneIn(2) {
		for range pick(d, 1, 1, 2) {
			f.addCause(d, i, pick(d, "ttl", "length", "bytes", "reject"))
		}
	}
	if needsCause && s.Overflow == rejectPublish && s.TTL == 0 && s.RejectEvery == 0 {
		f.addCause(d, i, pick(d, "ttl", "reject"))
	}
}

func (f *flowShape) addCause(d dice, i int, cause string) {
	s := &f.Stages[i]
	arrivals := f.Messages / f.Keys
	if i > 0 {
		arrivals = f.Messages * f.Stages[0].Width
	}
	room := 1 + arrivals/d.between(2, 10)
	switch cause {
	case "ttl":
		s.TTL = d.scale(1, 400)
	case "length":
		s.MaxLength = room
	case "bytes":
		s.MaxBytes = max(room*f.meanSize(), f.MaxSize)
	case "reject":
		s.RejectEvery = d.between(1, 5)
	}
	if s.limited() {
		s.Overflow = pick(d, dropHead, dropHead, rejectPublish, rejectPublish, rejectPublishDLX)
	}
}
