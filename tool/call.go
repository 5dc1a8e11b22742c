package tool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// ErrUnknownTool means that no tool has a name.
var ErrUnknownTool = errors.New("unknown tool")

// Call runs a tool. Args is a JSON object, or nil for none.
//
// Wrong arguments, and an error or a panic in the tool, give a Result with
// IsError set. An error means that there is no result: the name is unknown
// ([ErrUnknownTool]), the context ended, or the request failed ([*ProtocolError]).
func (m *Manager) Call(ctx context.Context, name string, args json.RawMessage) (*Result, error) {
	r := m.registry()
	e := r.byName()[name]
	if e == nil {
		catalog := service.Catalog{Tools: r.specs()}
		return nil, fmt.Errorf("%w %q%s", ErrUnknownTool, name, names.Hint(name, catalog.ToolNames()))
	}
	reply, err := e.call(ctx, args)
	if rpc, ok := errors.AsType[*service.Error](err); ok && ctx.Err() == nil {
		return nil, &ProtocolError{rpc.Code, err.Error(), rpc.Data}
	} else if err != nil {
		return nil, err
	}
	return toResult(reply)
}

func (e *entry) call(ctx context.Context, args json.RawMessage) (*service.Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := scopeOf(ctx)
	req := &service.Request{Method: service.CallTool, Name: e.Spec.Name, Args: args, Caller: s.caller, Sink: s.sink}
	if e.Guard == nil {
		return e.Run(ctx, req, s.ask)
	}
	return e.Guard(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		return e.Run(ctx, req, s.ask)
	})(ctx, req)
}

func toResult(reply *service.Reply) (*Result, error) {
	result := &Result{Structured: reply.Result.Get("structuredContent"), IsError: reply.Failed()}
	content := reply.Result.Get("content")
	if text, ok := onlyText(content); ok {
		result.Content = []Content{Text(text)}
		return result, nil
	}
	blocks, _ := rawjson.Elements(content)
	result.Content = make([]Content, len(blocks))
	for i, raw := range blocks {
		if err := json.Unmarshal(raw, &result.Content[i]); err != nil {
			return nil, fmt.Errorf("the tool's result is malformed: %w", err)
		}
	}
	return result, nil
}

// onlyText reads the usual content, one block of text, in a single pass.
func onlyText(content json.RawMessage) (string, bool) {
	quoted, ok := bytes.CutPrefix(content, []byte(`[{"type":"text","text":`))
	if !ok {
		return "", false
	}
	text, err := jsontext.AppendUnquote(nil, bytes.TrimSuffix(quoted, []byte("}]")))
	return string(text), err == nil
}

// WithProgress returns a context in which calls through a [Manager] pass their
// tools' progress to report, from any goroutine. A total of zero means unknown.
func WithProgress(ctx context.Context, report func(done, total float64, message string)) context.Context {
	s := scopeOf(ctx)
	s.sink = func(n service.Notice) {
		var p struct {
			Progress, Total float64
			Message         string
		}
		if n.Method == service.Progress && json.Unmarshal(n.Params.JSON(), &p) == nil {
			report(p.Progress, p.Total, p.Message)
		}
	}
	return s.in(ctx)
}

// A Question is a form that a tool wants the user to fill in.
type Question struct {
	Message string `json:"message"`
	// Schema describes the answer, which is a JSON object of simple values.
	Schema json.RawMessage `json:"requestedSchema"`
}

// WithAnswers returns a context in which calls through a [Manager] put their
// tools' questions to answer. It returns the filled form, or [ErrDeclined].
func WithAnswers(ctx context.Context, answer func(context.Context, Question) (json.RawMessage, error)) context.Context {
	s := scopeOf(ctx)
	s.ask = func(ctx context.Context, asked service.Question) (json.RawMessage, error) {
		var q Question
		if asked.Method != service.Elicit || json.Unmarshal(asked.Params, &q) != nil || q.Schema == nil {
			return nil, service.ErrCannotAsk
		}
		form, err := answer(ctx, q)
		if errors.Is(err, ErrDeclined) {
			return service.Decline(ctx, asked)
		} else if err != nil {
			return nil, err
		}
		var content rawjson.Object
		if err := content.UnmarshalJSON(form); err != nil {
			return nil, fmt.Errorf("invalid answer: %w", err)
		}
		return fmt.Appendf(nil, `{"action":"accept","content":%s}`, content.JSON()), nil
	}
	return s.in(ctx)
}
