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
