package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/siltmq/siltmq/bench"
)

func benchCommand() *cobra.Command {
	scenario := bench.Scenario{Name: "custom", Config: bench.Defaults(), Repeats: 1}
	var broker bench.Broker
	var outputs bench.Outputs
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure any AMQP 0-9-1 broker under a verified load",
		Long: `Publish and consume through any AMQP 0-9-1 broker, and print throughput and
latency. The run fails if a message is lost, reordered, altered, or duplicated
without the redelivered flag.`,
		Example: `  siltmq bench --size 16 --duration 30s
  siltmq bench --queues 10 --fanout --confirm-window 500
  siltmq bench --queue backlog --keep --consumers 0 --messages 1000000
  siltmq bench --queue backlog --producers 0 --messages 1000000
  siltmq bench run 1kib latency --html report.html`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && !isLabel(args[0]) {
				return errors.New("a broker's address goes after --url")
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runSuite(cmd, []bench.Scenario{scenario}, []bench.Broker{broker}, outputs, scenario.Repeats > 1)
		},
	}
	f := cmd.Flags()
	addBrokerFlags(f, &broker)
	f.AddFlagSet(workloadFlags(&scenario))
	addOutputFlags(f, &outputs)
	cmd.AddCommand(benchListCommand(), benchRunCommand(), benchCompareCommand(), benchSweepCommand(), benchStoreCommand(), benchReportCommand())
	return cmd
}

func addBrokerFlags(f *pflag.FlagSet, b *bench.Broker) {
	f.SortFlags = false
	f.StringVar(&b.URL, "url", bench.Defaults().URL, "broker, as amqp[s]://user:password@host:port/vhost")
	f.StringVar(&b.Name, "name", "", "the broker's `label` in results (default its host and port)")
	f.StringVar(&b.HTTPURL, "http-url", "", "its management API, which shovels need")
	f.IntVar(&b.PID, "pid", 0, "its process, for CPU, memory and I/O (default the local one on its port)")
	f.StringVar(&b.DataDir, "data-dir", "", "its `directory`, whose size is sampled")
}

// workloadFlags has the names that Scenario.Set takes.
func workloadFlags(s *bench.Scenario) *pflag.FlagSet {
	f := pflag.NewFlagSet("workload", pflag.ContinueOnError)
	cfg := &s.Config
	f.SortFlags = false
	f.IntVar(&cfg.Producers, "producers", cfg.Producers, "publishing connections; 0 drains --queue")
	f.IntVar(&cfg.Consumers, "consumers", cfg.Consumers, "consuming connections; 0 only publishes")
	f.IntVar(&cfg.Queues, "queues", cfg.Queues, "queues, which each producer sends to in turn")
	f.BoolVar(&cfg.Fanout, "fanout", cfg.Fanout, "send every message to all queues")
	f.StringVar(&cfg.Queue, "queue", cfg.Queue, "queue `name`, or the prefix of several (default random)")
	f.StringVar(&cfg.QueueType, "queue-type", cfg.QueueType, "classic or quorum")
	f.BoolVar(&cfg.Keep, "keep", cfg.Keep, "leave the queues in place")
	f.Var(bodySize{s}, "size", "body size, such as 16 or 64KiB")
	f.StringVar(&cfg.Body, "body", cfg.Body, "random, or json for text that compresses")
	f.BoolVar(&cfg.Transient, "transient", cfg.Transient, "publish transient instead of persistent messages")
	f.IntVar(&cfg.ConfirmWindow, "confirm-window", cfg.ConfirmWindow, "unconfirmed messages per producer; 0 turns confirms off")
	f.IntVar(&cfg.Prefetch, "prefetch", cfg.Prefetch, "unacknowledged messages per consumer and queue; 0 is unlimited")
	f.IntVar(&cfg.Burst, "burst", cfg.Burst, "messages of one producer that are due together at --rate (default 1)")
	f.IntVar(&cfg.Rate, "rate", cfg.Rate, "messages a second over all producers (default unlimited)")
	f.DurationVar(&cfg.Duration, "duration", cfg.Duration, "how long to run (default 10s, unless --messages is set or it drains)")
	f.Int64Var(&cfg.Messages, "messages", cfg.Messages, "stop after this many messages or operations")
	f.DurationVar(&cfg.Timeout, "timeout", cfg.Timeout, "fail when the broker makes no progress for this long")
	f.StringVar(&cfg.Driver, "driver", cfg.Driver, "the client: codec, which batches, or amqp091, as an application uses it")
	f.StringVar(&s.Kind, "kind", s.Kind, "flow, backlog, stragglers or shovel; with --driver amqp091 also rpc, declare or exclusive")
	f.DurationVar(&s.Warmup, "warmup", s.Warmup, "unmeasured load before the first run")
	f.IntVar(&s.Repeats, "repeats", s.Repeats, "measured runs")
	return f
}

// bodySize is a flag that takes units, as scenario files do.
type bodySize struct{ scenario *bench.Scenario }

func (b bodySize) Set(text string) error { return b.scenario.Set("size", text) }
func (b bodySize) String() string        { return strconv.Itoa(b.scenario.Config.Size) }
func (b bodySize) Type() string          { return "size" }

func addOutputFlags(f *pflag.FlagSet, o *bench.Outputs) {
	f.StringVar(&o.JSON, "json", "", "save all results in this `file`")
	f.StringVar(&o.CSV, "csv", "", "save a row for each scenario and broker in this `file`")
	f.StringVar(&o.Markdown, "markdown", "", "save the tables in this `file`")
	f.StringVar(&o.HTML, "html", "", "save a report with charts in this `file`")
	f.StringVar(&o.Histograms, "hdr", "", "save HdrHistogram logs and percentile files in this `directory`")
}

// runSuite prints and saves whatever was measured, even after a failure.
func runSuite(cmd *cobra.Command, scenarios []bench.Scenario, brokers []bench.Broker, outputs bench.Outputs, tables bool) error {
	if err := outputs.Check(); err != nil {
		return err
	}
	ctx, stop := untilStopped(cmd)
	defer stop()
	results, err := bench.Measure(ctx, scenarios, brokers, cmd.OutOrStdout())
	if len(results.Measurements) == 0 {
		return err
	}
	err = errors.Join(err, outputs.Save(results))
	if tables {
		_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "\n%v", results)
		err = errors.Join(err, printErr)
	}
	return err
}

// untilStopped lets a command remove its files, however its terminal or pipe ends.
func untilStopped(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(cmd.Context(), signals...)
}
