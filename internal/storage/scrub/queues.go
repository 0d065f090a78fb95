package scrub

import (
	"context"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// walkShare keeps walks, which read every index, to a tenth of the time however many files are suspect.
const walkShare = 10

// Finding is the damaged messages that one queue still holds.
type Finding struct {
	Queue    uint64 `json:"queue"`
	Messages int64  `json:"messages"`
	// From and Through are the first and the last of them, and Files are where they lie.
	From    ledger.Key `json:"from"`
	Through ledger.Key `json:"through"`
	Files   []suspect  `json:"files"`
	// Reason is why the first cannot be read.
	Reason string `json:"reason"`
}

// Segments returns the segments that hold the messages.
func (f *Finding) Segments() (segments []uint64) {
	for _, file := range f.Files {
		segments = append(segments, file.First)
	}
	return segments
}

func (f *Finding) add(rot ledger.Rot) {
	if f.Messages == 0 {
		f.From = rot.Item.Key()
		f.Reason = rot.Reason
	}
	f.Messages++
	f.Through = rot.Item.Key()
	segment := rot.At.Segment()
	if _, known := suspectAt(f.Files, segment); !known {
		f.Files = append(f.Files, suspect{First: segment, Last: segment, Unreadable: rot.Unreadable})
	}
}

// walk reads all indexes, and the messages in the suspect files and in those of the findings.
func (s *Scrubber) walk(ctx context.Context) error {
	suspects := s.state.Suspects
	w := walk{Scrubber: s, suspects: suspects}
	if err := w.run(ctx, func(*Finding) *ledger.Check { return &ledger.Check{From: ledger.FirstKey, Through: ledger.LastKey} }); err != nil {
		return err
	}
	if len(suspects) > 0 && w.met == 0 {
		s.options.Logger.Info("the scrub met wrong bytes, which cost no queued message", "files", len(suspects), "segment", suspects[0].First)
	}
	s.update(func(st *state) { st.Suspects = nil })
	return nil
}

// recheck reads only the messages of the findings, and those between them.
func (s *Scrubber) recheck(ctx context.Context) error {
	before := len(s.state.Findings)
	if before == 0 {
		return nil
	}
	w := walk{Scrubber: s}
	err := w.run(ctx, func(known *Finding) *ledger.Check {
		if known.Messages == 0 {
			return nil
		}
		return &ledger.Check{From: known.From, Through: known.Through}
	})
	if len(s.state.Findings) != before {
		s.save()
	}
	return err
}

// walk is one visit to each queue.
type walk struct {
	*Scrubber
	suspects []suspect
	// met counts the damaged messages, known or new.
	met int64
	// impatient is set once a replica has not had its answers in time. The next recheck sees what came of them.
	impatient bool
}

// run replaces the findings. plan is given a queue's old one, and returns what to check, if anything.
func (w *walk) run(ctx context.Context, plan func(known *Finding) *ledger.Check) error {
	started := time.Now()
	defer func() {
		w.state.checkedAt = time.Now()
		w.nextWalk = time.Now().Add((walkShare - 1) * time.Since(started))
	}()
	known := map[uint64]Finding{}
	for _, f := range w.state.Findings {
		known[f.Queue] = f
	}
	var findings []Finding
	for _, q := range w.ledger.Queues() {
		old := known[q.ID()]
		check := plan(&old)
		if check == nil {
			continue
		}
		found, mended, err := w.queue(ctx, q, check, slices.Concat(w.suspects, old.Files))
		if err != nil {
			return err
		}
		w.report(&old, &found, mended)
		if found.Messages > 0 {
			findings = append(findings, found)
		}
	}
	w.update(func(st *state) { st.Findings = findings })
	return nil
}

// queue returns what is left damaged in q, and how many messages were mended.
func (w *walk) queue(ctx context.Context, q *ledger.Queue, check *ledger.Check, files []suspect) (left Finding, mended int64, err error) {
	left.Queue = q.ID()
	check.Suspect = func(segment uint64) bool {
		_, is := suspectAt(files, segment)
		return is
	}
	for more := true; more; {
		var found []ledger.Rot
		var read int64
		found, read, more, err = q.Check(check)
		if err != nil {
			return left, mended, err
		}
		for i := range found {
			file, _ := suspectAt(files, found[i].At.Segment())
			found[i].Unreadable = found[i].Unreadable || file.Unreadable
		}
		asked := w.askPeers(ctx, q, found)
		for _, rot := range found {
			if asked && !isStillDamaged(q, &rot) {
				mended++
			} else {
				left.add(rot)
			}
		}
		if err := w.spend(ctx, read); err != nil {
			return left, mended, err
		}
	}
	return left, mended, nil
}

func isStillDamaged(q *ledger.Queue, rot *ledger.Rot) bool {
	_, damaged := q.FindRot(&rot.Item)
	return damaged
}

// askPeers reports whether any of the messages was asked for. A copy is of no use
// beside a bad sector, since a delivery would still touch that and stop the node.
func (w *walk) askPeers(ctx context.Context, q *ledger.Queue, found []ledger.Rot) bool {
	readable := slices.DeleteFunc(slices.Clone(found), func(rot ledger.Rot) bool { return rot.Unreadable })
	tried := q.AskPeers(readable)
	if len(tried) == 0 || w.impatient {
		return len(tried) > 0
	}
	patience, cancel := context.WithTimeout(ctx, ledger.MendPatience)
	defer cancel()
	for _, done := range tried {
		select {
		case <-done:
		case <-patience.Done():
			w.impatient = true
		}
	}
	return true
}

// report logs and counts what is new in a queue.
func (w *walk) report(old, left *Finding, mended int64) {
	w.met += left.Messages + mended
	fresh := max(left.Messages+mended-old.Messages, 0)
	w.update(func(st *state) {
		if st.Current != nil {
			st.Current.Damaged += fresh
			st.Current.Mended += mended
		}
	})
	if mended > 0 {
		w.options.Logger.Warn("the scrub found damaged messages, which are now mended; check the disk", "queue", w.options.Name(left.Queue), "messages", mended)
	}
	if left.Messages > old.Messages {
		w.options.Logger.Error("the scrub found damaged messages, which are still queued and have no intact copy here",
			"queue", w.options.Name(left.Queue), "messages", left.Messages, "segment", left.Files[0].First, "reason", left.Reason)
	}
}
