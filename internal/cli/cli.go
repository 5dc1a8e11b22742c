// Package cli is the command line of toolfab, and of programs built on it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/cli/client"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/tool"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitInterrupted = 130
)

// Run runs one command line, whose first word is the program, and returns its
// exit code.
func Run(args []string, t term.IO, apps []tool.App) int {
	ctx, stop := cancelOnSignal()
	defer stop()
	root := Root(strings.TrimSuffix(filepath.Base(args[0]), ".exe"), t, apps)
	root.InitDefaultCompletionCmd() // cobra's own, which would take any word for a shell
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		explainMisuse(completion)
	}
	root.SetArgs(args[1:])
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil {
		client.PrintFailure(t, cmd, args, err)
	}
	switch {
	case errors.Is(context.Cause(ctx), term.ErrInterrupted):
		return exitInterrupted
	case err == nil:
		return exitOK
	case !errors.Is(err, term.ErrSilent) && !errors.Is(err, syscall.EPIPE):
		fmt.Fprintln(t.Err, "error:", term.Escape(err.Error()))
	}
	return exitFailure
}

// cancelOnSignal returns a context that ends at the first Ctrl-C or SIGTERM,
// so that a command can end its children. A second one ends the process.
func cancelOnSignal() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals, brokenPipes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Notify(brokenPipes, syscall.SIGPIPE) // a closed output is then an error, not the end
	go func() {
		defer signal.Stop(signals)
		select {
		case s := <-signals:
			if s == os.Interrupt {
				cancel(term.ErrInterrupted)
			}
			cancel(errors.New("terminated"))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		signal.Stop(brokenPipes)
	}
}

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
	addGroup(root, "Use MCP servers:", client.Commands(t)...)
	addGroup(root, "Run services:", serveCommand(t, apps), workerCommand(t, apps), jobCommand(t, apps), shellCommand(t, apps), backupCommand(t), restoreCommand(t))
	addGroup(root, "Look after them:", statusCommand(t), logsCommand(t), restartCommand(t))
	addGroup(root, "Guard them:", tokenCommand(t), userCommand(t), approvalCommand(t), lockCommand(t, apps), checkCommand(t, apps), auditCommand(t), credentialCommand(t, apps))
	explainMisuse(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// explainMisuse gives every command the same words for wrong arguments.
func explainMisuse(cmd *cobra.Command) {
	if cmd.HasSubCommands() && (cmd.RunE == nil || !cmd.HasParent()) {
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

// inventoryFlag gives a command, and those under it, the flag -i.
func inventoryFlag(cmd *cobra.Command, path *string) {
	cmd.PersistentFlags().StringVarP(path, "inventory", "i", term.DefaultInventory, "the inventory `file`")
	_ = cmd.MarkPersistentFlagFilename("inventory", "yaml", "yml", "json") // the flag exists
}
