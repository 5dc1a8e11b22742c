package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/tool"
)

func shopApp() tool.App {
	type order struct {
		ID   int64    `json:"id"`
		Tags []string `json:"tags,omitempty"`
		Note string   `json:"note,omitempty"`
	}
	const tree = `{"$id":"urn:tree","type":"object","properties":{"root":{"$ref":"#/$defs/node"},"again":{"$ref":"#"}},"$defs":{"node":{"type":"object"}}}`
	same := func(_ context.Context, in order) (order, error) { return in, nil }
	return tool.NewApp("shop",
		tool.Func(same, "Find an order.", tool.Name("find"), tool.ReadOnly()),
		tool.Func(same, "Refund a payment.", tool.Name("refund"), tool.Destructive()),
		tool.Func(same, "Wipe the ledger.", tool.Name("wipe")),
		tool.Func(func(context.Context, struct{}) (int, error) { return 0, errors.New("out of stock") }, "Fail.", tool.Name("fail")),
		tool.Func(func(context.Context, struct{}) (*tool.Result, error) {
			return &tool.Result{Content: []tool.Content{tool.Image([]byte("png"), "image/png")}}, nil
		}, "Draw.", tool.Name("draw")),
		tool.Func(func(_ context.Context, in json.RawMessage) (int, error) { return len(in), nil },
			"Measure a tree.", tool.Name("tree"), tool.ReadOnly(), tool.InputSchema(json.RawMessage(tree))),
	)
}

// bearer makes a token, and returns the header that carries it.
func (g *gateway) bearer(user string, groups ...string) []string {
	store, err := auth.OpenTokens(g.Broker())
	check(g.t, err)
	defer store.Close()
	secret := auth.NewToken()
	_, err = store.Add(g.t.Context(), secret, user, groups, time.Hour)
	check(g.t, err)
	return []string{"Authorization", "Bearer " + secret}
}

// expect makes a request such as "GET /path", and checks its status and a part of its body.
func (g *gateway) expect(request, body string, status int, part string, headers ...string) string {
	g.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	got, text, _ := g.send(method, path, body, headers...)
	if got != status || !strings.Contains(text, part) {
		g.t.Errorf("%s %.80s gave %d %.600s, want %d with %s", request, body, got, text, status, part)
	}
	return text
}

func TestSpecGetToolsIsAGetRoute(t *testing.T) {
	g := serve(t, "name: hub", testapp.Nornir())
	got := g.expect("GET /api/fastmcp/get_tools?brief=true&service=nornir", "", 200, "")
	if want := `["service_nornir__task_cli","service_nornir__task_cfg"]` + "\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRESTStatuses(t *testing.T) {
	g := serve(t, `
limits: {request: 4096, depth: 8}
services:
  up: `+overHTTP(t, newEra)+`
  gone: {command: toolfab-no-such-program}
  slow: `+overStdio(newEra, "timeout: 50ms")+`
gateway:
  tools:
    guardrails: [{service: shop, field: note, type: contains, match: evil, message: No evil.}]
    result_guardrails: [{service: shop, type: replace, match: hunter2, replace: xxx}]
    rate_limits: [{service: up, task: count, calls: 1, per: 1h}]
`, shopApp())
	for _, c := range []struct {
		request, body string
		status        int
		part          string
	}{
		{"POST /api/shop/refund", ` {"id": 9007199254740993}`, 200, `{"id":9007199254740993}`},
		{"GET /api/shop/find?id=9007199254740993&tags=1&tags=b&note=007", "", 200, `{"id":9007199254740993,"tags":["1","b"],"note":"007"}`},
		{"GET /api/shop/find?id=1&note=hunter2", "", 200, `"note":"xxx"`},
		{"POST /api/shop/draw", "", 200, `[{"type":"image",`},
		{"POST /api/up/ask", "", 200, `"decline `},
		{"POST /api/up/count", "", 200, `"1"`},
		{"POST /api/up/count", "", 429, `"rate_limited"`},
		{"GET /api/shop/find?id=1&note=evil", "", 403, "No evil."},
		{"GET /api/shop/refund?id=1", "", 405, "not read-only"},
		{"DELETE /api/shop/find", "", 405, "POST"},
		{"GET /api/shop/find?id=x", "", 400, "expected an integer"},
		{"GET /api/shop/find?id=1&note=%ff", "", 400, "UTF-8"},
		{"GET /api/shop/find?id=%zz", "", 400, "query"},
		{"GET /api/shop/tree?root=" + strings.Repeat(`{"a":`, 9) + "1" + strings.Repeat("}", 9), "", 400, "limits.depth"},
		{"POST /api/shop/find", "{}", 400, "invalid arguments"},
		{"POST /api/shop/find?id=1", "", 400, "JSON body"},
		{"POST /api/up/echo", "[1]", 400, "JSON object"},
		{"POST /api/up/echo", "{} {}", 400, "not valid JSON"},
		{"POST /api/up/echo", `{"a":{"b":1,"b":2}}`, 400, "duplicate"},
		{"POST /api/up/echo", `{"a":` + strings.Repeat("[", 9) + strings.Repeat("]", 9) + "}", 400, "limits.depth"},
		{"POST /api/up/echo", `{"a":"` + strings.Repeat("x", 4096) + `"}`, 413, "limits.request"},
		{"POST /api/shop/fail", "", 422, "out of stock"},
		{"POST /api/shop/fnd", "", 404, "Did you mean: find"},
		{"POST /api/fastmcp/get_inventory", "", 404, "not_found"},
		{"POST /api/gone/any", "", 503, "is down"},
		{"POST /api/slow/wait", "", 504, `"timeout"`},
	} {
		g.expect(c.request, c.body, c.status, c.part)
	}
	g.expect("POST /api/up/echo", "{}", 415, "Content-Type", "Content-Type", "text/plain")
	g.expect("POST /api/up/echo", `{"a":1}`, 200, `"structuredContent":{"a":1}`, "Accept", "application/vnd.toolfab.result+json")
	g.expect("GET /api/shop/find?id=1", "", 403, "cross_site", "Sec-Fetch-Site", "cross-site")
	g.expect("POST /api/shop/draw", "", 403, "refused", "Origin", "https://other.example")
}

