package timeseries

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

const filePath = "/history/series"

// savedRig is a rig with a file. It must be in a synctest bubble.
type savedRig struct {
	rig
	t      *testing.T
	disk   *fakedisk.Disk
	log    bytes.Buffer
	noRoom bool
}

func withFile(t *testing.T, test func(*savedRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &savedRig{rig: rig{now: epoch}, t: t, disk: fakedisk.New(1)}
		r.open()
		r.Await(nil)
		defer func() { r.Close(nil) }()
		test(r)
	})
}

func (r *savedRig) open() {
	r.Store = Open(Options{
		Keep: 25 * time.Hour, Budget: 256 << 10, FS: r.disk, Path: filePath, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		TakeRoom: func(int64) (func(), bool) { return func() {}, !r.noRoom },
	})
}

// restart is a kill too, since Close writes nothing of its own.
func (r *savedRig) restart() {
	r.Close(nil)
	r.open()
	r.Await(nil)
}

// save records the depths, and lets the file keep up.
func (r *savedRig) save(depths ...int64) {
	for _, depth := range depths {
		r.setDepth(1, depth)
		synctest.Wait()
	}
}

func (r *savedRig) wantDepths(want ...int64) {
	r.t.Helper()
	wantEqual(r.t, "depths", r.depths(1, int64(len(want))*period, period), want)
}

func (r *savedRig) wantWarnings(n int) {
	r.t.Helper()
	if got := strings.Count(r.log.String(), "level=WARN"); got != n {
		r.t.Fatalf("want %d warnings in:\n%s", n, &r.log)
	}
}

func (r *savedRig) content() []byte {
	content, err := disk.ReadFile(r.disk, filePath)
	wantEqual(r.t, "error", err, nil)
	return content
}

func (r *savedRig) restartWith(content []byte) {
	r.Close(nil)
	wantEqual(r.t, "error", disk.WriteFile(r.disk, filePath, content), nil)
	r.log.Reset()
	r.open()
	r.Await(nil)
}

func TestFileStaysBoundedAndGivesBackTheSamePoints(t *testing.T) {
	withFile(t, func(r *savedRig) {
		const keys = 300
		synctest.Wait()
		done := map[fakedisk.Kind]int{}
		r.disk.SetHook(func(op fakedisk.Op) error {
			done[op.Kind]++
			return nil
		})
		random := rand.New(rand.NewPCG(3, 4))
		all := func() (points [keys][]Point) {
			for key := range points {
				points[key] = r.read(Key(key), hour, 60*second)
			}
			return points
		}
		for n := range 400 {
			r.Forget(Key(random.IntN(keys)))
			for key := range Key(keys) {
				r.Set(key, Update{Level: [2]int64{random.Int64(), 1}, Unknown: random.IntN(50) == 0, Growth: [Counters]int64{random.Int64N(1e9)}})
			}
			r.tick()
			synctest.Wait()
			if size := r.file.size; size > 2*256<<10+slack+32<<10 {
				t.Fatalf("the file has %d bytes", size)
			}
			if n == 20 || n == 399 {
				before := all()
				r.restart()
				wantEqual(t, "points", all(), before)
			}
		}
		r.wantWarnings(0)
		wantEqual(t, "new files and syncs", []int{done[fakedisk.Rename], done[fakedisk.Sync]}, []int{2, 0})
	})
}

func TestIdleCommitAppendsAFewBytes(t *testing.T) {
	withFile(t, func(r *savedRig) {
		for key := range Key(1000) {
			r.Set(key+2, Update{Level: [2]int64{5}})
		}
		r.save(1)
		before := len(r.content())
		r.save(1)
		if grown := len(r.content()) - before; grown < 1 || grown > 20 {
			t.Errorf("the file grew by %d bytes", grown)
		}
	})
}

func TestDamageKeepsWhatLiesBeforeItAndIsLoggedOnce(t *testing.T) {
	withFile(t, func(r *savedRig) {
		r.save(1, 2)
		sound := len(r.content())
		r.save(3, 4)
		whole := r.content()
		end := r.now
		for at := range whole {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << (at % 8)
			r.restartWith(flipped)
			r.now = end
			got := r.depths(1, 4*period, period)
			kept := slices.Index(got, -1)
			if kept < 0 || at >= sound && kept < 2 || !slices.Equal(got[:kept], []int64{1, 2, 3}[:kept]) {
				t.Fatalf("after damage at %d: %v", at, got)
			}
			r.save(5)
			r.restart()
			r.wantDepths(append(got, 5)...)
			r.wantWarnings(1)
		}
		r.restartWith(whole[:sound+3])
		r.now = end
		r.wantDepths(1, 2, -1, -1)
	})
}

