// Command siltmq is the broker and its tools.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/node"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/tools/ctl"
)

func main() {
	if name := filepath.Base(os.Args[0]); ctl.AnswersTo(name) {
		os.Exit(runCtl(name, os.Args[1:]))
	}
	if err := rootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "siltmq:", errorLine(err))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "siltmq",
		Short:         "A message broker for persistent workloads that speaks AMQP 0-9-1",
		Version:       node.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate(versionLine())
	root.AddCommand(serveCommand(), ctlCommand(), configCommand(), benchCommand(), inspectCommand(), versionCommand())
	return root
}

// group returns a command that only holds others. Without Args and RunE, cobra
// would answer an unknown one with the help and exit code 0.
func group(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
}

// errorLine escapes the text, which may quote a file or another broker.
func errorLine(err error) string {
	var parts []string
	for line := range strings.Lines(err.Error()) {
		line = strings.TrimSpace(line)
		if line != "" {
			parts = append(parts, printable.Text(line))
		}
	}
	return strings.Join(parts, "; ")
}
