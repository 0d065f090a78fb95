package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/node"
	"github.com/siltmq/siltmq/tools/ctl"
)

func ctlCommand() *cobra.Command {
	run := func(_ *cobra.Command, args []string) { os.Exit(runCtl("siltmq ctl", args)) }
	cmd := &cobra.Command{
		Use:                "ctl",
		Short:              "Operate a running broker with rabbitmqctl's commands",
		DisableFlagParsing: true,
		Run:                run,
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) { run(cmd, []string{"help"}) })
	return cmd
}

func runCtl(name string, args []string) (exitCode int) {
	defaults := config.Defaults()
	program := ctl.Program{
		Name: name, Version: node.Version, DataDir: defaults.DataDir, HTTPAddress: defaults.HTTPListen,
		In: os.Stdin, Out: os.Stdout, Err: os.Stderr,
	}
	return program.Run(args)
}
