package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type none = struct{}

func named(name string, fn func(context.Context) (string, error), options ...tool.Option) *tool.Tool {
	return tool.Func(func(ctx context.Context, _ none) (string, error) { return fn(ctx) }, "", append(options, tool.Name(name))...)
}

func saying(name, text string, options ...tool.Option) *tool.Tool {
	return named(name, func(context.Context) (string, error) { return text, nil }, options...)
}

func byHeader(r *http.Request) (tool.Caller, error) {
	if r.Header.Get("User") == "bad" {
		return tool.Caller{}, errors.New("a secret reason")
	}
	return tool.Caller{User: r.Header.Get("User")}, nil
}

func open(t *testing.T, options server.Options, apps ...tool.App) *server.Server {
	s := must(server.New(options, apps...))
	t.Cleanup(func() { s.Close() })
	return s
}

func listen(t *testing.T, h http.Handler) *httptest.Server {
	web := httptest.NewServer(h)
	t.Cleanup(web.Close)
	return web
}

// inBothEras runs a test with a way to connect the official SDK's client.
func inBothEras(t *testing.T, test func(t *testing.T, connect func(url string, options *mcp.ClientOptions) *mcp.ClientSession)) {
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			test(t, func(url string, options *mcp.ClientOptions) *mcp.ClientSession {
				client := mcp.NewClient(&mcp.Implementation{Name: "test"}, options)
				session := must(client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, &mcp.ClientSessionOptions{ProtocolVersion: revision}))
				t.Cleanup(func() { session.Close() })
				return session
			})
		})
	}
}

func call(t *testing.T, session *mcp.ClientSession, name, args string) string {
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args)})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want %s", got, want)
	}
}

type tenantKey struct{}

func TestToolsBehaveAsInAManager(t *testing.T) {
	inBothEras(t, func(t *testing.T, connect func(string, *mcp.ClientOptions) *mcp.ClientSession) {
		var applied atomic.Int32
		seen := make(chan string, 20)
		note := func(next tool.Handler) tool.Handler {
			applied.Add(1)
			return func(ctx context.Context, c tool.Call) (*tool.Result, error) {
				seen <- fmt.Sprint(c.App, " ", c.Tool.Name(), " ", string(c.Args), " ", tool.CallerFrom(ctx).User, " ", ctx.Value(tenantKey{}))
				return next(ctx, c)
			}
		}
		ask := named("ask", func(ctx context.Context) (string, error) {
			answer, err := tool.Ask[struct{ Word string }](ctx, "Which?")
			return fmt.Sprint(answer.Word, " for ", ctx.Value(tenantKey{})), err
		})
		s := open(t, server.Options{Middleware: []tool.Middleware{note}, Limits: server.Limits{Result: 500}},
			tool.NewApp("a", saying("ping", "from a"), ask, saying("hidden", "", tool.Private()), saying("large", strings.Repeat("x", 500))),
			tool.NewApp("b", saying("ping", "from b"), saying("leak", "key-123", tool.ResultGuardrail{Type: "replace", Match: []string{`\d+`}, Replace: "#"})))
		web := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.ServeHTTP(w, r.WithContext(tool.WithCaller(context.WithValue(r.Context(), tenantKey{}, "t1"), tool.Caller{User: "u1"})))
		}))
		session := connect(web.URL, &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"Word": "this"}}, nil
		}})
		var names []string
		for _, listed := range must(session.ListTools(t.Context(), nil)).Tools {
			names = append(names, listed.Name)
		}
		expect(t, names, "[a_ping ask large b_ping leak]")
		expect(t, call(t, session, "ask", "{}"), "this for t1")
		expect(t, <-seen, "a ask {} u1 t1")
		expect(t, call(t, session, "b_ping", `{"x":1}`), "x: unknown field")
		expect(t, <-seen, `b ping {"x":1}`) // and the question's second round was no new call
		for name, want := range map[string]string{"a_ping": "from a", "ping_5057c3e2": "from b", "leak": "key-#", "hidden": "unknown tool", "large": "limits.result"} {
			expect(t, call(t, session, name, "{}"), want)
		}
		expect(t, applied.Load(), "1")
	})
}

type library struct {
	tool.App
	resources []tool.Resource
	prompts   []tool.Prompt
}

