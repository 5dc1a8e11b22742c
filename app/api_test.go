package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolfab/toolfab/app"
)

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprint(w, strings.TrimSpace(fmt.Sprintln(r.Method, r.RequestURI, r.Header.Get("Content-Type"), string(body))))
}

func TestRequests(t *testing.T) {
	api := &app.API{BaseURL: serve(t, mirror) + "/v1/?version=2"}
	for _, test := range []struct {
		send    func(context.Context, string, any, ...app.Option) error
		path    string
		options []app.Option
		want    string
	}{
		{api.Get, "/items/{id}/{n}", []app.Option{app.Param("id", "a/b?c#{n} %"), app.Param("n", 1e6)}, "GET /v1/items/a%2Fb%3Fc%23%7Bn%7D%20%25/1000000?version=2"},
		{api.Get, "items?a=1", []app.Option{app.Query("t", []string{"x&y", "z"}), app.Query("nil", (*int)(nil)), app.Query("e", ""), app.Query("f", json.Number("")), app.Query("n", new(0))}, "GET /v1/items?version=2&a=1&n=0&t=x%26y&t=z"},
		{api.Get, strings.TrimSuffix(api.BaseURL, "?version=2") + "next?page=2", nil, "GET /v1/next?page=2"},
		{api.Post, "/a", []app.Option{app.JSON([]int{1})}, "POST /v1/a?version=2 application/json [1]"},
		{api.Put, "/a", []app.Option{app.Form(url.Values{"k": {"a b"}})}, "PUT /v1/a?version=2 application/x-www-form-urlencoded k=a+b"},
		{api.Patch, "/a", []app.Option{app.Body("text/csv", []byte("x"))}, "PATCH /v1/a?version=2 text/csv x"},
		{api.Delete, "", nil, "DELETE /v1/?version=2"},
		{api.Get, "/{id}", []app.Option{app.Param("id", "../admin")}, "would name another path"},
		{api.Delete, "/items/{id}", []app.Option{app.Param("id", "")}, "would name another path"},
		{api.Get, "/{id}", nil, "{id} has no value"},
		{api.Get, "/a", []app.Option{app.Param("id", 1)}, "the path has no {id}"},
		{api.Get, serve(t, mirror), nil, "the URL is not at"},
		{api.Post, "/a", []app.Option{app.JSON(1), app.JSON(2)}, "two bodies"},
		{api.Post, "/a", []app.Option{app.Multipart(nil, app.File{Field: "f", ContentType: "a\r\nX: y"})}, "line break"},
	} {
		var got string
		err := test.send(t.Context(), test.path, &got, test.options...)
		if got != test.want && (err == nil || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("got %q, %v, want %q", got, err, test.want)
		}
	}
}

func FuzzParamStaysInItsSegment(f *testing.F) {
	for _, seed := range []string{"a/b", "%2e%2e", "?x=1#", "é\n"} {
		f.Add(seed)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/items/{id}/parts", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.PathValue("id")) })
	api := &app.API{BaseURL: serve(f, mux.ServeHTTP)}
	f.Fuzz(func(t *testing.T, id string) {
		var got string
		err := api.Get(t.Context(), "/items/{id}/parts", &got, app.Param("id", id))
		if got != id && !strings.Contains(fmt.Sprint(err), "another path") {
			t.Errorf("%q arrived as %q: %v", id, got, err)
		}
	})
}

func TestMultipart(t *testing.T) {
	api := &app.API{BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if file, header, err := r.FormFile("upload"); err == nil {
			data, _ := io.ReadAll(file)
			fmt.Fprint(w, r.FormValue("note"), "|", header.Filename, "|", string(data))
		}
	})}
	var got string
	err := api.Post(t.Context(), "/", &got, app.Multipart(url.Values{"note": {"hi"}}, app.File{Field: "upload", Name: `a"b.txt`, Data: []byte("data")}))
	if err != nil || got != `hi|a"b.txt|data` {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRetries(t *testing.T) {
	const dropped = 0
	for _, test := range []struct {
		method, key, retryAfter   string
		status, retries, attempts int
	}{
		{"GET", "", "0", 503, 0, 3},
		{"QUERY", "", "0", 503, 0, 3},
		{"PUT", "", "Mon, 02 Jan 2006 15:04:05 GMT", 429, 4, 5},
		{"GET", "", "", dropped, 1, 2},
		{"GET", "", "0", 503, -1, 1},
		{"GET", "", "3600", 429, 0, 1},
		{"GET", "", "0", 500, 0, 1},
		{"POST", "", "0", 503, 0, 1},
		{"PATCH", "", "", dropped, 0, 1},
		{"POST", "k", "0", 503, 0, 3},
	} {
		var attempts atomic.Int32
		api := &app.API{Retries: test.retries, BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) == "body" {
				attempts.Add(1)
			}
			if test.status == dropped {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Retry-After", test.retryAfter)
			w.WriteHeader(test.status)
		})}
		req, _ := http.NewRequestWithContext(t.Context(), test.method, api.BaseURL, strings.NewReader("body"))
		if test.key != "" {
			req.Header.Set("Idempotency-Key", test.key)
		}
		if _, err := api.Do(req); err == nil || int(attempts.Load()) != test.attempts {
			t.Errorf("%+v: %d attempts, %v", test, attempts.Load(), err)
		}
	}
}

