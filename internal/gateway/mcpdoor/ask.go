package mcpdoor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strconv"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// ask puts a service's question to a session-era client, as a request.
func (x *exchange) ask(ctx context.Context, q service.Question) (json.RawMessage, error) {
	if needed := q.Needs(x.capabilities); needed != nil {
		if q.Method == service.Elicit {
			return service.Decline(ctx, q)
		}
		return nil, missingCapability(needed)
	}
	s, response := x.session, make(chan mcp.Message, 1)
	s.mu.Lock()
	s.lastQuestion++
	id := strconv.Itoa(s.lastQuestion)
	s.questions[id] = response
	s.mu.Unlock()
	defer s.answered(mcp.Message{ID: json.RawMessage(id)})

	params, _ := rawjson.Parse(q.Params)
	if params.Text("mode") == "url" && params.Get("elicitationId") == nil {
		params = params.With("elicitationId", rawjson.Quote(rand.Text())) // only this era has one
	}
	if x.send(&mcp.Message{ID: json.RawMessage(id), Method: q.Method, Body: params}) {
		select {
		case m := <-response:
			if m.Error != nil {
				return nil, m.Error
			}
			return m.Body.JSON(), nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-x.gone:
		}
	}
	return nil, service.Errorf(service.CodeInternal, "the client left before it answered a question")
}

// answered takes the client's response to a question.
func (s *session) answered(m mcp.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if response := s.questions[string(m.ID)]; response != nil {
		delete(s.questions, string(m.ID))
		response <- m
	}
}