func (l library) ListResources() []tool.Resource { return l.resources }
func (l library) ListPrompts() []tool.Prompt     { return l.prompts }

func readFile(_ context.Context, vars map[string]string) (tool.Content, error) {
	switch vars["path"] {
	case "gone":
		return tool.Content{}, &fs.PathError{Op: "open", Path: "/srv/private", Err: fs.ErrNotExist}
	case "panic":
		panic("oops")
	case "logo":
		return tool.Image([]byte{1, 2}, "image/png"), nil
	}
	return tool.Text("path=" + vars["path"]), nil
}

func TestResourcesAndPrompts(t *testing.T) {
	inBothEras(t, func(t *testing.T, connect func(string, *mcp.ClientOptions) *mcp.ClientSession) {
		followers, updates := make(chan func(), 1), make(chan string, 1)
		many := func(_ context.Context, _, _ string, others map[string]string) ([]string, error) {
			return append([]string{others["a"]}, make([]string, 150)...), nil
		}
		app := library{tool.NewApp("files"), []tool.Resource{
			{URI: "files:///{+path}", Read: readFile},
			{URI: "files:///index", Read: readFile, Subscribe: func(_ context.Context, _ map[string]string, changed func()) error {
				followers <- changed
				return nil
			}},
		}, []tool.Prompt{{Name: "p", Arguments: []tool.PromptArgument{{Name: "a", Required: true}, {Name: "b"}}, Text: "{{a}}", Complete: many}}}
		session := connect(listen(t, open(t, server.Options{}, tool.Wrap(app))).URL, &mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) { updates <- req.Params.URI },
		})
		for uri, want := range map[string]string{
			"files:///a/b%20c": `"text":"path=a/b c"`, "files:///index": `"text":"path="`, "files:///logo": `"mimeType":"image/png","blob":"AQI="`,
			"files:///gone": `unknown resource "files:///gone"`, "other://x": "unknown resource", "files:///panic": "panicked: oops",
		} {
			if result, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri}); err != nil {
				expect(t, err, want)
			} else {
				expect(t, string(must(json.Marshal(result.Contents))), want)
			}
		}
		expect(t, must(session.ListResourceTemplates(t.Context(), nil)).ResourceTemplates[0].URITemplate, "files:///{+path}")
		_, err := session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "p"})
		expect(t, err, "needs the argument a")
		completion := must(session.Complete(t.Context(), &mcp.CompleteParams{
			Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: "p"}, Argument: mcp.CompleteParamsArgument{Name: "b"},
			Context: &mcp.CompleteContext{Arguments: map[string]string{"a": "first"}},
		})).Completion
		expect(t, fmt.Sprintln(completion.Values[0], len(completion.Values), completion.Total, completion.HasMore), "first 100 151 true")

		if err := session.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "files:///index"}); err != nil {
			t.Fatal(err)
		}
		(<-followers)()
		expect(t, <-updates, "files:///index")
	})
}

