package guard_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// answered is the round of ask that follows a reply.
func answered(state string) service.Request {
	answers := rawjson.Object{{Name: "name", Value: []byte(`{"action":"accept","content":{"name":"Ada"}}`)}}
	return service.Request{Name: "ask", Args: []byte(`{"b":2, "a":"\u0031"}`), State: state, Answers: answers}
}

func firstRound(c client) string {
	reply, err := c.Call(c.t.Context(), &service.Request{Method: service.CallTool, Name: "ask", Args: []byte(`{"a":"1","b":2}`), Capabilities: []byte(canAnswer)}, nil)
	check(c.t, err)
	return reply.State
}

func TestStateIsSealedAndCountsOnce(t *testing.T) {
	s := newSite(t, `
  auth: {tokens: true}
  tools: {rate_limits: [{task: ask, calls: 1, per: 1h}]}`)
	first, second := s.start(), s.start()
	bearer := first.token("alice")
	alice, bob := first.connect(t, "/mcp/net", stateless, bearer), first.connect(t, "/mcp/net", stateless, first.token("bob"))
	state := firstRound(alice)
	s.take()

	otherArgs, otherTool := answered(state), answered(state)
	otherArgs.Args, otherTool.Name = []byte(`{"a":"1","b":3}`), "echo"
	for _, req := range []service.Request{answered("asked"), answered(state[:len(state)-4]), otherArgs, otherTool} {
		want(t, alice.do(t.Context(), req, ""), "error -32602")
	}
	want(t, bob.do(t.Context(), answered(state), ""), "error -32602")
	wantLines(t, s.take())

	want(t, alice.do(t.Context(), answered(state), ""), "accept Ada")
	want(t, alice.do(t.Context(), answered(state), ""), "failed: Over the rate limit of 1 calls in 1h")
	state = firstRound(bob)
	want(t, second.connect(t, "/mcp/net", stateless, second.token("bob")).do(t.Context(), answered(state), ""), "accept Ada")

	s.write("\n\n  auth: {tokens: true}\n  tools: {rate_limits: [{task: ask, calls: 1, per: 1h}]}")
	check(t, first.Reload(t.Context()))
	want(t, alice.call("ask", `{}`), "failed: Over the rate limit")
	second.Close()
	if got := strings.Join(first.events(), "\n"); strings.Count(got, "alice ask ok") != 1 || strings.Count(got, "bob ask ok") != 1 || strings.Contains(got, "unanswered") {
		t.Errorf("the audit log has\n%s", got)
	}
}

func TestAuditNamesTheRuleAndKeepsSecrets(t *testing.T) {
	g := newSite(t, rules+"\n  audit: {arguments: true}").start()
	bob := g.connect(t, "/mcp/net", stateless, g.token("bob"))
	bob.call("count", `{}`)
	bob.call("echo", `{"host":"r2"}`)
	bob.call("echo", `{"api_key":"hunter2","say":["password hunter2"]}`)
	firstRound(bob)
	wantLines(t, g.events(),
		`bob count hidden policy at inventory.yaml:7 {}`,
		`bob echo rejected guardrail at inventory.yaml:10 {"host":"r2"}`,
		`bob echo ok {"api_key":"***","say":["password [X]"]}`,
		`bob ask unanswered {"a":"1","b":2}`)
}

// A replay must tell a call with no arguments from one whose arguments were not recorded.
func TestAuditRecordsThatThereWereNoArguments(t *testing.T) {
	g := newSite(t, "\n  audit: {arguments: true}").start()
	if status, body := g.http("POST", "/api/net/pid", "", ""); status != 200 {
		t.Errorf("got %d %s", status, body)
	}
	want(t, g.connect(t, "/mcp/net", stateless, "").do(t.Context(), service.Request{Name: "pid"}, ""), "content")
	wantLines(t, g.events(), `pid ok {}`, `pid ok {}`)
}

func TestLockWithholdsWhatChanges(t *testing.T) {
	s := newSite(t, "")
	g := s.start()
	changes, stop := service.Changes(g.Publisher().Watch)
	defer stop()
	c := g.connect(t, "/mcp", stateless, "")
	until := func(echo, pid bool) {
		for c.lists("echo") != echo || c.lists("pid") != pid {
			<-changes
		}
	}
	locked := guard.Lock{Version: 1, Services: map[string]guard.LockedTools{"net": {"echo": []byte(`{"inputSchema":{"type":"object"},"name":"echo"}`)}}}
	path := filepath.Join(filepath.Dir(s.path), "toolfab.lock")
	check(t, locked.Write(path))
	until(true, false)
	want(t, c.call("pid", `{}`), "unknown tool")

	s.AddTool(&mcp.Tool{Name: "echo", InputSchema: map[string]string{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, nil)
	until(false, false)
	want(t, c.call("echo", `{}`), "unknown tool")
	wantLines(t, s.take())
	builtin := client{c.Client, t, "fastmcp_"}
	want(t, builtin.call("get_tools", `{"brief":true}`), "fastmcp_get_tools")

	check(t, os.Remove(path))
	until(true, true)
}

func TestNoOpenDoorWithoutSignIn(t *testing.T) {
	_, err := newSite(t, "").start().Listen("0.0.0.0:0")
	if err == nil || !strings.Contains(err.Error(), "allow_anonymous") {
		t.Errorf("got %v", err)
	}
}

func TestLockKeepsCallsFromAWorkerThatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	check(t, os.WriteFile(path, []byte("gateway: {naming: short}"), 0o600))
	inv, err := inventory.Load(path)
	check(t, err)
	var workers []*node.Node
	for _, name := range []string{"a", "b"} {
		own := *inv
		own.Name = name
		say := func(context.Context, struct{}) (string, error) { return name, nil }
		app := tool.NewApp("net", tool.Func(say, "Runs on "+name, tool.Name("who")), tool.Func(say, "", tool.Name("unlocked")))
		n, err := node.Start(t.Context(), node.Options{Inventory: &own, Apps: []tool.App{app}})
		check(t, err)
		t.Cleanup(n.Close)
		workers = append(workers, n)
	}
	g := start(t, path)
	c := g.connect(t, "/mcp", stateless, "")
	reached := func() map[string]bool {
		seen := map[string]bool{}
		for range 2 * len(workers) {
			seen[c.call("who", `{}`)] = true
		}
		return seen
	}
	changes, stop := service.Changes(g.Publisher().Watch)
	defer stop()
	for !c.lists("who") || len(reached()) != len(workers) {
		runtime.Gosched() // nothing announces a second host of the same service
	}
	shown := g.Publisher().View(publish.Merged, service.Caller{}).Find(publish.Tools, "net_who").Tool
	locked := guard.Lock{Version: 1, Services: map[string]guard.LockedTools{"net": {"who": shown.Def.JSON()}}}
	check(t, locked.Write(guard.LockPath(inv)))
	for c.lists("unlocked") {
		<-changes
	}
	if seen, name := reached(), strings.TrimPrefix(shown.Description(), "Runs on "); len(seen) != 1 || !seen[`{"content":[{"type":"text","text":"`+name+`"}]}`] {
		t.Errorf("the lock has the tool of %s, and calls gave %v", name, seen)
	}
}
