package client

import (
	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
)

func connectCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect [TARGET]",
		Short: "Serve any MCP server on stdin and stdout",
		Long: `Serve any MCP server on stdin and stdout, under the names that list shows, for
an editor that can only start commands. It uses the token from toolfab login.

` + targetHelp,
		Example:           `  {"mcpServers": {"docs": {"command": "toolfab", "args": ["connect", "https://docs.example/mcp"]}}}`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeTarget,
	}
	r := newTargetFlags(t, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := r.open(cmd.Context(), first(args))
		if err != nil {
			return err
		}
		return server.Relay(cmd.Context(), t.In, t.Out)
	}
	return cmd
}
