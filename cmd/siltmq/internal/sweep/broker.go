package sweep

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
)

// brokerTimeout bounds a broker's start, and each question put to it.
const brokerTimeout = 30 * time.Second

// broker is a throwaway "siltmq serve".
type broker struct {
	dir        string
	amqp, http string // addresses
	pid        int
	kill       context.CancelFunc
	// exit says why the process ended, once exited is closed.
	exited chan struct{}
	exit   error
}

// startBroker returns once the broker listens. The caller must stop it.
func startBroker(ctx context.Context, binary, dir string, flags []string) (*broker, error) {
	life, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(life, binary, slices.Concat([]string{
		"serve", "--data-dir", dir, "--amqp-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--log-format", "json",
	}, flags)...)
	// The user's settings could name real peers, definitions and ports.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SILTMQ_") })
	tieToParent(cmd)

	b := &broker{dir: dir, kill: kill, exited: make(chan struct{})}
	listening := make(chan struct{})
	go func() {
		defer close(b.exited)
		runtime.LockOSThread() // the tie is to the thread that starts the process
		defer runtime.UnlockOSThread()
		b.exit = b.run(cmd, listening)
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, brokerTimeout, fmt.Errorf("the broker did not listen within %v", brokerTimeout))
	defer cancel()
	select {
	case <-listening:
		return b, nil
	case <-b.exited:
		b.stop()
		return nil, b.exit
	case <-ctx.Done():
		b.stop()
		return nil, context.Cause(ctx)
	}
}

// run follows the broker's log until it exits.
func (b *broker) run(cmd *exec.Cmd, listening chan<- struct{}) error {
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("starting the broker: %w", err)
	}
	b.pid = cmd.Process.Pid
	fatal := ""
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Msg, Protocol, Address string }
		if json.Unmarshal(lines.Bytes(), &entry) != nil && fatal == "" {
			fatal = ": " + lines.Text() // a fatal error, or the first line of a panic
		}
		if entry.Msg != "listening" || listening == nil {
			continue
		}
		if entry.Protocol == "amqp" {
			b.amqp = entry.Address
		} else {
			b.http = entry.Address
		}
		if b.amqp != "" && b.http != "" {
			close(listening)
			listening = nil
		}
	}
	_, _ = io.Copy(io.Discard, log) // after an overlong line, so that the broker never waits for us
	_ = cmd.Wait()                  // its state says the same
	return fmt.Errorf("the broker ended (%v)%s", cmd.ProcessState, fatal)
}

// stop need not be gentle, since the data is thrown away.
func (b *broker) stop() {
	b.kill()
	<-b.exited
}

// explain adds the broker's end to a failure that it may have caused.
func (b *broker) explain(err error) error {
	select {
	case <-b.exited:
		return errors.Join(b.exit, err)
	case <-time.After(200 * time.Millisecond): // its sockets close before it can be waited for
		return err
	}
}

// writtenBytes is what the broker has sent to storage, less what it deleted before
// it got there. It is 0 where the system keeps no such account.
func (b *broker) writtenBytes() int64 {
	process, err := procfs.NewProc(b.pid)
	if err != nil {
		return 0
	}
	counters, err := process.IO()
	if err != nil {
		return 0
	}
	return max(int64(counters.WriteBytes)-counters.CancelledWriteBytes, 0)
}

func (b *broker) httpURL() string { return "http://guest:guest@" + b.http }

// metric returns the sum of the series of that name.
func (b *broker) metric(ctx context.Context, name string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.httpURL()+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil || families[name] == nil {
		return 0, fmt.Errorf("the broker's metrics (%s) lack %s", response.Status, name)
	}
	var total float64
	for _, series := range families[name].GetMetric() {
		total += series.GetCounter().GetValue() + series.GetGauge().GetValue() // it is one or the other
	}
	return int64(total), nil
}
