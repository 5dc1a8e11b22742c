package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A turn is one HTTP request to a scripted server.
type turn struct {
	http.ResponseWriter
	r *http.Request
	mcp.Message
}

// send writes text, with the id of the request in place of ID.
func (u turn) send(format string, args ...any) {
	fmt.Fprint(u, strings.ReplaceAll(fmt.Sprintf(format, args...), "ID", string(u.ID)))
}

func (u turn) result(result string) { u.send(`{"jsonrpc":"2.0","id":ID,"result":%s}`, result) }

func (u turn) stream(text string) {
	u.Header().Set("Content-Type", "text/event-stream")
	u.send("%s", text)
}

// overHTTP is a session-era server that does what script does for a method, or
// for GET. Otherwise it shakes hands, and numbers its sessions from 1.
func overHTTP(t *testing.T, script map[string]func(turn)) mcp.ClientConfig {
	var sessions atomic.Int64
	return mcp.ClientConfig{Protocol: "2025-03-26", URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := mcp.Parse(body)
		u := turn{w, r, m}
		if play := script[cmp.Or(m.Method, r.Method)]; play != nil {
			play(u)
		} else if m.Method == mcp.Initialize {
			w.Header().Set(mcp.HeaderSession, fmt.Sprint(sessions.Add(1)))
			u.result(`{"protocolVersion":"2025-03-26"}`)
		}
	})}
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	t.Cleanup(cancel)
	return ctx
}

const (
	batch = `[{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"first"}}, 7, {"jsonrpc":"2.0","id":ID,"result":{"structuredContent":"done"}}]`
	nan   = `{"jsonrpc":"2.0","id":ID,"result":{"mean":NaN}}`
)

func TestBatchesAreTakenApart(t *testing.T) {
	for name, config := range map[string]mcp.ClientConfig{
		"stdio":  quirky("none"),
		"json":   overHTTP(t, map[string]func(turn){"tools/call": func(u turn) { u.send(batch) }}),
		"stream": overHTTP(t, map[string]func(turn){"tools/call": func(u turn) { u.stream("data: " + batch + "\n\n") }}),
	} {
		var logged string
		reply, err := connect(t, config).Call(briefly(t), &service.Request{
			Method: service.CallTool, Name: "batch", Sink: func(n service.Notice) { logged += n.Params.Text("data") },
		}, nil)
		if err != nil || string(reply.Value()) != `"done"` || logged != "first" {
			t.Errorf("%s: got %v, %v after the logs %q", name, reply, err, logged)
		}
	}
}

func TestCloseEndsACallWhoseQuestionIsOpen(t *testing.T) {
	c := connect(t, overHTTP(t, map[string]func(turn){"tools/call": func(u turn) {
		u.stream(`data: {"jsonrpc":"2.0","id":"q","method":"roots/list"}` + "\n\n")
		_ = http.NewResponseController(u.ResponseWriter).Flush()
		<-u.r.Context().Done()
	}}))
	ctx := briefly(t)
	var closing sync.WaitGroup
	_, err := c.Call(ctx, &service.Request{Method: service.CallTool, Name: "ask"}, func(ctx context.Context, _ service.Question) (json.RawMessage, error) {
		closing.Go(func() { c.Close() })
		<-ctx.Done()
		return nil, ctx.Err()
	})
	closing.Wait()
	if err == nil || ctx.Err() != nil {
		t.Errorf("the call outlasted Close, and gave %v", err)
	}
}

func TestBrokenReplyOverHTTPIsNamed(t *testing.T) {
	for _, answer := range []func(turn){func(u turn) { u.send(nan) }, func(u turn) { u.stream("id: 1\ndata: " + nan + "\n\n") }} {
		contains(t, call(briefly(t), connect(t, overHTTP(t, map[string]func(turn){"tools/call": answer})), "a"), "reply is malformed")
	}
}

func TestStreamIsResumedThroughAnOutage(t *testing.T) {
	var gets atomic.Int64
	c := connect(t, overHTTP(t, map[string]func(turn){
		"tools/call": func(u turn) { u.stream("id: a\nretry: 1\ndata:\n\n") },
		"GET": func(u turn) {
			switch gets.Add(1) {
			case 1:
				u.stream("id: b\ndata:\n\n")
			case 2:
				u.WriteHeader(http.StatusServiceUnavailable)
			case 3:
				panic(http.ErrAbortHandler)
			default:
				u.stream(`data: {"jsonrpc":"2.0","id":2,"result":{"structuredContent":"after ` + u.r.Header.Get("Last-Event-ID") + `"}}` + "\n\n")
			}
		},
	}))
	contains(t, call(briefly(t), c, "a"), `"after b"`)
}

