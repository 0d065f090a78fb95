package front

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestAFullOutboxHoldsTheReaderUntilTheWriterTakesIt(t *testing.T) {
	type test struct {
		size         int
		memoryShort  bool
		beforeWriter string
		afterWriter  string
	}
	const returned = "returned <nil>"
	forEach(t, map[string]test{
		"below the bound":          {size: MaxOutbox - 1, beforeWriter: returned},
		"at the bound":             {size: MaxOutbox, afterWriter: returned},
		"little and memory short":  {size: leastOutbox - 1, memoryShort: true, beforeWriter: returned},
		"some and memory is short": {size: leastOutbox, memoryShort: true, afterWriter: returned},
	}, func(r *rig, c test) {
		answers := r.server.Memory.Answers
		if c.memoryShort {
			defer leave(answers, answers.Limit()/2)()
		} else {
			answers.Charge(-answers.Limit()) // The outbox alone would make it short.
			defer answers.Charge(answers.Limit())
		}
		before := answers.Used()
		r.write(strings.Repeat("x", c.size))
		r.is(answers.Used()-before >= int64(c.size), true)
		r.begin(r.conn.Out.AwaitRoom)
		r.saw(c.beforeWriter)
		finish := r.runWriter()
		r.saw(c.afterWriter)
		r.is(len(finish()), c.size)
	})
}

func TestTooManyUnconfirmedBatchesHoldTheReader(t *testing.T) {
	forEach(t, map[string]bool{"until one completes": false, "until it is stopped": true}, func(r *rig, stop bool) {
		var store fakePublisher
		for range maxUnconfirmedBatches {
			r.is(r.conn.NewBatch().Send(&store), nil)
		}
		r.begin(r.conn.Out.AwaitRoom)
		r.saw("")
		if stop {
			r.conn.Stop(nil)
			r.saw("returned " + ErrStopped.Error())
		} else {
			store.pending[0](nil, nil)
			r.saw("returned <nil>")
		}
	})
}

func TestALargeReturnWaitsBrieflyForClientsToRead(t *testing.T) {
	withRig(t, func(r *rig) {
		release := leave(r.server.Memory.Answers, 0)
		out := &r.conn.Out
		r.is(out.AwaitReturnRoom(SmallWrite), nil)
		r.is(out.AwaitReturnRoom(1<<20),
			"cannot return 1048576 bytes: what clients have not read has reached the limit of 8388608 bytes, an eighth of the memory watermark")
		r.begin(func() error { return out.AwaitReturnRoom(1 << 20) })
		r.saw("")
		release()
		r.saw("returned <nil>")
	})
}

func TestSinksAreServedInRotationAfterTheirAnswers(t *testing.T) {
	withRig(t, func(r *rig) {
		w := &r.conn.Writer
		newSink := func(messages string) *Sink {
			var s *Sink
			pull := func() {
				w.Frames = append(w.Frames, messages[0])
				messages = messages[1:]
				if messages != "" {
					s.Wake()
				}
			}
			s = r.conn.NewSink(pull, nil)
			return s
		}
		newSink("not started").Wake()
		letters := newSink("abc")
		letters.Start([]byte("<"))
		letters.Wake()
		newSink("12").Start([]byte(">"))
		r.is(r.runWriter()(), "<>a1b2c")
	})
}

func TestACancelledSinkIsToldOnTheReader(t *testing.T) {
	withRig(t, func(r *rig) {
		r.conn.NewSink(nil, func() { r.record("cancelled") }).Cancelled()
		r.saw("")
		r.runTasks()
		r.saw("cancelled")
	})
}

func TestALargeBodyIsWrittenThroughABoundedBuffer(t *testing.T) {
	forEach(t, map[string]int{"paid for": writeSize, "lean": leanWriteSize}, func(r *rig, size int) {
		if size == leanWriteSize {
			defer leave(r.server.Memory.WriteBuffers, 0)()
		}
		finish := r.runWriter()
		w := &r.conn.Writer
		body := strings.Repeat("0123456789", 200_000)
		r.write("answer ")
		w.WriteNow(func() {
			r.is(w.Size(), size)
			rest := w.WriteMost([]byte(body))
			w.Frames = append(w.Frames, rest...)
			r.is(cap(w.Frames) <= 4*size, true)
		})
		r.is(finish() == "answer "+body, true)
		r.is(w.Sent(), len("answer ")+len(body))
	})
}

func TestNothingIsWrittenAfterAnAbort(t *testing.T) {
	withRig(t, func(r *rig) {
		finish := r.runWriter()
		w := &r.conn.Writer
		r.write("whole")
		synctest.Wait()
		w.WriteNow(func() {
			w.Frames = append(w.Frames, "half a mess"...)
			w.Abort(ErrStopped)
		})
		r.write("later")
		r.is(finish(), "whole")
		r.is(r.conn.cause, ErrStopped)
	})
}
