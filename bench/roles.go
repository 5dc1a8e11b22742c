package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// play runs one of the benchmark's own servers, in a process of its own.
func play(role string, args []string) error {
	switch role {
	case "stdio":
		return newUpstream(listedTools).serveStdio()
	case "upstream":
		tools, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		return http.ListenAndServe(args[0], newUpstream(tools))
	case "soak":
		return serveSoakUpstream(args[0])
	case "floor":
		return serveFloor(args[0], args[1])
	case "sdk":
		return serveSDK(args[0], args[1])
	}
	return fmt.Errorf("unknown role %q", role)
}

func pooledTransport() *http.Transport { return &http.Transport{MaxIdleConnsPerHost: 256} }

// serveFloor is a reverse proxy that parses nothing.
func serveFloor(address, upstream string) error {
	target, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  pooledTransport(),
		BufferPool: &buffers{},
	}
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A reply that begins before the request is read would be cut short.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
}

// buffers spares the floor 32 KB of garbage a request.
type buffers struct{ pool sync.Pool }

func (b *buffers) Put(buf []byte) { b.pool.Put(&buf) }

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*[]byte); ok {
		return *buf
	}
	return make([]byte, 32<<10)
}

// serveSDK is the baseline: the Go SDK's client joined to its server.
func serveSDK(address, upstream string) error {
	ctx, name := context.Background(), &mcp.Implementation{Name: "baseline", Version: "1"}
	transport := &mcp.StreamableClientTransport{Endpoint: upstream, HTTPClient: &http.Client{Transport: pooledTransport()}}
	client, err := mcp.NewClient(name, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	server := mcp.NewServer(name, &mcp.ServerOptions{PageSize: listedTools})
	for tool, err := range client.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return client.CallTool(ctx, &mcp.CallToolParams{Name: req.Params.Name, Arguments: req.Params.Arguments})
		})
	}
	handler := func(stateless bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless, JSONResponse: true})
	}
	handlers := map[bool]http.Handler{true: handler(true), false: handler(false)}
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[r.Header.Get("Mcp-Protocol-Version") == string(stateless)].ServeHTTP(w, r)
	}))
}
