package upstream_test

import (
	"context"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

// asking starts a session-era server whose tool asks a question, and signals when it gives up.
func asking(t *testing.T) (s *upstream.Service, gaveUp <-chan struct{}) {
	ended := make(chan struct{}, 1)
	server := sdk.NewServer(&sdk.Implementation{Name: "asker"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "ask"}, func(ctx context.Context, req *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, struct{}, error) {
		_, err := req.Session.Elicit(ctx, &sdk.ElicitParams{Message: "Sure?"})
		ended <- struct{}{}
		return nil, struct{}{}, err
	})
	web := httptest.NewServer(testserver.Handler(server, false))
	t.Cleanup(web.Close)
	s = upstream.Start(upstream.Config{Client: mcp.ClientConfig{URL: web.URL, Protocol: mcp.Session}})
	t.Cleanup(func() { s.Close() })
	return s, ended
}

// parkCall returns the next round of a call that waits for an answer.
func parkCall(t *testing.T, s *upstream.Service) *service.Request {
	t.Helper()
	req := service.Request{Method: service.CallTool, Name: "ask", Capabilities: []byte(`{"elicitation":{}}`)}
	reply, err := s.Handle(t.Context(), new(req))
	if err != nil || !reply.Parked {
		t.Fatalf("got %+v, %v", reply, err)
	}
	req.State = reply.State
	return &req
}

func TestCloseCancelsACallThatWaitsForAnAnswer(t *testing.T) {
	s, gaveUp := asking(t)
	parkCall(t, s)
	s.Close()
	<-gaveUp
}

func TestARoundThatIsCancelledOnItsWayStillEndsTheCall(t *testing.T) {
	s, gaveUp := asking(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 12 { // a select might choose either way
		next := parkCall(t, s)
		next.Answers = next.Answers.With("answer", []byte(`{"action":"decline"}`))
		if _, err := s.Handle(cancelled, next); err == nil {
			t.Error("a cancelled round succeeded")
		}
		<-gaveUp
	}
}
