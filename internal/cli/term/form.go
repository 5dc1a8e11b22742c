package term

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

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
