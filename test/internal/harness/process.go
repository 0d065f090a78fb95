package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"
)

var (
	listening = regexp.MustCompile(`msg=listening protocol=amqp address=(\S+)\s`)
	crashed   = regexp.MustCompile(`(?m)WARNING: DATA RACE|^panic: |^fatal error: `)
)

// A process is one run of the binary.
type process struct {
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

// spawn runs siltmq with args in dir, under the wrapper command if there is one.
// An empty binary stands for the tested one.
func spawn(binary, dir string, wrapper, args []string) (*process, error) {
	if binary == "" {
		tested, err := testedBinary()
		if err != nil {
			return nil, err
		}
		binary = tested
	}
	argv := slices.Concat(wrapper, []string{binary}, args)
	p := &process{cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Dir = dir
	p.cmd.SysProcAttr = dieWithParent()
	p.cmd.Stdout = &p.output
	p.cmd.Stderr = &p.output
	p.cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) awaitAddress() (string, error) {
	var found []string
	poll(func() bool {
		running := p.running()
		found = listening.FindStringSubmatch(p.output.String())
		return found != nil || !running
	})
	if found == nil {
		p.kill()
		return "", fmt.Errorf("the broker never listened (%v):\n%s", p.cmd.ProcessState, &p.output)
	}
	return found[1], nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// wait reports a process that hangs or crashes.
func (p *process) wait() error {
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.kill()
		return fmt.Errorf("siltmq did not exit within %v", Patience)
	}
	if crashed.MatchString(p.output.String()) {
		return errors.New("siltmq reported a data race or a panic")
	}
	return nil
}

// signal sends sig to a process that must be running, and waits for its exit.
func (p *process) signal(sig os.Signal) error {
	if !p.running() {
		return fmt.Errorf("the broker exited by itself: %v", p.cmd.ProcessState)
	}
	if err := errors.Join(p.cmd.Process.Signal(sig), p.wait()); err != nil {
		return err
	}
	if sig != os.Kill && !p.cmd.ProcessState.Success() {
		return fmt.Errorf("after signal %q the broker ended with %v", sig, p.cmd.ProcessState)
	}
	return nil
}

// Run runs siltmq to its end in an empty directory, and returns its exit code
// and all that it printed.
func Run(t *testing.T, args ...string) (code int, output string) {
	t.Helper()
	p, err := spawn("", t.TempDir(), nil, args)
	Check(t, err)
	if err := p.wait(); err != nil {
		t.Fatalf("%v:\n%s", err, &p.output)
	}
	return p.cmd.ProcessState.ExitCode(), p.output.String()
}

// RunUnread is Run with an output that nobody reads, as in a pipe to head.
func RunUnread(t *testing.T, args ...string) {
	t.Helper()
	binary, err := testedBinary()
	Check(t, err)
	reader, writer, err := os.Pipe()
	Check(t, err)
	defer writer.Close()
	Check(t, reader.Close())
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Stdout = writer
	Check(t, cmd.Run())
}

// A transcript keeps the end of what a process prints.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	const limit = 1 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text.Next(max(s.text.Len()-limit, 0))
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
