package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A masker hides the secrets that one connection was given, which its server may echo.
type masker struct{ sent *secret.Sent }

// noting wraps a sign-in wrapper, so that it notes the credentials that it sends.
func (m masker) noting(signIn func(http.RoundTripper) http.RoundTripper) func(http.RoundTripper) http.RoundTripper {
	if signIn == nil {
		return nil
	}
	return func(next http.RoundTripper) http.RoundTripper { return notingTransport{signIn(next), m.sent} }
}

type notingTransport struct {
	next http.RoundTripper
	sent *secret.Sent
}

func (t notingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.WithContext(t.sent.In(req.Context())))
}

// call is [mcp.Client.Call] that masks the reply, notices and questions. It
// leaves an error to [masker.failure].
func (m masker) call(ctx context.Context, client *mcp.Client, req *service.Request, ask service.Ask) (*service.Reply, error) {
	if !m.sent.InData().Empty() {
		req, ask = m.outlets(req, ask)
	}
	reply, err := client.Call(ctx, req, ask)
	if err != nil || m.sent.InErrors().Empty() {
		return reply, err
	}
	scrubber := m.sent.InData()
	if reply.Failed() {
		scrubber = m.sent.InErrors()
	}
	reply.Result = scrubber.Object(reply.Result)
	for key, q := range reply.Questions {
		reply.Questions[key] = m.question(q)
	}
	return reply, nil
}

// outlets masks what a server sends while a call runs.
func (m masker) outlets(req *service.Request, ask service.Ask) (*service.Request, service.Ask) {
	masked := *req
	if req.Sink != nil {
		masked.Sink = func(n service.Notice) {
			n.Params = m.sent.InData().Object(n.Params)
			req.Sink(n)
		}
	}
	if ask == nil {
		return &masked, nil
	}
	return &masked, func(ctx context.Context, q service.Question) (json.RawMessage, error) { return ask(ctx, m.question(q)) }
}

func (m masker) question(q service.Question) service.Question {
	q.Params = m.sent.InData().JSON(q.Params)
	return q
}

func (m masker) failure(err error) error {
	text := m.sent.InErrors().Text(err.Error())
	if rpc, ok := errors.AsType[*service.Error](err); ok {
		scrubber := m.sent.InErrors()
		if rpc.Code == mcp.CodeURLElicitation {
			scrubber = m.sent.InData() // its addresses must work, and may hold a setting such as a client id
		}
		return &service.Error{Code: rpc.Code, Message: text, Data: scrubber.JSON(rpc.Data), Limit: rpc.Limit}
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}
