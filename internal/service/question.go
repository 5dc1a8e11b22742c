package service

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/toolfab/toolfab/internal/rawjson"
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
			if err != nil {
				return nil, err
			}
			next.Answers = append(next.Answers, rawjson.Member{Name: key, Value: answer})
		}
		req = &next
	}
	return nil, Errorf(CodeInternal, "%s still asked for input after %d rounds", req.Name, maxRounds)
}
