package term

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	xterm "golang.org/x/term"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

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

// Decline is the [service.Ask] for when there is no terminal. It says what was
// asked, since the call's outcome would otherwise be a puzzle.
func Decline(t IO) service.Ask {
	return func(ctx context.Context, q service.Question) (json.RawMessage, error) {
		if params, _ := rawjson.Parse(q.Params); q.Method == service.Elicit {
			t.Warnf("declined the server's question, as there is no terminal to ask on: %s", params.Text("message"))
		}
		return service.Decline(ctx, q)
	}
}

// A refusal ends a form with its action: decline or cancel.
type refusal string

func (r refusal) Error() string { return string(r) }

// Ask is a [service.Ask] for elicitations, both forms and addresses to visit.
func (p *Person) Ask(ctx context.Context, q service.Question) (json.RawMessage, error) {
	params, err := rawjson.Parse(q.Params)
	if q.Method != service.Elicit || err != nil {
		return nil, service.ErrCannotAsk
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.t.Err, "\nServer asks: %s\n", Escape(params.Text("message")))
	answer := rawjson.Object{{Name: "action", Value: rawjson.Quote("accept")}}
	if params.Text("mode") == "url" {
		fmt.Fprintf(p.t.Err, "  Visit %s\n", Escape(params.Text("url")))
		err = p.confirm(ctx)
	} else {
		var content rawjson.Object
		content, err = p.fill(ctx, schema.NewOutline(params.Get("requestedSchema")).Params())
		answer = answer.With("content", content.JSON())
	}
	if action, ok := errors.AsType[refusal](err); ok {
		return rawjson.Object{{Name: "action", Value: rawjson.Quote(string(action))}}.JSON(), nil
	}
	return answer.JSON(), err
}

func (p *Person) reply(ctx context.Context, prompt string) (string, error) {
	text, err := p.line(ctx, prompt, false)
	if word := strings.ToLower(strings.TrimSpace(text)); word == "decline" || word == "cancel" {
		return "", refusal(word)
	}
	if errors.Is(err, io.EOF) {
		return "", refusal("cancel")
	}
	return text, err
}

func (p *Person) confirm(ctx context.Context) error {
	text, err := p.reply(ctx, "  Press Enter to accept, or type decline: ")
	if err == nil && !slices.Contains([]string{"", "y", "yes", "accept"}, strings.ToLower(strings.TrimSpace(text))) {
		return refusal("decline")
	}
	return err
}

func (p *Person) fill(ctx context.Context, fields []schema.Param) (rawjson.Object, error) {
	if len(fields) == 0 {
		return nil, p.confirm(ctx)
	}
	fmt.Fprintln(p.t.Err, "  (type decline or cancel to refuse)")
	var content rawjson.Object
	for _, field := range fields {
		value, err := p.field(ctx, field)
		if err != nil {
			return nil, err
		}
		if value != nil {
			content = append(content, rawjson.Member{Name: field.Name, Value: value})
		}
	}
	return content, nil
}

// field asks until it has a value that fits, or nil for one left out.
func (p *Person) field(ctx context.Context, f schema.Param) (json.RawMessage, error) {
	for fallback := f.Keyword("default"); ; {
		text, err := p.reply(ctx, promptFor(f))
		if err != nil || text == "" && (fallback != nil || !f.Required) {
			return fallback, err
		}
		if text == "" {
			fmt.Fprintln(p.t.Err, "  This one is required.")
		} else if value, err := valueOf(f, text); err != nil {
			fmt.Fprintf(p.t.Err, "  Try again: %s.\n", Escape(err.Error()))
		} else {
			return value, nil
		}
	}
}

func promptFor(f schema.Param) string {
	format, _ := rawjson.Unquote(f.Keyword("format"))
	kind := cmp.Or(strings.Join(f.Choices(), "/"), format, strings.Join(f.Types(), "/"), "string")
	if several := f.Items().Choices(); several != nil {
		kind = "any of " + strings.Join(several, ", ")
	}
	prompt := fmt.Sprintf("%s%s  %s (%s)", legend(f.Outline), legend(f.Items()), f.Name, kind)
	if help, _ := rawjson.Unquote(f.Keyword("description")); help != "" {
		prompt = "  " + help + "\n" + prompt
	}
	if fallback := f.Keyword("default"); fallback != nil {
		prompt += " [" + string(fallback) + "]"
	} else if f.Required {
		prompt += " *"
	}
	return prompt + ": "
}

// legend has a line for each choice with a title, whose value may be only a code.
func legend(s schema.Outline) string {
	var lines strings.Builder
	for _, keyword := range []string{"oneOf", "anyOf"} {
		options, _ := rawjson.Elements(s.Keyword(keyword))
		for _, raw := range options {
			if option, _ := rawjson.Parse(raw); option.Text("const") != "" && option.Text("title") != "" {
				fmt.Fprintf(&lines, "    %s: %s\n", option.Text("const"), option.Text("title"))
			}
		}
	}
	return lines.String()
}

// valueOf refuses what the server would, which would cost the person the whole call.
func valueOf(f schema.Param, text string) (json.RawMessage, error) {
	picked, choices := []string{text}, f.Choices()
	value, err := f.Value(text)
	if slices.Contains(f.Types(), "array") && err != nil {
		picked, choices = strings.Split(strings.ReplaceAll(text, ", ", ","), ","), f.Items().Choices()
		value, err = f.Values(picked)
	}
	if err != nil {
		return nil, err
	}
	if choices != nil && slices.ContainsFunc(picked, func(text string) bool { return !slices.Contains(choices, text) }) {
		return nil, errors.New("expected one of the choices")
	}
	return value, checkBounds(f, value)
}

func checkBounds(f schema.Param, value json.RawMessage) error {
	var bounds rawjson.Object
	for _, keyword := range []string{"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if bound := f.Keyword(keyword); bound != nil {
			bounds = bounds.With(keyword, bound)
		}
	}
	member := func(name string, value json.RawMessage) json.RawMessage {
		return rawjson.Object{{Name: name, Value: value}}.JSON()
	}
	if form, err := schema.Compile(member("properties", member(f.Name, bounds.JSON()))); err == nil { // else the server judges
		return form.Validate(member(f.Name, value))
	}
	return nil
}
