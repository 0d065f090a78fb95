package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/tools/inspect"
)

func inspectCommand() *cobra.Command {
	in := inspect.Inspector{Dir: config.Defaults().DataDir}
	parent := group("inspect", "Look inside a data directory, check it or repair it")
	parent.PersistentFlags().BoolVar(&in.JSON, "json", false, "print JSON")
	add := func(name, short string, run func() error) *cobra.Command {
		cmd := &cobra.Command{
			Use:   name + " [DIR]",
			Short: short,
			Long:  short + ".\nDIR is the data directory (default " + in.Dir + "), or a stopped RabbitMQ node's, which is only read.",
			Args:  cobra.MaximumNArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				if len(args) == 1 {
					in.Dir = args[0]
				}
				in.In = cmd.InOrStdin()
				in.Out = cmd.OutOrStdout()
				in.Err = cmd.ErrOrStderr()
				return run()
			},
		}
		parent.AddCommand(cmd)
		return cmd
	}
	add("segments", "List the log's files, their live share and the queues that hold them", in.Segments)
	add("queues", "List the stored queues", in.Queues)
	add("verify", "Check every checksum, index entry and summary", in.Verify)

	var yes bool
	add("repair", "Rebuild a damaged store from the messages that survive", func() error { return in.Repair(yes) }).
		Flags().BoolVarP(&yes, "yes", "y", false, "repair without asking")

	var selection inspect.Selection
	var segment uint64
	dump := add("dump", "Print a queue's messages or the log's records", func() error { return in.Dump(selection) })
	f := dump.Flags()
	f.SortFlags = false
	f.StringVar(&selection.Queue, "queue", "", "`name` or #id of the queue to print, in the order of delivery")
	f.StringVar(&selection.VHost, "vhost", "/", "`name` of the queue's virtual host")
	f.Uint64Var(&segment, "segment", 0, "`number` of the only segment to print")
	f.Uint64Var(&selection.Limit, "limit", 0, "`number` of records to stop after (default all)")
	f.IntVar(&selection.BodyBytes, "body-bytes", 128, "`number` of bytes to print of each body; -1, the default with --json, prints all")
	addFilterFlags(f, &selection.Filter)
	f.BoolVar(&selection.Transient, "transient", false, "from RabbitMQ's files, print transient messages too")
	f.BoolVar(&selection.Expired, "expired", false, "from RabbitMQ's files, print expired messages too")
	dump.PreRun = func(*cobra.Command, []string) {
		selection.OnlyVHost = f.Changed("vhost")
		if f.Changed("segment") {
			selection.Segment = &segment
		}
		if in.JSON && !f.Changed("body-bytes") {
			selection.BodyBytes = -1
		}
	}
	return parent
}

func addFilterFlags(f *pflag.FlagSet, filter *inspect.Filter) {
	add := func(name string, part **string, usage string) {
		f.Func(name, usage, func(text string) error {
			if *part != nil { // dropping one would select other messages than were meant
				return errors.New("it may be given only once")
			}
			*part = &text
			return nil
		})
	}
	add("routing-key", &filter.RoutingKey, "only messages with this routing `key`")
	add("header", &filter.Header, "only messages that have a header, given as `name[=value]`")
	add("body", &filter.Body, "only messages with this `text` in their body")
	add("since", &filter.Since, "only messages that arrived at or after this `time`, in RFC 3339 or as an age such as 10m")
	add("until", &filter.Until, "only messages that arrived at or before this `time`")
	add("user", &filter.User, "only messages that the user of this `name` published")
	add("connection", &filter.Connection, "only messages from the connection of this `name`")
}