func TestNewerFileIsReplaced(t *testing.T) {
	withFile(t, func(r *savedRig) {
		r.save(5)
		r.restartWith(encodeHeader(version + 1))
		r.save(6)
		r.restart()
		r.wantDepths(-1, 6)
		r.wantWarnings(1)
		wantEqual(t, "the cause is named", strings.Contains(r.log.String(), "format 2"), true)
	})
}

func TestFileCatchesUpWhenTheDiskRecovers(t *testing.T) {
	for name, fault := range map[string]func(r *savedRig, on bool){
		"no room to spare": func(r *savedRig, on bool) { r.noRoom = on },
		"failing writes": func(r *savedRig, on bool) {
			r.disk.SetHook(func(op fakedisk.Op) error {
				if on && op.Kind == fakedisk.Write {
					return syscall.ENOSPC
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFile(t, func(r *savedRig) {
				r.save(1)
				used := r.disk.Used()
				fault(r, true)
				outage := slices.Repeat([]int64{2, 3}, retryAfter)
				r.save(outage...)
				wantEqual(r.t, "bytes on the disk", r.disk.Used(), used)
				fault(r, false)
				r.save(4)
				r.restart()
				r.wantDepths(slices.Concat([]int64{1}, outage, []int64{4})...)
				r.wantWarnings(1)
			})
		})
	}
}

func TestFileCatchesUpAtTheFirstCommitThatHasRoom(t *testing.T) {
	withFile(t, func(r *savedRig) {
		r.noRoom = true
		r.save(1)
		r.noRoom = false
		r.save(2)
		r.restart()
		r.wantDepths(1, 2)
	})
}

// hang stops the disk until the function that it returns is called.
func (r *savedRig) hang() (resume func()) {
	hung := make(chan struct{})
	r.disk.SetHook(func(fakedisk.Op) error {
		<-hung
		return nil
	})
	return func() {
		close(hung)
		synctest.Wait()
	}
}

func closed() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

func TestHungDiskHoldsUpNothing(t *testing.T) {
	withFile(t, func(r *savedRig) {
		r.save(1)
		resume := r.hang()
		r.save(2, 3, 4, 5, 6, 7, 8, 9)
		r.wantDepths(1, 2, 3, 4, 5, 6, 7, 8, 9)
		resume()
		r.save(10)
		r.restart()
		r.wantDepths(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)

		// A run that starts and ends on a hung disk leaves the file as it was.
		r.Close(nil)
		before := r.content()
		resume = r.hang()
		r.open()
		r.Await(closed())
		r.save(11)
		r.wantDepths(-1, 11)
		r.Close(closed())
		resume()
		wantEqual(t, "the file", r.content(), before)
		r.open()
		r.Await(nil)
	})
}

// FuzzReplay seals each piece of its input as a block, or no checksum would ever let it through.
func FuzzReplay(f *testing.F) {
	r := newRig(1 << 20)
	r.Set(1, Update{Level: [2]int64{300, 2}, Growth: [Counters]int64{5}})
	r.tick()
	first := record{born: []series{{key: 1, id: 1}}, frame: r.frames[0]}
	second := record{forgotten: map[uint64]bool{1: true}, born: []series{{key: 1, id: 2, latest: row{4}}}, frame: r.frames[0]}
	f.Add(first.encode(nil)[blockHeaderSize:], second.encode(nil)[blockHeaderSize:], []byte{1, 2, 3})
	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		content := encodeHeader(version)
		for _, payload := range [][]byte{first, second, first} {
			content = append(content, sealBlock(append(make([]byte, blockHeaderSize), payload...))...)
		}
		content = append(content, tail...)
		r := newRig(4 << 10)
		_ = r.replay(bytes.NewReader(content), int64(len(content))) // whatever it kept must be usable
		for range 3 {
			r.Forget(1)
			r.Set(1, Update{Level: [2]int64{77}})
			r.pass(hour)
		}
		wantEqual(t, "depths", r.depths(1, hour, hour), []int64{77})
		for i, f := range r.frames {
			if f.end <= f.start || i > 0 && f.start < r.frames[i-1].end {
				t.Fatalf("frame %d is from %d to %d", i, f.start, f.end)
			}
		}
		for key := range r.byKey {
			r.read(key, day, hour)
		}
		_, all, frames := r.snapshot()
		rewind(all, frames)
	})
}