func TestNewSaysWhatIsWrong(t *testing.T) {
	with := func(r ...tool.Resource) []tool.App { return []tool.App{library{tool.NewApp("a"), r, nil}} }
	for want, apps := range map[string][]tool.App{
		"needs an app": nil, "is nil": {nil}, "two apps are named greeter": {greeter(), greeter()},
		"needs a scheme":   with(tool.Resource{URI: "index", Read: readFile}),
		"is malformed":     with(tool.Resource{URI: "a://{x", Read: readFile}),
		"no Read function": with(tool.Resource{URI: "a://x"}),
		"two resources":    with(tool.Resource{URI: "a://x", Read: readFile}, tool.Resource{URI: "a://x", Read: readFile}),
	} {
		_, err := server.New(server.Options{}, apps...)
		expect(t, err, want)
	}
}

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`

// post sends a message straight to a handler, as if it had come in at a local address.
func post(h http.Handler, local, host, body string, header ...string) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(local)})
	r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://"+host+"/", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func TestHostsAndOriginsThatCouldNeverMatchAreRefused(t *testing.T) {
	for _, bad := range []string{"*", "", "https://*.example", "https://app.example/page"} {
		for field, options := range map[string]server.Options{"Hosts": {Hosts: []string{bad}}, "Origins": {Origins: []string{bad}}} {
			if _, err := server.New(options, greeter()); err == nil || !strings.Contains(err.Error(), "Options."+field) {
				t.Errorf("%s %q: got %v", field, bad, err)
			}
		}
	}
}

func TestWhoIsLetIn(t *testing.T) {
	plain := open(t, server.Options{Caller: byHeader, Limits: server.Limits{Request: 200}}, greeter())
	listed := open(t, server.Options{Caller: byHeader, Hosts: []string{"App.example"}, Origins: []string{"https://ui.example/"}}, greeter())
	const loopback, public = "127.0.0.1", "192.0.2.1"
	for _, test := range []struct {
		s                         *server.Server
		local, host, user, origin string
		want                      int
	}{
		{plain, loopback, "localhost:80", "", "http://localhost:80", 200},
		{plain, loopback, "rebound.example", "u1", "http://rebound.example", 403},
		{plain, loopback, "localhost", "u1", "https://other.example", 403},
		{plain, public, "rebound.example", "", "", 403},
		{plain, public, public, "", "", 200},
		{plain, public, "app.example", "u1", "", 200},
		{plain, public, "app.example", "bad", "", 401},
		{listed, loopback, "app.example", "", "https://ui.example", 200},
		{listed, public, "other.example", "u1", "", 403},
	} {
		w := post(test.s, test.local, test.host, initialize, "User", test.user, "Origin", test.origin)
		if w.Code != test.want || strings.Contains(w.Body.String(), "secret") {
			t.Errorf("%+v: got %d %s", test, w.Code, w.Body)
		}
	}
	session := post(plain, loopback, "localhost", initialize, "User", "u1").Header().Get("Mcp-Session-Id")
	for user, want := range map[string]int{"u1": 200, "u2": 404, "": 404} {
		if w := post(plain, loopback, "localhost", `{"jsonrpc":"2.0","id":2,"method":"ping"}`, "User", user, "Mcp-Session-Id", session); w.Code != want {
			t.Errorf("%q in the session of u1: got %d", user, w.Code)
		}
	}
	expect(t, post(plain, loopback, "localhost", initialize+strings.Repeat(" ", 200)).Code, "413")
}

func TestAWriterThatCannotFlushStillAnswers(t *testing.T) {
	inBothEras(t, func(t *testing.T, connect func(string, *mcp.ClientOptions) *mcp.ClientSession) {
		s := open(t, server.Options{}, tool.NewApp("a", named("work", func(ctx context.Context) (string, error) {
			tool.Progress(ctx, 1, 2, "")
			return "done", nil
		})))
		web := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(struct{ http.ResponseWriter }{w}, r) }))
		result := must(connect(web.URL, nil).CallTool(t.Context(), &mcp.CallToolParams{Name: "work", Meta: mcp.Meta{"progressToken": 1}}))
		expect(t, result.Content[0].(*mcp.TextContent).Text, "done")
	})
}

func TestShutdownEndsStreamsAndCloseEndsCalls(t *testing.T) {
	inBothEras(t, func(t *testing.T, connect func(string, *mcp.ClientOptions) *mcp.ClientSession) {
		m, started, changed := tool.NewManager(), make(chan none), new(atomic.Bool)
		s := open(t, server.Options{}, m.App("a"))
		streaming, calling := listen(t, s), listen(t, s)
		connect(streaming.URL, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed.Store(true) }})
		if err := m.Add(named("wait", func(ctx context.Context) (string, error) {
			close(started)
			<-ctx.Done()
			return "", ctx.Err()
		})); err != nil {
			t.Fatal(err)
		}
		for i := 0; !changed.Load(); i++ { // the client does not say when its stream is open
			if err := m.Add(saying(fmt.Sprint("t", i), "")); err != nil {
				t.Fatal(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		if err := streaming.Config.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		go func() {
			<-started
			s.Close()
		}()
		expect(t, call(t, connect(calling.URL, nil), "wait", "{}"), "canceled")
	})
}

func TestCloseEndsStdio(t *testing.T) {
	s := open(t, server.Options{}, greeter())
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- cmp.Or(s.ServeStdio(t.Context(), in, out), out.Close()) }()
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil))
	defer session.Close()
	expect(t, call(t, session, "greet", "{}"), "Hello")
	s.Close()
	expect(t, <-ended, "is closed")
}
