package mcp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

func listen(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestRedirectKeepsThePostWithinItsOrigin(t *testing.T) {
	h := testserver.Handler(testserver.New(), true)
	var strayed atomic.Bool
	other := listen(t, func(http.ResponseWriter, *http.Request) { strayed.Store(true) })
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/mcp":
			http.Redirect(w, r, "/mcp/", http.StatusMovedPermanently)
		case r.URL.Path == "/away":
			http.Redirect(w, r, other+"/mcp", http.StatusTemporaryRedirect)
		case r.Header.Get("X-Key") == "k":
			h.ServeHTTP(w, r)
		}
	})
	header := http.Header{"X-Key": {"k"}}
	contains(t, call(t.Context(), connect(t, mcp.ClientConfig{URL: url + "/mcp", Header: header}), "count"), `"1"`)
	_, err := mcp.Connect(t.Context(), mcp.ClientConfig{URL: url + "/away?key=secret", Header: header})
	contains(t, fmt.Sprint(err), "use "+other+"/mcp")
	if strayed.Load() || strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("a credential left its origin: %v", err)
	}
}

func TestExpiredSessionIsRenewed(t *testing.T) {
	var h atomic.Pointer[http.Handler]
	restart := func() { h.Store(new(testserver.Handler(testserver.New(), false))) }
	restart()
	c := connect(t, mcp.ClientConfig{URL: listen(t, func(w http.ResponseWriter, r *http.Request) { (*h.Load()).ServeHTTP(w, r) })})
	contains(t, call(t.Context(), c, "count"), `"1"`)
	restart()
	contains(t, call(t.Context(), c, "count"), `"1"`)
}

func TestCallThatMayHaveRunIsNotRepeated(t *testing.T) {
	h := testserver.Handler(testserver.New(), true)
	var calls atomic.Int64
	c := connect(t, mcp.ClientConfig{URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/call" {
			calls.Add(1)
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	})})
	contains(t, call(t.Context(), c, "count"), "lost the connection")
	if calls.Load() != 1 {
		t.Errorf("sent %d times", calls.Load())
	}
}

func TestOlderSSEByFlagAndByFallback(t *testing.T) {
	url := listen(t, sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return testserver.New() }, nil).ServeHTTP)
	for _, flag := range []bool{true, false} {
		contains(t, call(t.Context(), connect(t, mcp.ClientConfig{URL: url + "/sse", SSE: flag}), "count"), `"1"`)
	}
}

func TestWrongAddressesGiveOneClearLine(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for url, want := range map[string]string{
		closed.URL:    "cannot reach " + closed.URL,
		"localhost:1": "no http or https URL",
		listen(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>\n<p>Hello") }):      "a web page",
		listen(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }): "401 Unauthorized",
	} {
		_, err := mcp.Connect(t.Context(), mcp.ClientConfig{URL: url})
		contains(t, fmt.Sprint(err), want)
		if strings.Contains(fmt.Sprint(err), "\n") {
			t.Errorf("several lines: %v", err)
		}
	}
}

func TestSessionRefusedWith400IsRenewedAndItsSubscriptionsEnd(t *testing.T) {
	h := testserver.Handler(testserver.New(), false)
	var last, forgotten atomic.Value
	c := connect(t, mcp.ClientConfig{URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		last.Store(r.Header.Get("Mcp-Session-Id"))
		if last.Load() == forgotten.Load() {
			http.Error(w, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"},"id":null}`, http.StatusBadRequest)
			return
		}
		h.ServeHTTP(w, r)
	})})
	subscribed, ended := make(chan struct{}), make(chan error)
	go func() {
		_, err := c.Call(t.Context(), &service.Request{Method: service.Subscribe, Name: "test://notes", Sink: func(service.Notice) { close(subscribed) }}, nil)
		ended <- err
	}()
	<-subscribed
	forgotten.Store(last.Load())
	contains(t, call(t.Context(), c, "count"), `"1"`)
	contains(t, fmt.Sprint(<-ended), "forgotten the subscription")
}

func TestStreamOfNoticesIsOpenedAgainAfterAnOutage(t *testing.T) {
	h := testserver.Handler(testserver.New(), false)
	var gets atomic.Int64
	reopened := make(chan struct{})
	connect(t, mcp.ClientConfig{Changed: func() {}, URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			h.ServeHTTP(w, r)
		case gets.Add(1) == 1:
			w.WriteHeader(http.StatusBadGateway)
		default:
			close(reopened)
		}
	})})
	<-reopened
}

func TestLongErrorIsNotQuotedInPart(t *testing.T) {
	url := listen(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "BEGIN "+strings.Repeat("secret ", 1000)+"END", http.StatusUnauthorized)
	})
	_, err := mcp.Connect(t.Context(), mcp.ClientConfig{URL: url})
	if !strings.HasSuffix(fmt.Sprint(err), "401 Unauthorized: a body that is too long to quote") {
		t.Error(err)
	}
}
