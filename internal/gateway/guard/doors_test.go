package guard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const rules = `
  auth: {tokens: true}
  tools:
    policy:
      - {service: net, tasks: [count], groups: [ops], action: allow}
      - {service: net, tasks: [count, "test://items/9*"], action: reject}
    guardrails:
      - {service: "n*", task: "*", field: "*", type: equals, match: reload, message: Not that.}
      - {task: echo, field: host, type: equals, match: [r1], allow: true, users: [bob]}
    result_guardrails:
      - {service: "*", task: "*", type: replace, match: '(?i)(password\s+|text of )\S+', replace: '\1[X]'}`

func TestGuardsHoldOnEveryDoor(t *testing.T) {
	s := newSite(t, rules)
	g := s.start()
	alice, bob := g.token("alice", "ops"), g.token("bob")
	for _, path := range []string{"/mcp", "/mcp/net", ""} {
		for _, protocol := range []string{stateless, sessions} {
			t.Run(path+" "+protocol, func(t *testing.T) {
				alice, bob := g.connect(t, path, protocol, alice), g.connect(t, path, protocol, bob)
				refusals(t, s, bob)
				if !alice.lists("count") {
					t.Error("count is not listed for ops")
				}
				want(t, alice.call("count", `{}`), `"text"`)
				want(t, alice.call("echo", `{"host":"r2","say":"password hunter2"}`), `"structuredContent":{"host":"r2","say":"password [X]"}`)
				want(t, bob.do(t.Context(), service.Request{Method: service.GetPrompt, Name: "greet", Args: []byte(`{"who":"password x"}`)}, ""), "Greet password [X]")
				want(t, bob.do(t.Context(), service.Request{Method: service.ReadResource, Name: "test://items/1"}, ""), "text of [X]")
				if received := s.take(); len(received) != 4 || !strings.Contains(received[1], "password hunter2") {
					t.Errorf("the upstream received %q", received)
				}
				want(t, bob.do(t.Context(), service.Request{Name: "ask"}, "reload"), "failed: Not that.")
				if received := s.take(); len(received) != 1 || strings.Contains(received[0], "reload") {
					t.Errorf("the upstream received %q", received)
				}
			})
		}
	}
	if sent := fmt.Sprint(s.headers); strings.Contains(sent, "tf_") {
		t.Errorf("a caller's token went upstream: %s", sent)
	}
}

// refusals makes calls of which none may reach the upstream.
func refusals(t *testing.T, s *site, bob client) {
	if bob.lists("count") || !bob.lists("echo") {
		t.Error("the list is not bob's")
	}
	hidden, missing := bob.call("count", `{}`), bob.call("coumt", `{}`)
	if want(t, hidden, "error -32602: unknown tool"); strings.Contains(missing, "count") || strings.Count(hidden, "count") != 1 {
		t.Errorf("the hidden tool shows in %s, or in %s", hidden, missing)
	}
	want(t, bob.call("echo", `{"a":[{"b":"x\nRELOAD"}]}`), "failed: Not that.")
	want(t, bob.call("echo", `{"host":"r2"}`), `failed: A guardrail rejected the argument "host"`)
	want(t, bob.do(t.Context(), service.Request{Method: service.GetPrompt, Name: "greet", Args: []byte(`{"who":"reload"}`)}, ""), "error -31004: Not that.")
	for _, uri := range []string{"test://items/90", "test://items/%390"} {
		want(t, bob.do(t.Context(), service.Request{Method: service.ReadResource, Name: uri}, ""), "unknown resource")
	}
	wantLines(t, s.take())
}

func TestAURIWithTooManyReadingsIsRefused(t *testing.T) {
	s := newSite(t, rules)
	g := s.start()
	read := service.Request{Method: service.ReadResource, Name: "test://items/" + strings.Repeat("\t\\%5C/./", 1<<16)}
	want(t, g.connect(t, "/mcp/net", sessions, g.token("bob")).do(t.Context(), read, ""), "The URI cannot be judged")
	wantLines(t, s.take())
}