func TestEventThatWasCutOffIsAskedForAgain(t *testing.T) {
	for name, test := range map[string]struct {
		last, after string
		abort       bool
	}{
		"a broken connection":          {`{"jsonrpc`, "a", true},
		"a proxy that ends the stream": {`{"jsonrpc":"2.0","id":2,"result":{"content":[`, "a", false},
		"only the blank line missing":  {`{"jsonrpc":"2.0","method":"notifications/message"}` + "\n", "b", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, overHTTP(t, map[string]func(turn){
				"tools/call": func(u turn) {
					u.stream("id: a\nretry: 1\ndata:\n\nid: b\ndata: " + test.last)
					if test.abort {
						_ = http.NewResponseController(u.ResponseWriter).Flush()
						panic(http.ErrAbortHandler)
					}
				},
				"GET": func(u turn) {
					u.stream(`data: {"jsonrpc":"2.0","id":2,"result":{"structuredContent":"after ` + u.r.Header.Get("Last-Event-ID") + `"}}` + "\n\n")
				},
			}))
			contains(t, call(briefly(t), c, "a"), `"after `+test.after+`"`)
		})
	}
}

func TestStreamThatCannotBeResumedFailsItsCall(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusBadGateway} {
		c := connect(t, overHTTP(t, map[string]func(turn){
			"tools/call": func(u turn) { u.stream("id: a\nretry: 1\ndata:\n\n") },
			"GET":        func(u turn) { u.WriteHeader(status) },
		}))
		contains(t, call(briefly(t), c, "a"), "ended its stream with no answer", http.StatusText(status))
	}
}

// Event ids mean something only within their session: in the next one, the
// same id may be another caller's.
func TestStreamIsResumedInItsOwnSessionOnly(t *testing.T) {
	streaming, renewed := make(chan struct{}), make(chan struct{})
	c := connect(t, overHTTP(t, map[string]func(turn){
		"tools/call": func(u turn) {
			u.stream("id: a\nretry: 1\ndata:\n\n")
			close(streaming)
			<-renewed
		},
		"ping": func(u turn) {
			if u.r.Header.Get(mcp.HeaderSession) == "1" {
				u.WriteHeader(http.StatusNotFound)
			} else {
				close(renewed)
			}
		},
		"GET": func(u turn) {
			if session := u.r.Header.Get(mcp.HeaderSession); session != "1" {
				t.Errorf("resumed in session %s", session)
			}
			u.WriteHeader(http.StatusNotFound)
		},
	}))
	go func() {
		<-streaming
		_, _ = c.Request(t.Context(), mcp.Ping, nil)
	}()
	contains(t, call(briefly(t), c, "a"), "404")
}

func TestStreamOfNoticesOutlivesItsLastEventID(t *testing.T) {
	fresh := make(chan struct{}, 2)
	config := overHTTP(t, map[string]func(turn){"GET": func(u turn) {
		if u.r.Header.Get("Last-Event-ID") != "" {
			u.WriteHeader(http.StatusBadRequest)
			return
		}
		select {
		case fresh <- struct{}{}:
		default:
		}
		u.stream("id: a\nretry: 1\ndata:\n\n")
	}})
	config.Changed = func() {}
	connect(t, config)
	for range 2 {
		select {
		case <-fresh:
		case <-briefly(t).Done():
			t.Fatal("the stream was given up")
		}
	}
}

func TestNoCallEntersASessionBeforeItsHandshakeEnds(t *testing.T) {
	var c *mcp.Client
	var ready sync.Map
	late := make(chan string, 1)
	c = connect(t, overHTTP(t, map[string]func(turn){
		mcp.Initialized: func(u turn) {
			session := u.r.Header.Get(mcp.HeaderSession)
			if session == "2" {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				defer cancel()
				late <- call(ctx, c, "late")
			}
			ready.Store(session, true)
		},
		"tools/call": func(u turn) {
			session := u.r.Header.Get(mcp.HeaderSession)
			if session == "1" {
				u.WriteHeader(http.StatusNotFound)
				return
			}
			_, ok := ready.Load(session)
			u.result(fmt.Sprintf(`{"structuredContent":"ready: %v"}`, ok))
		},
	}))
	contains(t, call(briefly(t), c, "a"), "ready: true")
	contains(t, <-late, "deadline exceeded")
}

