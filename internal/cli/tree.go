package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/cli/client"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/tool"
)

// Root returns the command tree of a program with the given name.
func Root(name string, t term.IO, apps []tool.App) *cobra.Command {
	root := &cobra.Command{
		Use:           name,
		Short:         "Define, run, guard and call tools for AI agents",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v for good
	root.SetIn(t.In)
	root.SetOut(t.Out)
	root.SetErr(t.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
			return noOtherCommand(cmd, args) // the flag may be right for the command that was meant
		}
		return withHelp(cmd, err)
	})
	addGroup(root, "Use MCP servers:", client.Commands(t))
	addGroup(root, "Run services:", slices.Concat(nodeCommands(t, apps), jobCommands(t, apps)))
	addGroup(root, "Guard them:", slices.Concat(guardCommands(t, apps), credentialCommands(t)))
	explainMisuse(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// explainMisuse gives every command the same words for wrong arguments.
func explainMisuse(cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		cmd.Args = noOtherCommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	} else if accept := cmd.Args; accept != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := accept(cmd, args); err != nil {
				return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		explainMisuse(sub)
	}
}

func noOtherCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var known []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			known = append(known, sub.Name())
		}
	}
	err := fmt.Errorf("%s has no command %q", cmd.CommandPath(), args[0])
	if hint := names.Hint(args[0], known); hint != "" {
		return fmt.Errorf("%w%s", err, hint)
	}
	return withHelp(cmd, err)
}

func withHelp(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
