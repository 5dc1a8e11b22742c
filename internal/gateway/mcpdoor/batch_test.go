package mcpdoor_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// net/http survives a panic only on the handler's own goroutine.
func TestPanicInABatchReachesTheHTTPServer(t *testing.T) {
	s := &scripted{handle: func(context.Context, *service.Request) (*service.Reply, error) { panic("a fault") }}
	s.Publish(&service.Catalog{State: service.Ready, Tools: []*service.Tool{service.NewTool(service.Definition{Name: "t"})}})
	services := &service.Set{}
	services.Put("s", s)
	door := mcpdoor.New(publish.New(publish.Config{Services: services}), limit.DefaultDoor())
	defer door.Close()
	w := httptest.NewRecorder()
	post := func(body string) {
		r := httptest.NewRequest(http.MethodPost, "/mcp/s", strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {"application/json"}, mcp.HeaderSession: w.Header()[mcp.HeaderSession]}
		door.ServeHTTP(w, r, "s", service.Caller{})
	}
	post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}`)
	defer func() {
		if fault := fmt.Sprint(recover()); !strings.Contains(fault, "a fault") || !strings.Contains(w.Body.String(), `"id":2,"result"`) {
			t.Errorf("got %s after %s", fault, w.Body)
		}
	}()
	post(`[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}, {"jsonrpc":"2.0","id":2,"method":"ping"}]`)
}
