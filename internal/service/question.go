package service

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Question is something that only the caller's side can answer.
type Question struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
}

// The methods of questions.
const (
	Elicit    = "elicitation/create"
	Sample    = "sampling/createMessage"
	ListRoots = "roots/list"
)

// Capability names the client capability that a question's method needs.
func Capability(method string) string {
	switch method {
	case Elicit:
		return "elicitation"
	case Sample:
		return "sampling"
	case ListRoots:
		return "roots"
	}
	return ""
}

// Needs gives the client capabilities that a question calls for, or nil if the
// declared ones cover it. A mode of elicitation counts, as do tools in sampling.
func (q Question) Needs(declared json.RawMessage) json.RawMessage {
	name, part := Capability(q.Method), ""
	capabilities, _ := rawjson.Parse(declared)
	params, _ := rawjson.Parse(q.Params)
	parts := capabilities.Object(name)
	switch {
	case q.Method == Elicit && params.Text("mode") == "url":
		part = "url"
	case q.Method == Elicit && parts.Get("url") != nil: // naming no mode means forms
		part = "form"
	case q.Method == Sample && !rawjson.IsNull(params.Get("tools")):
		part = "tools"
	}
	needed := json.RawMessage("{}")
	if part != "" && rawjson.IsNull(parts.Get(part)) {
		needed = rawjson.Object{{Name: part, Value: needed}}.JSON()
	} else if !rawjson.IsNull(capabilities.Get(name)) {
		return nil
	}
	return rawjson.Object{{Name: name, Value: needed}}.JSON()
}

// Ask puts a question to the caller and waits for its MCP result.
type Ask func(ctx context.Context, q Question) (json.RawMessage, error)

// ErrCannotAsk means that nobody is there to answer a question.
var ErrCannotAsk = errors.New("the caller cannot answer this kind of question")

// Decline is the [Ask] of a caller with nobody to ask.
func Decline(_ context.Context, q Question) (json.RawMessage, error) {
	if q.Method == Elicit {
		return json.RawMessage(`{"action":"decline"}`), nil
	}
	return nil, ErrCannotAsk
}

// The keys of [Request.Answers] that tell a parked call why it gets no answer.
const (
	// AnswerFailed holds the caller's [Error], which the question fails with.
	AnswerFailed = "toolfab/failed"
	// AnswerAbandoned cancels the call.
	AnswerAbandoned = "toolfab/abandoned"
)

// maxRounds stops a service that would ask for ever.
const maxRounds = 100

// Converse repeats a request, answering its questions, until it has a result.
func Converse(ctx context.Context, h Handler, req *Request, ask Ask) (*Reply, error) {
	for range maxRounds {
		reply, err := h(ctx, req)
		if err != nil || !reply.NeedsInput() {
			return reply, err
		}
		next := *req
		next.State, next.Answers = reply.State, nil
		for _, key := range slices.Sorted(maps.Keys(reply.Questions)) {
			answer, err := ask(ctx, reply.Questions[key])
			switch {
			case err == nil:
			case !reply.Parked:
				return nil, err
			case ctx.Err() != nil:
				Abandon(ctx, h, next)
				return nil, err
			default:
				key, answer = AnswerFailed, rawjson.Marshal(AsError(err))
			}
			next.Answers = next.Answers.With(key, answer)
		}
		req = &next
	}
	Abandon(ctx, h, *req)
	return nil, Errorf(CodeInternal, "%s still asked for input after %d rounds", req.Name, maxRounds)
}

// abandonTime bounds the work of freeing a parked call.
const abandonTime = 2 * time.Second

// Abandon cancels a parked call, which would otherwise wait until its deadline.
func Abandon(ctx context.Context, h Handler, req Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTime)
	defer cancel()
	req.Answers = rawjson.Object{{Name: AnswerAbandoned, Value: json.RawMessage("{}")}}
	_, _ = h(ctx, &req) // at worst it does wait
}

// Dismiss fails the questions of a parked call, and cancels it unless it then
// ends soon. A server that is shared cannot tell when a cancelled call has
// stopped, so one that ends by itself frees it sooner.
func Dismiss(ctx context.Context, h Handler, req Request) {
	if ctx.Err() != nil {
		Abandon(ctx, h, req)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, abandonTime)
	defer cancel()
	refusal := Errorf(CodeRefused, "the gateway did not pass on the question or its answer")
	req.Sink, req.Answers = nil, rawjson.Object{{Name: AnswerFailed, Value: rawjson.Marshal(refusal)}}
	_, _ = Converse(ctx, h, &req, func(context.Context, Question) (json.RawMessage, error) { return nil, refusal }) // nobody waits for it
}
