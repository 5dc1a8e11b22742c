// Package shell is the operator's prompt, in the manner of NorFab's nfcli.
package shell

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	xterm "golang.org/x/term"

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
	// A mistake in a pipe must show before the command has changed anything.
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

func (s *Shell) printError(w io.Writer, err error) {
	if err != nil && !errors.Is(err, term.ErrSilent) {
		fmt.Fprintln(w, "error:", term.Escape(err.Error()))
	}
}

const (
	prompt = "nf# "
	// keyTimeout bounds what a key press may wait for a worker's catalog.
	keyTimeout = 2 * time.Second
	maxLine    = 16 << 20
	// maxTyped is the length, in characters, past which the editor drops keys.
	maxTyped = 4096
)

// Run reads lines until the input ends. At a terminal it edits them, with the
// history in the given file. Otherwise it stops at the first that fails.
func (s *Shell) Run(ctx context.Context, historyFile string) (err error) {
	if in, ok := s.t.In.(*os.File); ok && term.IsTerminal(in) && term.IsTerminal(s.t.Out) {
		err = s.converse(ctx, int(in.Fd()), historyFile)
	} else {
		err = s.script(ctx)
	}
	if errors.Is(err, errExit) {
		return nil
	}
	return err
}

func (s *Shell) script(ctx context.Context) error {
	s.ask = term.Decline(s.t)
	lines := bufio.NewScanner((&input{in: s.t.In}).until(ctx))
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if err := s.line(ctx, lines.Text()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return lines.Err()
}

func (s *Shell) converse(ctx context.Context, fd int, historyFile string) error {
	// From here on, Ctrl-C ends a command and not the program.
	signal.Reset(os.Interrupt)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	in := &input{in: s.t.In}
	s.ask = func(ctx context.Context, q service.Question) (json.RawMessage, error) {
		return term.PersonAt(term.IO{In: in.until(ctx), Err: s.t.Err}).Ask(ctx, q)
	}
	editor := xterm.NewTerminal(struct {
		io.Reader
		io.Writer
	}{&keyboard{in: in.until(ctx)}, s.t.Out}, prompt)
	history := loadHistory(historyFile)
	editor.History = history
	editor.AutoCompleteCallback = func(line string, at int, key rune) (string, int, bool) {
		return s.press(ctx, editor, line, at, key)
	}
	fmt.Fprintln(s.t.Err, "Type ? for help, and exit to leave.")
	for {
		line, err := readLine(editor, fd)
		if err != nil {
			fmt.Fprintln(s.t.Out)
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		command, stop := signal.NotifyContext(ctx, os.Interrupt)
		history.save(command, s.root)
		err = s.typed(command, line)
		if command.Err() != nil && err != nil {
			fmt.Fprintln(s.t.Err)
			err = term.ErrInterrupted
		}
		stop()
		if errors.Is(err, errExit) {
			return nil
		}
		s.printError(s.t.Err, err)
	}
}

// typed runs a line from the editor, unless that may have lost its end.
func (s *Shell) typed(ctx context.Context, line string) error {
	if utf8.RuneCountInString(line) >= maxTyped {
		return fmt.Errorf("the prompt takes fewer than %d characters, so nothing was run: pass the line with -c or on standard input", maxTyped)
	}
	return s.line(ctx, line)
}

func readLine(editor *xterm.Terminal, fd int) (string, error) {
	cooked, err := xterm.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer xterm.Restore(fd, cooked) //nolint:errcheck // only if the terminal is gone
	if width, height, err := xterm.GetSize(fd); err == nil && width > 0 {
		if err := editor.SetSize(width, height); err != nil {
			return "", err
		}
	}
	return editor.ReadLine()
}

// press acts on Tab and ?, and leaves other keys to the editor.
func (s *Shell) press(ctx context.Context, screen io.Writer, line string, at int, key rune) (string, int, bool) {
	if key != '\t' && key != '?' {
		return "", 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, keyTimeout)
	defer cancel()
	before := line[:at]
	if key == '?' && !s.asksHelp(ctx, before) {
		return "", 0, false
	}
	if key == '\t' {
		choices, typed, _ := suggestions(ctx, s.root, before)
		if longer := extend(before, typed, choices); longer != before {
			return longer + line[at:], len(longer), true
		}
	}
	text := bytes.NewBufferString(prompt + line + "\n")
	s.printError(text, s.help(ctx, text, before))
	_, _ = screen.Write(text.Bytes()) // the next read reports a lost terminal
	return line, at, true
}
