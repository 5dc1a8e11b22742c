package app_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/tool"
)

func TestARedirectNeverTurnsAWriteIntoARead(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a write left its origin") })
	api := &app.API{BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if code, err := strconv.Atoi(r.URL.Query().Get("code")); err == nil {
			w.Header().Set("Location", r.URL.Query().Get("to"))
			w.WriteHeader(code)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Method, " ", r.URL.Path, " ", r.Header.Get("Content-Type"), " ", strings.TrimSpace(string(body)))
	})}
	for _, c := range []struct{ code, to, want string }{
		{"301", "/new", "METHOD /new application/json 1"},
		{"301", "/mid?code=307&to=/new", "METHOD /new application/json 1"},
		{"302", "/old/", "METHOD /old/ application/json 1"},
		{"303", "/done", "GET /done"},
		{"302", "/list?key=k", "302 Found (it redirects to /list, "},
		{"301", elsewhere, "301 Moved Permanently (it redirects to " + elsewhere},
	} {
		for method, send := range map[string]func(context.Context, string, any, ...app.Option) error{"POST": api.Post, "DELETE": api.Delete} {
			var got string
			if err := send(t.Context(), "/old", &got, app.Query("code", c.code), app.Query("to", c.to), app.JSON(1)); err != nil {
				got = err.Error()
			}
			if want := strings.Replace(c.want, "METHOD", method, 1); !strings.Contains(got, want) {
				t.Errorf("%s to %s: got %s, want %s", c.code, c.to, got, want)
			}
		}
	}
}

func TestAWriteThatIsCutHasAnUnknownOutcome(t *testing.T) {
	api := &app.API{Retries: -1, BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/midway" {
			fmt.Fprint(w, "part")
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	})}
	graph, ctx := &app.GraphQL{API: *api}, t.Context()
	for i, c := range []struct {
		err     error
		unknown bool
	}{
		{api.Post(ctx, "/", nil), true}, {api.Delete(ctx, "/", nil), true}, {api.Put(ctx, "/midway", nil), true}, {graph.Mutate(ctx, "mutation {a}", nil, nil), true},
		{api.Get(ctx, "/", nil), false}, {api.Get(ctx, "/midway", nil), false}, {graph.Query(ctx, "{a}", nil, nil), false},
		{(&app.API{BaseURL: "unsent://nowhere", Retries: -1}).Post(ctx, "/", nil), false},
	} {
		if c.err == nil || errors.Is(c.err, app.ErrOutcomeUnknown) != c.unknown {
			t.Errorf("%d: got %v", i, c.err)
		}
	}
	var m tool.Manager
	if err := m.Add(tool.Func(func(ctx context.Context, _ struct{}) (string, error) { return "", api.Post(ctx, "/", nil) }, "Pays.", tool.Name("pay"))); err != nil {
		t.Fatal(err)
	}
	_, err := m.Call(ctx, "pay", []byte("{}"))
	if rpc, ok := errors.AsType[*tool.ProtocolError](err); !ok || rpc.Code != -31002 {
		t.Errorf("got %v", err)
	}
}

func TestAFailureAfterSeeOtherIsNotTheWrites(t *testing.T) {
	api := &app.API{Retries: -1, BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cut":
			panic(http.ErrAbortHandler)
		case "/missing":
			http.NotFound(w, r)
		default:
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusSeeOther)
		}
	})}
	for _, to := range []string{"/cut", "/missing"} {
		if err := api.Post(t.Context(), "/pay", nil, app.Query("to", to)); !errors.Is(err, app.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "303 See Other") {
			t.Errorf("a write that led to %s: %v", to, err)
		}
		if err := api.Get(t.Context(), "/pay", nil, app.Query("to", to)); err == nil || errors.Is(err, app.ErrOutcomeUnknown) {
			t.Errorf("a read that led to %s: %v", to, err)
		}
	}
}

func TestNoCredentialFollowsARedirectInAnAddressOrABody(t *testing.T) {
	elsewhere := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Error("another origin was asked for", r.URL) })
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		to := elsewhere + r.URL.RequestURI()
		if r.URL.Path == "/nested" {
			to = elsewhere + "/login?next=" + url.QueryEscape(r.URL.RequestURI())
		}
		http.Redirect(w, r, to, http.StatusTemporaryRedirect)
	})
	key := app.Secret{Value: secret}
	for path, api := range map[string]*app.API{
		"/nested": {BaseURL: base, Integration: app.APIKey{Key: key, Query: "key"}},
		"/own":    {BaseURL: base + "?api_key=" + url.QueryEscape(secret)},
		"/oauth":  {BaseURL: base, Integration: &app.ClientCredentials{TokenURL: base + "/token", ClientID: "id", ClientSecret: key}},
	} {
		if err := api.Get(t.Context(), path, nil); err == nil || !strings.Contains(err.Error(), "redirects to another origin") || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