func TestRetryAfterIsObeyedButNoToolIsCalledTwice(t *testing.T) {
	var lists, calls atomic.Int64
	busy := func(u turn, wait string) {
		u.Header().Set("Retry-After", wait)
		u.WriteHeader(http.StatusTooManyRequests)
	}
	c := connect(t, overHTTP(t, map[string]func(turn){
		"tools/list": func(u turn) {
			if lists.Add(1) == 1 {
				busy(u, "Sun, 06 Nov 1994 08:49:37 GMT")
			} else {
				u.result(`{"tools":[{"name":"a"}]}`)
			}
		},
		"prompts/list":   func(u turn) { busy(u, "3600") },
		"resources/list": func(u turn) { busy(u, "0") },
		"tools/call":     func(u turn) { calls.Add(1); busy(u, "1") },
	}))
	if tools, err := c.Tools(briefly(t)); len(tools) != 1 {
		t.Errorf("got %v, %v", tools, err)
	}
	_, err := c.Prompts(briefly(t))
	contains(t, fmt.Sprint(err), "429 Too Many Requests; try again in 1h0m0s")
	_, err = c.Resources(briefly(t))
	contains(t, fmt.Sprint(err), "429")
	contains(t, call(briefly(t), c, "a"), "try again in 1s")
	if calls.Load() != 1 {
		t.Errorf("called %d times", calls.Load())
	}
}

func TestSeeOtherDoesNotRepeatACall(t *testing.T) {
	var calls atomic.Int64
	c := connect(t, overHTTP(t, map[string]func(turn){"tools/call": func(u turn) {
		calls.Add(1)
		http.Redirect(u, u.r, "/result", http.StatusSeeOther)
	}}))
	contains(t, call(briefly(t), c, "a"), "303")
	if calls.Load() != 1 {
		t.Errorf("called %d times", calls.Load())
	}
}

func TestCursorsAreOpaque(t *testing.T) {
	page := func(name, cursor string) string { return `{"tools":[` + name + `],"nextCursor":` + cursor + `}` }
	const a, b, c = `{"name":"a"}`, `{"name":"b"}`, `{"name":"c"}`
	for name, pages := range map[string][]string{
		"empty pages":             {page("", `"1"`), page(a+","+b, `"2"`), page("", `"3"`), page(c, "null")},
		"one cursor that scrolls": {page(a, `"x"`), page(b, `"x"`), page(c, `"x"`), page("", `"x"`)},
		"numbers":                 {page(a, "1"), page(b, "2"), page(c, "null")},
		"a circle":                {page(a, `"1"`), page(b+","+c, `"0"`), page(a, `"1"`)},
		"empty for the end":       {page(a+","+b+","+c, `""`)},
	} {
		var asked atomic.Int64
		config := overHTTP(t, map[string]func(turn){"tools/list": func(u turn) { u.result(pages[int(asked.Add(1)-1)%len(pages)]) }})
		if tools, err := connect(t, config).Tools(briefly(t)); len(tools) != 3 || int(asked.Load()) != len(pages) {
			t.Errorf("%s: got %d tools from %d pages, %v", name, len(tools), asked.Load(), err)
		}
	}
}

func TestEmptyCursorIsARealOneInTheStatelessEra(t *testing.T) {
	config := overHTTP(t, map[string]func(turn){
		mcp.Discover: func(u turn) { u.result(`{"supportedVersions":["` + mcp.Stateless + `"]}`) },
		"tools/list": func(u turn) {
			u.result(fmt.Sprintf(`{"tools":[{"name":"%d"}],"nextCursor":""}`, len(u.Body.Get("cursor"))))
		},
	})
	config.Protocol = mcp.Stateless
	if tools, err := connect(t, config).Tools(briefly(t)); len(tools) != 2 {
		t.Errorf("got %v, %v", tools, err)
	}
}

func TestEndlessEmptyPagesAreAnError(t *testing.T) {
	config := overHTTP(t, map[string]func(turn){"tools/list": func(u turn) { u.result(`{"nextCursor":"ID"}`) }})
	config.MaxItems = 20
	_, err := connect(t, config).Tools(briefly(t))
	contains(t, fmt.Sprint(err), "more than 20 pages")
}

func TestOlderSSEServerThatWantsASignInSaysSo(t *testing.T) {
	_, err := mcp.Connect(t.Context(), mcp.ClientConfig{URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[string]int{http.MethodPost: http.StatusMethodNotAllowed, http.MethodGet: http.StatusUnauthorized}[r.Method])
	})})
	contains(t, fmt.Sprint(err), "401")
}
