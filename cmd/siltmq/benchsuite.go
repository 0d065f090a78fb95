package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/internal/base/printable"
)

// isLabel is false for what could be part of a URL, and so must not be quoted.
func isLabel(text string) bool { return text != "" && !strings.ContainsAny(text, ":@") }

// scenarioChoice is the flags that run and compare share.
type scenarioChoice struct {
	file      string
	overrides *pflag.FlagSet
	outputs   bench.Outputs
}

func (c *scenarioChoice) addFlags(f *pflag.FlagSet) {
	f.StringVar(&c.file, "file", "", "take the scenarios from this `file` instead of the built-in ones")
	c.overrides = workloadFlags(new(bench.Scenario))
	c.overrides.VisitAll(func(flag *pflag.Flag) { flag.Usage, _, _ = strings.Cut(flag.Usage, " (default") })
	f.AddFlagSet(c.overrides)
	addOutputFlags(f, &c.outputs)
}

func (c *scenarioChoice) choose(names []string) ([]bench.Scenario, error) {
	known, err := bench.Scenarios(c.file)
	if err != nil {
		return nil, err
	}
	var chosen []bench.Scenario
	for n, name := range names {
		i := slices.IndexFunc(known, func(s bench.Scenario) bool { return strings.EqualFold(s.Name, name) })
		if exact := slices.IndexFunc(known, func(s bench.Scenario) bool { return s.Name == name }); exact >= 0 {
			i = exact
		}
		switch {
		case i < 0 && !isLabel(name):
			return nil, fmt.Errorf("argument %d is not the name of a scenario", n+1)
		case i < 0:
			return nil, fmt.Errorf(`no scenario is named %q: "siltmq bench list" shows the names, and --file reads a file`, name)
		case slices.Contains(chosen, known[i]):
			return nil, fmt.Errorf("scenario %q is named twice", name)
		}
		chosen = append(chosen, known[i])
	}
	if len(names) == 0 && c.file == "" {
		return nil, errors.New(`name scenarios from "siltmq bench list", or give --file`)
	} else if len(names) == 0 {
		chosen = known
	}
	c.overrides.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		for i := range chosen {
			err = cmp.Or(err, chosen[i].Set(flag.Name, flag.Value.String()))
		}
	})
	return chosen, err
}

func (c *scenarioChoice) run(cmd *cobra.Command, names []string, brokers []bench.Broker) error {
	chosen, err := c.choose(names)
	if err != nil {
		return err
	}
	return runSuite(cmd, chosen, brokers, c.outputs, true)
}

func benchListCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the built-in scenarios, or check and list those of a file",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			scenarios, err := bench.Scenarios(file)
			if err != nil {
				return err
			}
			w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, s := range scenarios {
				_, _ = fmt.Fprintf(w, "%s\t%v\n", printable.Text(s.Name), s) // Flush reports it
			}
			return w.Flush()
		},
	}
	cmd.Flags().StringVar(&file, "file", "", "a scenario `file`")
	return cmd
}

func benchRunCommand() *cobra.Command {
	var broker bench.Broker
	var choice scenarioChoice
	cmd := &cobra.Command{
		Use:   "run [SCENARIO...]",
		Short: "Run scenarios on one broker, with warm-up and repeats",
		Long:  "Run scenarios on one broker. A workload flag overrides that setting in all of them.",
		Example: `  siltmq bench run 16b 1kib latency --duration 5s --json results.json
  siltmq bench run --file orders.conf --driver amqp091`,
		RunE: func(cmd *cobra.Command, names []string) error { return choice.run(cmd, names, []bench.Broker{broker}) },
	}
	addBrokerFlags(cmd.Flags(), &broker)
	choice.addFlags(cmd.Flags())
	return cmd
}

func benchCompareCommand() *cobra.Command {
	var urls, httpURLs, pids, dataDirs []string
	var threshold float64
	var choice scenarioChoice
	cmd := &cobra.Command{
		Use:   "compare {--broker NAME=URL... [SCENARIO...] | BEFORE.json AFTER.json}",
		Short: "Compare brokers in alternating runs, or two saved results",
		Long: `Run scenarios on brokers that take turns, and print the ratios of the first to
the others. Or compare two saved results, and fail on a regression.`,
		Example: `  siltmq bench compare --broker new=amqp://a.example --broker old=amqp://b.example 1kib latency
  siltmq bench compare before.json after.json --threshold 5`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(urls) == 0 {
				return compareSaved(cmd, args, threshold)
			} else if cmd.Flags().Changed("threshold") {
				return errors.New("--threshold is for two saved results, and does not go with --broker")
			}
			brokers, err := namedBrokers(urls, httpURLs, pids, dataDirs)
			if err != nil {
				return err
			}
			return choice.run(cmd, args, brokers)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.Float64Var(&threshold, "threshold", 10, "the `percent` by which a saved median may get worse")
	f.StringArrayVar(&urls, "broker", nil, "a broker, as `NAME=URL` or NAME=env:VARIABLE; give one for each")
	f.StringArrayVar(&httpURLs, "http-url", nil, "a broker's management API, as `NAME=URL`")
	f.StringArrayVar(&pids, "pid", nil, "a broker's process, as `NAME=PID`")
	f.StringArrayVar(&dataDirs, "data-dir", nil, "a broker's directory, as `NAME=PATH`")
	choice.addFlags(f)
	return cmd
}

// namedBrokers quotes no argument in its errors, since any may hold a password.
func namedBrokers(urls, httpURLs, pids, dataDirs []string) (brokers []bench.Broker, err error) {
	resolve := func(url string) string {
		variable, indirect := strings.CutPrefix(url, "env:")
		if !indirect {
			return url
		}
		url = os.Getenv(variable)
		if url == "" {
			err = errors.New("the environment variable named after env: is not set")
		}
		return url
	}
	for _, arg := range urls {
		name, url, found := strings.Cut(arg, "=")
		if !found || !isLabel(name) {
			name = ""
			url = arg
		}
		brokers = append(brokers, bench.Broker{Name: name, URL: resolve(url)})
	}
	each := func(flag string, args []string, set func(b *bench.Broker, value string) bool) {
		for _, arg := range args {
			name, value, found := strings.Cut(arg, "=")
			i := slices.IndexFunc(brokers, func(b bench.Broker) bool { return b.Name == name })
			if !found || i < 0 || !set(&brokers[i], value) {
				err = fmt.Errorf("expected %s, with a name from --broker NAME=URL", flag)
			}
		}
	}
	each("--http-url NAME=URL", httpURLs, func(b *bench.Broker, url string) bool {
		b.HTTPURL = resolve(url)
		return true
	})
	each("--data-dir NAME=PATH", dataDirs, func(b *bench.Broker, path string) bool {
		b.DataDir = path
		return true
	})
	each("--pid NAME=NUMBER", pids, func(b *bench.Broker, text string) bool {
		b.PID, _ = strconv.Atoi(text)
		return b.PID > 0
	})
	return brokers, err
}

func compareSaved(cmd *cobra.Command, paths []string, threshold float64) (err error) {
	if len(paths) != 2 || strings.Contains(paths[0]+paths[1], "://") {
		return errors.New("give --broker NAME=URL for each broker, or two files saved with --json")
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "threshold" {
			err = fmt.Errorf("--%s goes with --broker, and not with saved results", flag.Name)
		}
	})
	before, beforeErr := bench.ReadResults(paths[0])
	after, afterErr := bench.ReadResults(paths[1])
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return err
	}
	return bench.Compare(before, after, threshold, cmd.OutOrStdout())
}
