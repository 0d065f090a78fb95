package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/node"
)

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Print the settings that serve would use, and where each comes from",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if err := cmd.Flags().Set("config", args[0]); err != nil {
					return err
				}
			}
			cfg, err := config.Load(cmd.Flags(), os.LookupEnv)
			if err != nil {
				return err
			}
			if err := errors.Join(node.CheckTLS(cfg), node.CheckShovels(cfg)); err != nil {
				return err
			}
			if len(cfg.Ignored) > 0 {
				cmd.PrintErrln("warning: these RabbitMQ keys have no meaning here:", strings.Join(cfg.Ignored, ", "))
			}
			for _, unused := range cfg.Unused {
				cmd.PrintErrln("warning: this RabbitMQ key has no effect:", unused)
			}
			if len(cfg.Overriding) > 0 {
				cmd.PrintErrln("warning: these variables override the file:", strings.Join(cfg.Overriding, ", "))
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), cfg)
			return err
		},
	}
	config.AddFlags(check.Flags())
	cmd := group("config", "Work with the broker's settings")
	cmd.AddCommand(check)
	return cmd
}
