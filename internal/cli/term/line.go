package term

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	xterm "golang.org/x/term"
)

// This file puts a server's questions to the person at the terminal.

// A Person answers on a terminal, one question at a time.
type Person struct {
	t  IO
	mu sync.Mutex
	// pending is a read that outlived its question, and serves the next one.
	pending chan typed
}

type typed struct {
	text string
	err  error
}

// PersonAt returns the person who reads t.Err and types into t.In.
func PersonAt(t IO) *Person { return &Person{t: t} }

// Line asks for one line of text, which is not echoed if it is secret.
func (p *Person) Line(ctx context.Context, prompt string, secret bool) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.line(ctx, prompt, secret)
}

// Secret reads a secret that is typed unseen, or is the first line of the input.
func (p *Person) Secret(ctx context.Context, what string) (string, error) {
	prompt := ""
	if p.t.Interactive() {
		prompt = "Paste the " + what + ": "
	}
	line, err := p.Line(ctx, prompt, true)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	if secret := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("the %s is empty: type it, or send it to stdin", what)
}

func (p *Person) line(ctx context.Context, prompt string, secret bool) (string, error) {
	fmt.Fprint(p.t.Err, Escape(prompt))
	read := func() (string, error) { return readLine(p.t.In) }
	if f, ok := p.t.In.(*os.File); ok && secret {
		if state, err := xterm.GetState(int(f.Fd())); err == nil {
			defer fmt.Fprintln(p.t.Err)
			defer xterm.Restore(int(f.Fd()), state) //nolint:errcheck // echo comes back after Ctrl-C, if it can
			read = func() (string, error) {
				text, err := xterm.ReadPassword(int(f.Fd()))
				return string(text), err
			}
		}
	}
	if p.pending == nil {
		// A read from a terminal cannot be interrupted: it ends with a line or with the process.
		pending := make(chan typed, 1)
		p.pending = pending
		go func() {
			text, err := read()
			pending <- typed{text, err}
		}()
	}
	select {
	case got := <-p.pending:
		p.pending = nil
		return got.text, got.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// readLine takes a byte at a time, to leave what follows for other readers.
func readLine(r io.Reader) (string, error) {
	const limit = 1 << 20
	var line []byte
	for b := make([]byte, 1); len(line) < limit; line = append(line, b[0]) {
		_, err := io.ReadFull(r, b)
		if errors.Is(err, io.EOF) && len(line) > 0 || err == nil && b[0] == '\n' {
			return strings.TrimSuffix(string(line), "\r"), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", errors.New("the line is longer than 1 MiB")
}
