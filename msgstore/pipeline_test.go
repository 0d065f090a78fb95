package msgstore

import (
	"bytes"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// piped is a Pipelined of one record.
type piped struct {
	f       *fixture
	ref     Ref
	payload []byte
	at      Location
	// encoding, if set, is called before the record is appended.
	encoding func()
	// hurried keeps the flush from beginning a sync.
	hurried bool
}

func (p *piped) size() int { return RecordSize(len(p.payload), 0) + p.ref.Size() }

func (p *piped) Place() (int, bool) { return p.size(), true }

func (p *piped) BeginsSync() bool { return !p.hurried }

func (p *piped) Encode(out *Appender) {
	if p.encoding != nil {
		p.encoding()
	}
	p.at = out.Append(fixtureKind, []Ref{p.ref}, p.payload)
}

func (p *piped) Apply(*Writer) {
	p.f.refs.held[p.ref] = p.at
	p.f.payloads[p.ref.Seq] = p.payload
}

// write goes through the pipeline if it can.
func (p *piped) write() (end Address, piped bool) {
	end, piped, err := p.f.Pipeline(p.size(), p)
	if !piped {
		w := p.f.Lock()
		defer w.Unlock()
		if err = w.Reserve(p.size()); err == nil {
			p.Encode(&w.Appender)
			end, err = w.Flush()
			p.Apply(w)
		}
	}
	if err != nil {
		p.f.tb.Error(err)
	}
	return end, piped
}

func (f *fixture) piped(seq uint64, size int) *piped {
	return &piped{f: f, ref: Ref{Owner: 1, Seq: seq}, payload: noise(int(seq), size)}
}

// startRecycled has the log go on in a file that is full of old records.
func startRecycled(f *fixture) {
	for !f.writer.recycled {
		for _, records := range f.fill(2, 1, noise) {
			f.drop(records...)
		}
		f.collect()
	}
	for ref := range f.refs.held {
		f.release(ref)
	}
	noError(f.tb, f.Checkpoint())
}

func TestPipelinedFlushesAreAllRecovered(t *testing.T) {
	const writers, each = 12, 150
	f := fakeFixture(t)
	startRecycled(f)
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				seq := 1<<20 + w*each + i
				f.piped(uint64(seq), 1+seq*37%900).write()
				if i%50 == w {
					noError(t, f.Checkpoint())
				}
			}
		})
	}
	all.Wait()
	f.audit(writers * each)
	noError(t, f.Sync())
	f.successor(manualOn(f.fake().PowerLoss())).audit(writers * each)
}

func TestAFlushCountsOnlyOnceThoseBeforeItAreWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fakeFixture(t)
		startRecycled(f)
		proceed := make(chan struct{})
		first, second := f.piped(1<<20, 500), f.piped(1<<20+1, 20)
		first.encoding = func() { <-proceed }
		ends := make(chan Address, 2)
		for _, p := range []*piped{first, second} {
			go func() {
				end, wasPiped := p.write()
				if !wasPiped {
					t.Error("a flush that fits was turned away")
				}
				ends <- end
			}()
			synctest.Wait()
		}
		if second.at.Addr == 0 || len(ends) > 0 {
			t.Fatalf("the second flush is at %v, and %d have returned; want it written, and waiting", second.at.Addr, len(ends))
		}
		noError(t, f.syncFiles())
		if synced := f.syncer.position(); synced >= second.at.Addr {
			t.Errorf("the log counts as synced to %v, across a gap before %v", synced, second.at.Addr)
		}
		f.successor(manualOn(f.fake().Kill())).audit(0)

		close(proceed)
		<-ends
		<-ends
		// The first flush's zeros must not have taken the second's header, nor old bytes follow that.
		var log bytes.Buffer
		options := manualOn(f.fake().Kill())
		options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		f.successor(options).audit(2)
		if log.Len() > 0 {
			t.Errorf("start-up logged %s", log.String())
		}
	})
}

func TestAFailedPipelinedWriteAppliesNothing(t *testing.T) {
	f := openFixture(t, "/store", manualOn(fakedisk.New(1)))
	f.put(noise(1, 10), 1)
	p := f.piped(1<<20, 100)
	p.encoding = func() { f.Fail(ErrDamaged) }
	if _, written, err := f.Pipeline(p.size(), p); !written || err == nil {
		t.Fatalf("the flush gave %t and %v, want the store's failure", written, err)
	}
	if _, held := f.refs.held[p.ref]; held {
		t.Error("the index has a record that was never written")
	}
}