func TestAmbiguousRequestsAreRefused(t *testing.T) {
	s := newSite(t, rules)
	g := s.start()
	bob := g.token("bob")
	post := func(name, args string) (int, string) {
		body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":` + args +
			`,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
		return g.http(http.MethodPost, "/mcp/net", bob, body, "Mcp-Protocol-Version", stateless, "Mcp-Method", "tools/call", "Mcp-Name", name)
	}
	_, body := post("echo", `{"a":{"b":"ok","\u0062":"reload"}}`)
	want(t, body, "duplicate")
	_, body = post("pid", `{}`)
	want(t, body, "disagrees with the body")
	wantLines(t, s.take())

	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		verb := pick("load", "lay")
		value := `"` + pick("", `ok\n`, `\u00a0`) + pick("re", "RE", `\u0072e`, `re\u200d`) + verb + pick("", `\r\n`, " ") + `"`
		for range rapid.IntRange(0, 4).Draw(t, "depth") {
			if wrap := pick(`[%s]`, `{"k":%s}`, "string"); wrap == "string" {
				value = string(rawjson.Quote(value))
			} else {
				value = fmt.Sprintf(wrap, value)
			}
		}
		_, body := post("echo", `{"a":`+value+`}`)
		if received := s.take(); (len(received) == 1) != (verb == "lay") {
			t.Fatalf("%s: the upstream received %q, and the caller %s", value, received, body)
		}
	})
}

func TestGetToolsShowsEffectiveRules(t *testing.T) {
	g := newSite(t, rules).start()
	alice, bob := g.connect(t, "/mcp", stateless, g.token("alice", "ops")), g.connect(t, "/mcp", stateless, g.token("bob"))
	alice.prefix, bob.prefix = "fastmcp_", "fastmcp_"
	details := bob.call("get_tools", `{"name":"net_echo"}`)
	want(t, details, `"guardrails":[{"field":"*","type":"equals","match":["reload"],"message":"Not that."},{"field":"host"`)
	want(t, details, `"result_guardrails":[{"type":"replace"`)
	if got := alice.call("get_tools", `{"name":"net_echo"}`); strings.Contains(got, `"host"`) {
		t.Errorf("alice is shown bob's rule: %s", got)
	}
	if got := bob.call("get_tools", `{"brief":true}`); strings.Contains(got, "net_count") || strings.Contains(got, "bearer_token") {
		t.Errorf("bob is shown %s", got)
	}
	want(t, bob.call("bearer_token_list", `{}`), "unknown tool")
	list, err := bob.Request(t.Context(), "tools/list", nil)
	if check(t, err); strings.Contains(string(list.JSON()), `guardrails":`) || list.Text("cacheScope") != "private" {
		t.Errorf("tools/list is %s", list.JSON())
	}
}

func TestDeletedTokenStopsOnEveryGateway(t *testing.T) {
	s := newSite(t, rules)
	first, second := s.start(), s.start()
	bearer := first.token("bob")
	bob, local := second.connect(t, "/mcp", stateless, bearer), second.connect(t, "", stateless, bearer)
	subscribed, ended := make(chan service.Notice, 1), make(chan error)
	go func() {
		_, err := bob.Call(t.Context(), &service.Request{Method: service.Subscribe, Name: "test://notes", Sink: func(n service.Notice) { subscribed <- n }}, nil)
		ended <- err
	}()
	<-subscribed
	deleted, err := first.Jobs().Registry().Resolve(t.Context(), "fastmcp", "bearer_token_delete", nil)
	check(t, err)
	reply, err := first.Jobs().Registry().Call(t.Context(), deleted.Workers[0], &service.Request{
		Method: service.CallTool, Service: "fastmcp", Name: "bearer_token_delete", Args: []byte(`{"username":"bob"}`), Caller: service.Caller{Operator: true},
	})
	check(t, err)
	want(t, reply.Text(), "true")
	<-ended
	<-local.Done()
	for _, g := range []*gateway{first, second} {
		if status, body := g.http(http.MethodPost, "/mcp", bearer, "{}"); status != http.StatusUnauthorized {
			t.Errorf("got %d %s", status, body)
		}
	}
}
