// Package shell is the operator's prompt, in the manner of NorFab's nfcli.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

// A Shell runs lines against one broker.
type Shell struct {
	t    term.IO
	conn *nats.Conn
	jobs *jobs.Client
	root *node
	ask  service.Ask
}

var errExit = errors.New("exit")

// New makes a shell. The client must be on the connection.
func New(t term.IO, conn *nats.Conn, client *jobs.Client) *Shell {
	s := &Shell{t: t, conn: conn, jobs: client, ask: Asker(t)}
	s.root = s.commands()
	return s
}

// Line runs one line. One that ends in ? gets help instead.
func (s *Shell) Line(ctx context.Context, line string) error {
	if err := s.line(ctx, line); !errors.Is(err, errExit) {
		return err
	}
	return nil
}

func (s *Shell) line(ctx context.Context, line string) error {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
		return nil
	}
	words, err := split(line)
	if err != nil {
		return err
	}
	if before := strings.TrimRight(line, "?"); before != line && s.asksHelp(ctx, before) {
		return s.help(ctx, s.t.Out, before)
	}
	p, err := parse(ctx, s.root, words)
	if err != nil {
		return err
	}
	if err := p.complete(ctx); err != nil {
		return err
	}
	// A slip in a pipe must show before the command has changed anything.
	trial := &output{value: []byte("null")}
	if err := runPipes(trial, p.stages[1:]); err != nil {
		return err
	}
	out, failure := p.stages[0].run(ctx, p.stages[0])
	if out != nil {
		if err = runPipes(out, p.stages[1:]); err == nil {
			_, err = io.WriteString(s.t.Out, term.Escape(out.String()))
		}
	}
	return errors.Join(failure, err)
}

func runPipes(out *output, stages []*command) error {
	for _, stage := range stages {
		if err := stage.pipe(out, strings.Join(stage.words, " ")); err != nil {
			return err
		}
	}
	return nil
}

// asksHelp reports whether a ? after some text is a request for help. Within a
// value, such as a glob or a URL, it is an ordinary character.
func (s *Shell) asksHelp(ctx context.Context, before string) bool {
	if _, err := split(before); err != nil {
		return false
	}
	choices, typed, _ := suggestions(ctx, s.root, before)
	return typed.text == "" || !slices.ContainsFunc(choices, func(c choice) bool { return !c.literal })
}

func (s *Shell) help(ctx context.Context, w io.Writer, before string) error {
	_ = s.jobs.Registry().Settled(ctx) // else the services that are known will do
	choices, typed, err := suggestions(ctx, s.root, before)
	if err == nil && len(choices) == 0 {
		err = fmt.Errorf("nothing here starts with %q", typed.text)
	}
	if err == nil {
		_, err = io.WriteString(w, term.Escape(help(choices)))
	}
	return err
}

func (s *Shell) complain(w io.Writer, err error) {
	if err != nil && !errors.Is(err, term.ErrSilent) {
		fmt.Fprintln(w, "error:", term.Escape(err.Error()))
	}
}
