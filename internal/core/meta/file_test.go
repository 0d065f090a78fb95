package meta

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func open(t testing.TB, path string) *localLog {
	t.Helper()
	l, err := OpenLocal(path)
	same(t, err, nil)
	t.Cleanup(func() { _ = l.Close() })
	return l.(*localLog)
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "definitions") }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestFileSurvivesReopening(t *testing.T) {
	path := tempPath(t)
	_, err := ReadLocal(path)
	is(t, err, fs.ErrNotExist)
	same(t, os.WriteFile(path+".new", []byte("left by a crash"), 0o600), nil)
	l := open(t, path)
	put(t, l, samples()...)
	submit(t, l, Put(User{Name: "u"}), Put(User{Name: "gone"}), Delete(User{Name: "gone"}))
	want := contents(l)
	put(t, l, Queue{VHost: samples()[0].(VHost).Name, Name: "transient"})
	_, err = ReadLocal(path)
	is(t, err, ErrLocked)
	_, err = OpenLocal(path)
	is(t, err, ErrLocked)
	same(t, l.Close(), nil)

	info, err := os.Stat(path)
	same(t, err, nil)
	same(t, info.Mode(), fs.FileMode(0o600))
	var got []Change
	l = open(t, path)
	same(t, l.Start(func(changes []Change) { got = append(got, changes...) }), nil)
	same(t, got, want)
	same(t, put(t, l, Queue{VHost: samples()[0].(VHost).Name})[0].Object.(Queue).ID, uint64(queueIDBlock+1))
}

func TestFileIsUsableAfterAFailedWrite(t *testing.T) {
	path := tempPath(t)
	l := open(t, path)
	put(t, l, samples()...)
	want, db := contents(l), l.store.(*boltStore).db
	db.MaxSize = 1 << 17
	big := Put(Parameter{Name: "big", Value: make([]byte, 1<<20)})
	if _, err := l.Submit(Delete(samples()[0]), big); err == nil {
		t.Fatal("a write past the size limit succeeded")
	}
	same(t, contents(l), want)
	db.MaxSize = 0
	submit(t, l, big)
	want = append(want, Change{Object: big.Object})
	same(t, l.Close(), nil)
	same(t, contents(open(t, path)), want)
}

func TestEditedFilesAreRefused(t *testing.T) {
	for want, edit := range map[error]func(*bbolt.Bucket) error{
		ErrNewerFormat: func(b *bbolt.Bucket) error {
			return b.Put(headerKey, seal(headerKey, []byte{0, 0, 0, formatVersion + 1}))
		},
		ErrDamaged: func(b *bbolt.Bucket) error { return b.Delete(serialKey(1)) },
	} {
		path := tempPath(t)
		l := open(t, path)
		put(t, l, User{Name: "u"})
		same(t, l.store.(*boltStore).db.Update(func(tx *bbolt.Tx) error { return edit(tx.Bucket(bucketName)) }), nil)
		same(t, l.Close(), nil)
		_, err := OpenLocal(path)
		is(t, err, want)
		same(t, strings.Contains(err.Error(), path), true)
	}
}

// The page check must take whatever shapes bbolt gives a healthy file.
func TestChurnedFileOpens(t *testing.T) {
	path, rng := tempPath(t), rand.New(rand.NewPCG(1, 1))
	for range 20 {
		l := open(t, path)
		var cmds []Command
		deletes := rng.IntN(11)
		for range 1000 {
			p := Parameter{Name: fmt.Sprint(rng.IntN(1000)), Value: make([]byte, 1<<rng.IntN(14))}
			cmds = append(cmds, Command{Object: p, Delete: rng.IntN(10) < deletes})
		}
		submit(t, l, cmds...)
		want := contents(l)
		same(t, l.Close(), nil)
		state, err := ReadLocal(path)
		same(t, err, nil)
		same(t, state.creations(), want)
	}
}

func TestDamageIsHarmlessOrReported(t *testing.T) {
	path := tempPath(t)
	l := open(t, path)
	put(t, l, lookAlikes(150)...)
	put(t, l, samples()...)
	want := contents(l)
	same(t, l.Close(), nil)
	good, err := os.ReadFile(path)
	same(t, err, nil)

	reported := 0
	try := func(data []byte) {
		t.Helper()
		same(t, os.Remove(path), nil)
		same(t, os.WriteFile(path, data, 0o600), nil)
		l, err := OpenLocal(path)
		if err != nil {
			reported++
			is(t, err, ErrDamaged)
			return
		}
		same(t, contents(l), want)
		same(t, l.Close(), nil)
	}
	const page = 4096
	rng := rand.New(rand.NewPCG(2, 2))
	for start := 0; start < len(good); start += page {
		try(good[:start])
		try(good[:start+100])
		try(slices.Concat(good[:start], make([]byte, page), good[start+page:]))
		for i := range 72 {
			bad := slices.Clone(good)
			if i >= 64 { // past the structure at the front of a page
				i = rng.IntN(page)
			}
			bad[start+i] ^= 1 << rng.IntN(8)
			try(bad)
		}
	}
	if reported < 100 {
		t.Errorf("only %d cases were reported", reported)
	}
}

func BenchmarkBindLoadAndDelete100000(b *testing.B) {
	objects := lookAlikes(100_000)
	for b.Loop() {
		path := tempPath(b)
		l := open(b, path)
		put(b, l, objects...)
		same(b, l.Close(), nil)
		submit(b, open(b, path), Delete(objects[1]))
	}
}
