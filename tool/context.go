package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Caller is who a call is for. With no sign-in, User is empty.
type Caller struct {
	User   string
	Groups []string
}

// A scope is what a context knows about the call under way.
type scope struct {
	caller service.Caller
	sink   func(service.Notice)
	ask    service.Ask
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	s, _ := ctx.Value(scopeKey{}).(scope)
	return s
}

func (s scope) in(ctx context.Context) context.Context { return context.WithValue(ctx, scopeKey{}, s) }

// within returns the context of a call. After end it drops progress, which a
// goroutine left behind by the tool would otherwise write to a finished response.
func within(ctx context.Context, req *service.Request, ask service.Ask) (_ context.Context, end func()) {
	if req.Sink == nil {
		return scope{req.Caller, nil, ask}.in(ctx), func() {}
	}
	var mu sync.Mutex
	ended := false
	sink := func(n service.Notice) {
		mu.Lock()
		defer mu.Unlock()
		if !ended {
			req.Sink(n)
		}
	}
	return scope{req.Caller, sink, ask}.in(ctx), func() {
		mu.Lock()
		defer mu.Unlock()
		ended = true
	}
}

// CallerFrom returns who is calling: the user that the gateway signed in, or
// the one given to [WithCaller].
func CallerFrom(ctx context.Context) Caller {
	c := scopeOf(ctx).caller
	return Caller{c.User, append([]string(nil), c.Groups...)}
}

// WithCaller returns a context in which calls and credential lookups are made
// for a user.
func WithCaller(ctx context.Context, c Caller) context.Context {
	s := scopeOf(ctx)
	s.caller = service.Caller{User: c.User, Groups: c.Groups}
	return s.in(ctx)
}

// Progress tells the caller, if it listens, how far the tool has come. Done
// must grow with each report. A total of zero means unknown.
func Progress(ctx context.Context, done, total float64, message string) {
	// NaN and the infinities have no JSON form, and fail this test.
	if sink := scopeOf(ctx).sink; sink != nil && done*0 == 0 && total*0 == 0 {
		sink(service.NewProgress(done, total, message))
	}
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
