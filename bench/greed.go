package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A greedyUser tries to hold all of each limit. It is paced, as it shares its
// processors with the gateways, and no limit is about those.
type greedyUser struct{ address, token string }

func (g greedyUser) run(ctx context.Context) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, habit := range []struct {
		times int
		every time.Duration
		do    func(context.Context)
	}{
		{40, 200 * time.Millisecond, g.leaveBatch},
		{60, 300 * time.Millisecond, g.leaveUnread},
		{16, time.Second, g.stallRequest},
		{10, 2 * time.Second, g.readHuge},
		{2000, 20 * time.Millisecond, func(ctx context.Context) { g.initialize(ctx) }},
	} {
		all.Go(func() {
			for range habit.times {
				select {
				case <-time.After(habit.every):
					all.Go(func() { habit.do(ctx) })
				case <-ctx.Done():
					return
				}
			}
		})
	}
}

// post gives an empty response for an error: a greedy user does not mind one.
func (g greedyUser) post(ctx context.Context, path, session string, body io.Reader) *http.Response {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+g.address+path, body)
	req.Header.Set("Content-Type", "application/json")
	if session != "" {
		req.Header.Set("Mcp-Session-Id", session)
	}
	resp, err := bearer{g.token, http.DefaultTransport}.RoundTrip(req)
	if err != nil {
		return &http.Response{Body: http.NoBody}
	}
	return resp
}

func (g greedyUser) initialize(ctx context.Context) (session string) {
	resp := g.post(ctx, "/mcp", "", strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}`))
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Mcp-Session-Id")
}

// leaveBatch starts 256 calls to the hung service, and drops the connection.
func (g greedyUser) leaveBatch(ctx context.Context) {
	calls := make([]string, 256)
	for i := range calls {
		calls[i] = fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"hung_hang"}}`, i+1)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	g.post(ctx, "/mcp", g.initialize(ctx), strings.NewReader("["+strings.Join(calls, ",")+"]")).Body.Close()
}

func (g greedyUser) leaveUnread(ctx context.Context) {
	defer g.post(ctx, "/api/near/text", "", strings.NewReader(`{"size":10000000}`)).Body.Close()
	<-ctx.Done()
}

func (g greedyUser) readHuge(ctx context.Context) {
	resp := g.post(ctx, "/api/near/text", "", strings.NewReader(`{"size":60000000}`))
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
}

// stallRequest sends 15 MB of a request, and never its end.
func (g greedyUser) stallRequest(ctx context.Context) {
	rest, never := io.Pipe()
	defer context.AfterFunc(ctx, func() { never.Close() })()
	g.post(ctx, "/api/near/text", "", io.MultiReader(bytes.NewReader(make([]byte, 15_000_000)), rest)).Body.Close()
}

// serveSoakUpstream is a session-era server with two tools: text returns so many
// bytes, and hang never returns.
func serveSoakUpstream(address string) error {
	fixed := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`,
		"tools/list": `{"tools":[{"name":"text","inputSchema":{"type":"object"}},{"name":"hang","inputSchema":{"type":"object"}}]}`,
	}
	filler := bytes.Repeat([]byte("a"), 64<<20)
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct{ Size uint }
			}
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		switch err := json.Unmarshal(body, &m); {
		case err != nil:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case m.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case fixed[m.Method] != "":
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, fixed[m.Method])
		case m.Params.Name == "hang":
			<-r.Context().Done()
		case m.Params.Name == "text":
			head, text, tail := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"`, m.ID), filler[:m.Params.Arguments.Size], `"}]}}`
			w.Header().Set("Content-Length", strconv.Itoa(len(head)+len(text)+len(tail)))
			_, _ = io.Copy(w, io.MultiReader(strings.NewReader(head), bytes.NewReader(text), strings.NewReader(tail))) // the gateway may hang up
		default:
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, m.ID)
		}
	}))
}
