// Package cli is the command line of toolfab, and of programs built on it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/clientcmd"
	"github.com/toolfab/toolfab/internal/cli/credentialcmd"
	"github.com/toolfab/toolfab/internal/cli/guardcmd"
	"github.com/toolfab/toolfab/internal/cli/jobcmd"
	"github.com/toolfab/toolfab/internal/cli/nodecmd"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/version"
	"github.com/toolfab/toolfab/tool"
)

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitInterrupted = 130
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
	root.SetIn(t.In)
	root.SetOut(t.Out)
	root.SetErr(t.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(slices.Concat(
		clientcmd.Commands(t),
		nodecmd.Commands(t, apps),
		jobcmd.Commands(t, apps),
		guardcmd.Commands(t, apps),
		credentialcmd.Commands(t),
	)...)
	return root
}

// Run runs one command line, whose first word is the program, and returns its
// exit code.
func Run(args []string, t term.IO, apps []tool.App) int {
	ctx, stop := cancelOnSignal()
	defer stop()
	root := Root(strings.TrimSuffix(filepath.Base(args[0]), ".exe"), t, apps)
	root.SetArgs(args[1:])
	err := root.ExecuteContext(ctx)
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
