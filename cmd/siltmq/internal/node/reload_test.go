package node

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// followedPair is a certificate and its key as plain text, with what each reload found.
type followedPair struct {
	*reloader
	t      *testing.T
	loaded []string
}

func followPair(t *testing.T) *followedPair {
	p := &followedPair{t: t}
	p.reloader = newReloader(func() {
		certificate, _ := os.ReadFile("cert")
		key, _ := os.ReadFile("key")
		p.loaded = append(p.loaded, string(certificate)+"+"+string(key))
	}, "cert", "key", "")
	return p
}

func (p *followedPair) want(polls int, loaded ...string) {
	p.t.Helper()
	for range polls {
		p.poll()
	}
	if !slices.Equal(p.loaded, loaded) {
		p.t.Fatalf("loaded %q, want %q", p.loaded, loaded)
	}
	p.loaded = nil
}

func mustSucceed(t *testing.T, steps ...error) {
	t.Helper()
	if err := errors.Join(steps...); err != nil {
		t.Fatal(err)
	}
}

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }

func TestChangedFilesAreLoadedOnceTheyHaveSettled(t *testing.T) {
	t.Chdir(t.TempDir())
	mustSucceed(t, write("cert", "1"), write("key", "1"))
	p := followPair(t)
	p.want(3)

	mustSucceed(t, write("cert", "2"))
	p.want(1)
	mustSucceed(t, write("key", "2"))
	p.want(5, "2+2")

	mustSucceed(t, os.Remove("key"))
	p.want(5, "2+")
	mustSucceed(t, write("key", "3"))
	p.force()
	p.want(5, "2+3")
}

func TestSwapOfALinkAboveTheFilesIsSeen(t *testing.T) {
	t.Chdir(t.TempDir())
	// As the kubelet updates a volume.
	publish := func(version string) {
		mustSucceed(t,
			os.Mkdir(version, 0o700), write(filepath.Join(version, "cert"), version), write(filepath.Join(version, "key"), version),
			os.Symlink(version, "..data_tmp"), os.Rename("..data_tmp", "..data"))
	}
	publish("1")
	mustSucceed(t, os.Symlink("..data/cert", "cert"), os.Symlink("..data/key", "key"))
	p := followPair(t)
	publish("2")
	p.want(2, "2+2")
}
