package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

func greet(ctx context.Context, _ struct{}) (string, error) {
	return strings.TrimSpace("Hello " + tool.CallerFrom(ctx).User), nil
}

func greeter() tool.App { return tool.NewApp("greeter", tool.Func(greet, "Greets the caller.")) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// callAt calls a tool as a client would, and prints the answer.
func callAt(url string, header http.Header, name string) {
	ctx := context.Background()
	connection := must(tool.Connect(ctx, tool.Server{Name: "remote", URL: url, Header: header}))
	defer connection.Close()
	m := tool.NewManager()
	if err := m.Add(connection.ListTools()...); err != nil {
		panic(err)
	}
	if result, err := m.Call(ctx, name, json.RawMessage("{}")); err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(result.Text())
	}
}

func ExampleServer() {
	s := must(server.New(server.Options{}, greeter()))
	defer s.Close()
	mux := http.NewServeMux()
	mux.Handle("/mcp", s)
	web := httptest.NewServer(mux)
	defer web.Close()

	callAt(web.URL+"/mcp", nil, "greet")
	// Output: Hello
}

// Mistakes are found before the first request.
func ExampleNew() {
	_, err := server.New(server.Options{}, tool.NewApp("greeter", tool.Func(greet, ""), tool.Func(greet, "")))
	fmt.Println(err)
	// Output: app greeter: two tools are named greet: rename one with tool.Name
}

func ExampleOptions() {
	users := map[string]string{"Bearer token-1": "u1"}
	s := must(server.New(server.Options{Caller: func(r *http.Request) (tool.Caller, error) {
		if user, ok := users[r.Header.Get("Authorization")]; ok {
			return tool.Caller{User: user}, nil
		}
		return tool.Caller{}, errors.New("unknown token")
	}}, greeter()))
	defer s.Close()
	web := httptest.NewServer(s)
	defer web.Close()

	callAt(web.URL, http.Header{"Authorization": {"Bearer token-1"}}, "greet")
	// Output: Hello u1
}

func ExampleLimits() {
	wait := func(ctx context.Context, _ struct{}) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}
	s := must(server.New(server.Options{Limits: server.Limits{CallTime: time.Millisecond}}, tool.NewApp("slow", tool.Func(wait, "Waits.", tool.Name("wait")))))
	defer s.Close()
	web := httptest.NewServer(s)
	defer web.Close()

	callAt(web.URL, nil, "wait")
	// Output: the call took longer than 1ms (limits.call_time)
}

// A page on another site cannot use the server through its visitor's browser.
func ExampleServer_ServeHTTP() {
	s := must(server.New(server.Options{Hosts: []string{"app.example"}}, greeter()))
	defer s.Close()
	request, response := httptest.NewRequest(http.MethodPost, "https://app.example/mcp", nil), httptest.NewRecorder()
	request.Header.Set("Origin", "https://other.example")
	s.ServeHTTP(response, request)
	fmt.Println(response.Code)
	// Output: 403
}

// A real program passes os.Stdin.
func ExampleServer_ServeStdio() {
	s := must(server.New(server.Options{Version: "1.0.0"}, greeter()))
	defer s.Close()
	in := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"greet","_meta":` +
		`{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}` + "\n")
	if err := s.ServeStdio(tool.WithCaller(context.Background(), tool.Caller{User: "u1"}), in, os.Stdout); err != nil {
		panic(err)
	}
	// Output:
	// {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"Hello u1"}],"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"greeter","version":"1.0.0"}}}}
}

func ExampleServer_Close() {
	s := must(server.New(server.Options{}, greeter()))
	err := s.Close()
	response := httptest.NewRecorder()
	s.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "http://localhost/mcp", nil))
	fmt.Println(err, response.Code)
	// Output: <nil> 503
}
