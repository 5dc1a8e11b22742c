package registry

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/service"
)

// An Outcome is how a request ended on one worker.
type Outcome struct {
	Reply *service.Reply `json:"reply,omitempty"`
	Err   *service.Error `json:"error,omitempty"`
}

// NewOutcome pairs what a handler returned.
func NewOutcome(reply *service.Reply, err error) Outcome {
	if err != nil {
		return Outcome{Err: service.AsError(err)}
	}
	return Outcome{Reply: reply}
}

// Failed reports a protocol error or a tool's own.
func (o Outcome) Failed() bool { return o.Err != nil || (o.Reply != nil && o.Reply.Failed()) }

// A View is an outcome in NorFab's terms.
type View struct {
	Result json.RawMessage `json:"result"`
	Failed bool            `json:"failed"`
	Errors []string        `json:"errors"`
}

// View gives a success's value as its result, and a failure's text as its error.
func (o Outcome) View() View {
	view := View{Result: json.RawMessage("null"), Failed: o.Failed(), Errors: []string{}}
	switch {
	case o.Err != nil:
		view.Errors = []string{o.Err.Message}
	case view.Failed:
		view.Errors = []string{o.Reply.Text()}
		if value := o.Reply.Result.Get("structuredContent"); value != nil {
			view.Result = value
		}
	case o.Reply != nil:
		view.Result = o.Reply.Value()
	}
	return view
}

// CallEach runs a request on several workers at once, declining their questions.
func (r *Registry) CallEach(ctx context.Context, workers []*Worker, req *service.Request) []Outcome {
	outcomes := make([]Outcome, len(workers))
	var calls sync.WaitGroup
	for i, w := range workers {
		call := func(ctx context.Context, req *service.Request) (*service.Reply, error) { return r.Call(ctx, w, req) }
		calls.Go(func() { outcomes[i] = NewOutcome(service.Converse(ctx, call, req, service.Decline)) })
	}
	calls.Wait()
	return outcomes
}