func TestRESTHidesWhatPolicyHides(t *testing.T) {
	const policy = "gateway: {auth: {tokens: true}, tools: {policy: [{groups: [ops]}, {tasks: [wipe, find], action: reject}, {service: gone, action: reject}]}}"
	g := serve(t, "services: {gone: {command: toolfab-no-such-program}}\n"+policy, shopApp())
	bare := serve(t, "name: bare")
	ann, ops := g.bearer("ann"), g.bearer("olga", "ops")
	for _, request := range []string{"POST /api/shop/wipe", "GET /api/shop/wipe", "GET /api/shop/find?id=x", "POST /api/gone/any"} {
		g.expect(request, "", 404, bare.expect(request, "", 404, "not_found"), ann...)
		g.expect(request, "", 401, "unauthorized")
	}
	g.expect("POST /api/shop/wipe", `{"id":1}`, 200, `{"id":1}`, ops...)
	g.expect("GET /api/openapi.json", "", 200, `"/api/shop/wipe"`, ops...)
	if doc := g.expect("GET /api/openapi.json", "", 200, `"scheme":"bearer"`, ann...); strings.Contains(doc, "wipe") {
		t.Errorf("the document names a hidden task: %s", doc)
	}
}

func TestRESTBoundsOpenCalls(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	g := serve(t, "limits: {calls: 1}", tool.NewApp("lab", tool.Func(func(context.Context, struct{}) (bool, error) {
		close(entered)
		<-release
		return true, nil
	}, "Wait.", tool.Name("wait"))))
	done := make(chan string)
	go func() { done <- g.expect("POST /api/lab/wait", "", http.StatusOK, "true") }()
	receive(t, entered)
	g.expect("GET /api/fastmcp/get_version", "", 503, "limits.calls")
	close(release)
	receive(t, done)
}

func TestOpenAPIReferencesResolve(t *testing.T) {
	g := serve(t, "name: hub", shopApp())
	text := g.expect("GET /api/openapi.json", "", 200, `"servers":[{"url":"`+g.url+`"}]`)
	check(t, rawjson.Check([]byte(text), 100))
	doc, _ := rawjson.Parse([]byte(text))
	contains(t, text, `"$ref":"#/components/schemas/service_shop__task_tree.input/$defs/node"`)
	for _, rest := range strings.Split(text, `"$ref":"#`)[1:] {
		pointer, _, _ := strings.Cut(rest, `"`)
		at := doc
		for _, name := range strings.Split(pointer, "/")[1:] {
			at = at.Object(name)
		}
		if at == nil || !strings.HasPrefix(pointer, "/components/") {
			t.Errorf("#%s leads to no component", pointer)
		}
	}
	paths := doc.Object("paths")
	contains(t, string(paths.Object("/api/shop/find").Get("get")), `{"name":"id","in":"query","required":true,"schema":{"type":"integer"`)
	if refund := paths.Object("/api/shop/refund"); refund.Get("get") != nil || refund.Get("post") == nil {
		t.Errorf("a task that writes must have only POST: %s", refund.JSON())
	}
}

func TestRESTSaysWhenToRetry(t *testing.T) {
	g := serve(t, "gateway: {tools: {rate_limits: [{calls: 1, per: 1h}]}}", shopApp())
	g.expect("POST /api/shop/draw", "", 200, "")
	status, _, header := g.send("POST", "/api/shop/draw", "")
	if seconds, _ := strconv.Atoi(header.Get("Retry-After")); status != 429 || seconds < 3500 || seconds > 3600 {
		t.Errorf("got %d with Retry-After %q", status, header.Get("Retry-After"))
	}
}