func TestLimitsAndErrors(t *testing.T) {
	api := &app.API{MaxResponse: 20, BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			<-r.Context().Done()
		case "/big":
			fmt.Fprint(w, strings.Repeat("x", 21))
		case "/html":
			fmt.Fprint(w, "<html>")
		case "/busy":
			w.Header().Set("Retry-After", "120")
			http.Error(w, "later", http.StatusTooManyRequests)
		}
	})}
	var out struct{}
	if err := api.Get(t.Context(), "/empty", &out); err != nil {
		t.Error(err)
	}
	if err := api.Get(t.Context(), "/big", &out); !errors.Is(err, app.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if err := api.Get(t.Context(), "/html", &out); err == nil || !strings.Contains(err.Error(), "(text/html; charset=utf-8) is not the JSON") {
		t.Errorf("got %v", err)
	}
	err := api.Get(t.Context(), "/busy?q=1", &out)
	if status, ok := errors.AsType[*app.StatusError](err); !ok || status.StatusCode != http.StatusTooManyRequests ||
		err.Error() != "GET "+api.BaseURL+"/busy: 429 Too Many Requests (retry after 2m0s): later" {
		t.Errorf("got %v", err)
	}
	api.Timeout = 20 * time.Millisecond
	if err := api.Get(t.Context(), "/slow", nil); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "within 20ms") {
		t.Errorf("got %v", err)
	}
}

func TestConnectionsAreReused(t *testing.T) {
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(mirror))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	for range 10 {
		if err := (&app.API{BaseURL: server.URL}).Get(t.Context(), "/", nil); err != nil {
			t.Fatal(err)
		}
	}
	if opened.Load() != 1 {
		t.Errorf("%d connections", opened.Load())
	}
}

func TestGraphQL(t *testing.T) {
	var calls atomic.Int32
	g := &app.GraphQL{}
	g.Integration = app.APIKey{Key: app.Secret{Value: secret}}
	g.BaseURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case `{"query":"ok","variables":{"id":1}}`:
			fmt.Fprint(w, `{"data":{"n":1},"errors":[]}`)
		case `{"query":"partial"}`:
			fmt.Fprintf(w, `{"data":{"n":2},"errors":[{"message":"%s is wrong","path":["a",0]}]}`, secret)
		case `{"query":"invalid"}`:
			http.Error(w, `{"errors":[{"message":"syntax"}]}`, http.StatusBadRequest)
		default:
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	var out struct{ N int }
	if err := g.Query(t.Context(), "ok", map[string]int{"id": 1}, &out); err != nil || out.N != 1 {
		t.Errorf("got %v, %v", out, err)
	}
	if err := g.Query(t.Context(), "partial", nil, &out); fmt.Sprint(err) != "GraphQL: [REDACTED] is wrong (at a.0)" || out.N != 2 {
		t.Errorf("got %v, %v", out, err)
	}
	if failures, _ := errors.AsType[app.GraphQLErrors](g.Mutate(t.Context(), "invalid", nil, nil)); len(failures) != 1 {
		t.Errorf("got %v", failures)
	}
	if calls.Store(0); g.Query(t.Context(), "down", nil, nil) == nil || calls.Load() != 3 {
		t.Errorf("a query was sent %d times", calls.Load())
	}
	if calls.Store(0); g.Mutate(t.Context(), "down", nil, nil) == nil || calls.Load() != 1 {
		t.Errorf("a mutation was sent %d times", calls.Load())
	}
}

func TestNoSpellingOfAStepUpIsSent(t *testing.T) {
	api := app.API{BaseURL: "http://127.0.0.1:1", Retries: -1}
	for _, value := range []string{"..;x", "./", `a\..`} {
		if err := api.Get(t.Context(), "/items/{id}", nil, app.Param("id", value)); err == nil || !strings.Contains(err.Error(), "another path") {
			t.Errorf("%s gave %v", value, err)
		}
	}
}

func TestOnlyAWholeJSONValueIsDecoded(t *testing.T) {
	for body, want := range map[string]any{"\uFEFF1 \n": json.Number("1"), "404 page not found": nil, "1\n2\n": nil, "1]": nil} {
		api := app.API{BaseURL: serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })}
		var got any
		if err := api.Get(t.Context(), "/", &got); (err == nil) != (want != nil) || err == nil && got != want {
			t.Errorf("%q: got %v, %v", body, got, err)
		}
	}
}

func TestHTTPClientSignsOnlyForItsOrigin(t *testing.T) {
	show := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, credentials(r)) }
	api := app.API{BaseURL: serve(t, show), Integration: app.Basic{Password: app.Secret{Value: "u:p"}}}
	for address, want := range map[string]string{api.BaseURL: "Basic dTpw p", serve(t, show): ""} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		resp, err := api.HTTPClient().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(resp.Body); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
		resp.Body.Close()
	}
}
