package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var listeningHTTP = regexp.MustCompile(`msg=listening protocol=http address=(\S+)`)

// Broker is a SiltMQ that a test owns, on a free loopback port.
type Broker struct {
	// Name and PeerAddress are set for a node of a Cluster.
	Name, PeerAddress string
	// DataDir stays the same across restarts.
	DataDir string
	// Flags are added to "siltmq serve" at the next Start.
	Flags []string
	// Binary is the absolute path of the siltmq that the next Start runs. If it
	// is empty, that is the tested one.
	Binary string
	// Wrapper is a command to run the broker under. It must become the broker
	// by exec, so that signals arrive.
	Wrapper []string
	// Address, URL and HTTPURL change with every Start.
	Address, URL, HTTPURL string

	t       testing.TB
	home    string
	process *process // nil while stopped
	pastLog string
}

// New returns a broker that is not running yet.
func New(t testing.TB, flags ...string) *Broker {
	home := t.TempDir()
	b := &Broker{DataDir: filepath.Join(home, "data"), Flags: flags, t: t, home: home}
	t.Cleanup(func() {
		if b.process != nil {
			if err := b.end(os.Kill); err != nil {
				t.Error(err)
			}
		}
		if t.Failed() {
			t.Logf("log of broker %s:\n%s", b.Name, b.pastLog)
		}
	})
	return b
}

// Start returns a running broker with an empty data directory.
func Start(t testing.TB, flags ...string) *Broker {
	t.Helper()
	b := New(t, flags...)
	b.Start()
	return b
}

// Start runs the broker and waits until it listens.
func (b *Broker) Start() {
	b.t.Helper()
	Check(b.t, b.start())
}

// Launch runs the broker and does not wait. A cluster's first start needs that,
// since no node listens before it has met the others.
func (b *Broker) Launch() {
	b.t.Helper()
	Check(b.t, b.launch())
}

// Await waits until a launched broker listens.
func (b *Broker) Await() {
	b.t.Helper()
	Check(b.t, b.await())
}

// AwaitRefusal waits until a launched broker exits with an error, and returns
// what it printed.
func (b *Broker) AwaitRefusal() string {
	b.t.Helper()
	p := b.process
	err := p.wait()
	b.forget()
	Check(b.t, err)
	if p.cmd.ProcessState.Success() {
		b.t.Fatal("the broker exited without an error")
	}
	return p.output.String()
}

func (b *Broker) start() error {
	if err := b.launch(); err != nil {
		return err
	}
	return b.await()
}

func (b *Broker) launch() (err error) {
	args := []string{"serve", "--amqp-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"}
	// The usual DataDir is the broker's default, so leaving the flag out tests that too.
	if b.DataDir != filepath.Join(b.home, "data") {
		args = append(args, "--data-dir", b.DataDir)
	}
	b.process, err = spawn(b.Binary, b.home, b.Wrapper, append(args, b.Flags...))
	return err
}

func (b *Broker) await() (err error) {
	p := b.process
	b.Address, err = p.awaitAddress()
	if err != nil {
		b.process = nil
		return err
	}
	b.URL = "amqp://guest:guest@" + b.Address + "/"
	if found := listeningHTTP.FindStringSubmatch(p.output.String()); found != nil {
		b.HTTPURL = "http://guest:guest@" + found[1]
	}
	return nil
}

// Kill is kill -9.
func (b *Broker) Kill() {
	b.t.Helper()
	b.Signal(os.Kill)
}

// Stop sends SIGTERM.
func (b *Broker) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
}

// Signal ends the broker with sig. Unless that is os.Kill, it must exit with 0.
func (b *Broker) Signal(sig os.Signal) {
	b.t.Helper()
	Check(b.t, b.end(sig))
}

func (b *Broker) end(sig os.Signal) error {
	defer b.forget()
	return b.process.signal(sig)
}

// forget keeps the log of a process that has ended, and lets the rest go.
func (b *Broker) forget() {
	b.pastLog = b.Log()
	b.process = nil
}

// Pause freezes the process, whose connections stay open and silent.
func (b *Broker) Pause() {
	b.t.Helper()
	Check(b.t, b.process.cmd.Process.Signal(syscall.SIGSTOP))
	// The signal takes a moment to reach every thread. Waiting for the stop reaps nothing.
	var status syscall.WaitStatus
	for !status.Stopped() {
		_, err := syscall.Wait4(b.process.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
		if !errors.Is(err, syscall.EINTR) {
			Check(b.t, err)
		}
	}
}

// Resume undoes Pause.
func (b *Broker) Resume() {
	b.t.Helper()
	Check(b.t, b.process.cmd.Process.Signal(syscall.SIGCONT))
}

// Wipe removes the data directory of a stopped broker.
func (b *Broker) Wipe() {
	b.t.Helper()
	Check(b.t, os.RemoveAll(b.DataDir))
}

// Log returns what the broker has printed in all its runs.
func (b *Broker) Log() string {
	if b.process == nil {
		return b.pastLog
	}
	return b.pastLog + b.process.output.String()
}

// Memory returns a line of the process's /proc status, such as RssAnon, in bytes.
func (b *Broker) Memory(field string) (bytes int64) {
	b.t.Helper()
	bytes, err := MemoryOf(b.PID(), field)
	Check(b.t, err)
	return bytes
}

// MemoryOf is Memory for any goroutine. It fails once the process has ended.
func MemoryOf(pid int, field string) (bytes int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), "\n"+field+":")
	_, err = fmt.Sscan(value, &bytes)
	return bytes << 10, err
}

// PID returns the id of the running process.
func (b *Broker) PID() int { return b.process.cmd.Process.Pid }

// Exited is closed when the running process has ended.
func (b *Broker) Exited() <-chan struct{} { return b.process.exited }
