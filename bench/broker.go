package bench

import (
	"context"
	"fmt"
	"os"

	"github.com/siltmq/siltmq/internal/base/client"
)

// Broker says where a scenario runs.
type Broker struct {
	Name    string // a label; by default the URL's host and port
	URL     string
	HTTPURL string // the management API, for shovels
	PID     int    // its process; by default the local one that listens on the URL's port
	DataDir string // if set, its size is sampled
	// BeforeDrain, if set, is called in each measured run once publishing is
	// over, while the queues hold what it left. An error fails the run.
	BeforeDrain func() error
}

func (b Broker) check(ctx context.Context, shovels bool) error {
	if err := client.CheckURL(b.URL); err != nil {
		return err
	}
	if b.PID != 0 && newProbe(ctx, b).read() == nil {
		return fmt.Errorf("--pid: cannot read process %d in /proc", b.PID)
	}
	if b.DataDir != "" {
		if _, err := os.ReadDir(b.DataDir); err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
	}
	if !shovels {
		return nil
	}
	_, err := b.api()
	return err
}

func (b Broker) address() string {
	address, _ := client.Address(b.URL) // checked already
	return address
}
