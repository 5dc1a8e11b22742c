package guard_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const held = `
  auth: {tokens: true}
  tools: {policy: [{tasks: [echo, ask], action: approve, approvers: [leads]}]}`

// hold starts a call, and returns its approval's id once progress has named it.
func (c client) hold(ctx context.Context, req service.Request) (id string, result <-chan string) {
	ids, done := make(chan string, 1), make(chan string, 1)
	var once sync.Once
	req.Meta = rawjson.Object{{Name: "progressToken", Value: []byte("1")}}
	req.Sink = func(n service.Notice) { once.Do(func() { ids <- strings.Fields(n.Params.Text("message"))[3] }) }
	go func() { done <- c.do(ctx, req, "Ada") }()
	select {
	case id = <-ids:
	case got := <-done:
		c.t.Fatalf("the call was not held: %s", got)
	}
	return id, done
}

func echo(args string) service.Request { return service.Request{Name: "echo", Args: []byte(args)} }

func (g *gateway) decide(bearer, id, verb string, status int) {
	g.t.Helper()
	start := map[int]string{
		200: `{"id":"` + id, 401: `{"error":"invalid_token",`, 403: `{"error":"forbidden",`, 404: `{"error":"not_found",`, 409: `{"error":"not_pending",`,
	}[status]
	if got, body := g.http(http.MethodPost, "/approvals/"+id+"/"+verb, bearer, `{"reason":"Not today."}`); got != status || !strings.HasPrefix(body, start) {
		g.t.Fatalf("%s: got %d %s, want %d %s", verb, got, body, status, start)
	}
}

func TestApprovalRunsTheExactCallOnce(t *testing.T) {
	announced := make(chan string, 4)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		announced <- string(body)
	}))
	defer webhook.Close()
	s := newSite(t, held+"\n  approval: {webhook: "+webhook.URL+"}")
	first, second := s.start(), s.start()
	alice, lead, eve := first.token("alice", "leads"), first.token("lee", "leads"), first.token("eve")

	id, one := first.connect(t, "/mcp", stateless, alice).hold(t.Context(), echo(`{"a":"exact","b":2}`))
	retry, two := first.connect(t, "/mcp/net", sessions, alice).hold(t.Context(), echo(`{"b":2,"a":"exact"}`))
	far, three := second.connect(t, "/mcp", stateless, alice).hold(t.Context(), echo(`{"a":"exact","b":2}`))
	if got := <-announced; retry != id || far != id || !strings.Contains(got, id) || strings.Contains(got, "exact") {
		t.Fatalf("ids %s, %s and %s, announced as %s", id, retry, far, got)
	}
	other, four := first.connect(t, "/mcp", stateless, alice).hold(t.Context(), echo(`{"a":"exact","b":3}`))
	_, list := second.http(http.MethodGet, "/approvals", lead, "")
	want(t, list, `"arguments":{"a":"exact","b":2}`)
	_, list = second.http(http.MethodGet, "/approvals", eve, "")
	want(t, list, `{"approvals":[]}`)
	second.decide(alice, id, "approve", http.StatusForbidden)
	second.decide(eve, id, "approve", http.StatusForbidden)
	second.decide("wrong", id, "approve", http.StatusUnauthorized)
	second.decide(lead, "none", "approve", http.StatusNotFound)
	wantLines(t, s.take())

	second.decide(lead, id, "approve", http.StatusOK)
	results := <-one + <-two + <-three
	if ran, used := strings.Count(results, "structuredContent"), strings.Count(results, "used by an identical call"); ran == 0 || ran+used != 3 {
		t.Error(results)
	}
	second.decide(lead, id, "deny", http.StatusConflict)
	first.decide(lead, other, "deny", http.StatusOK)
	want(t, <-four, "failed: The call has not run: lee denied approval "+other+". Reason: Not today.")
	if again, _ := first.connect(t, "/mcp", stateless, alice).hold(t.Context(), echo(`{"a":"exact","b":2}`)); again == id {
		t.Error("a used approval was joined")
	}
	if received := s.take(); len(received) != 1 || !strings.Contains(received[0], `"b":2`) {
		t.Errorf("the upstream received %q", received)
	}
}

func TestApprovalOutlivesTheGateway(t *testing.T) {
	s := newSite(t, held)
	g := s.start()
	alice, lead := g.token("alice"), g.token("lee", "leads")
	id, result := g.connect(t, "/mcp", stateless, alice).hold(t.Context(), echo(`{}`))
	g.Close()
	want(t, <-result, "still awaits approval "+id)
	g = s.start()
	g.decide(lead, id, "approve", http.StatusOK)
	wantLines(t, s.take())
	want(t, g.connect(t, "/mcp", sessions, alice).call("echo", `{}`), "structuredContent")
	wantLines(t, g.events(), "alice echo held policy at inventory.yaml:4", "alice echo approved policy at inventory.yaml:4 lee", "alice echo ok policy at inventory.yaml:4 lee")
}

func TestApprovalCoversEachRoundOnce(t *testing.T) {
	s := newSite(t, held)
	first, second := s.start(), s.start()
	bearer := first.token("alice")
	alice := first.connect(t, "/mcp/net", stateless, bearer)
	ctx, leave := context.WithCancel(t.Context())
	id, result := alice.hold(ctx, service.Request{Name: "ask", Args: []byte(`{"a":"1","b":2}`)})
	leave()
	<-result
	first.Close() // so that the call has certainly stopped waiting
	first = s.start()
	first.decide(first.token("lee", "leads"), id, "approve", http.StatusOK)
	alice = first.connect(t, "/mcp/net", stateless, bearer)
	state := firstRound(alice)
	want(t, alice.do(t.Context(), answered(state), ""), "accept Ada")
	alice.hold(t.Context(), answered(state))
	second.connect(t, "/mcp/net", stateless, bearer).hold(t.Context(), answered(state))
	if received := s.take(); len(received) != 2 {
		t.Errorf("the upstream received %q", received)
	}
}

func TestApprovalExpiresOrIsOvertaken(t *testing.T) {
	s := newSite(t, held)
	g := s.start()
	alice := g.connect(t, "/mcp", stateless, g.token("alice"))
	want(t, g.connect(t, "", stateless, "").call("echo", `{}`), "must sign in")
	id, result := alice.hold(t.Context(), echo(`{"a":"reload"}`))
	s.write(strings.TrimSuffix(held, "}") + ", guardrails: [{field: a, type: equals, match: reload, message: No.}]}\n  approval: {expire: 50ms}")
	check(t, g.Reload(t.Context()))
	g.decide(g.token("lee", "leads"), id, "approve", http.StatusOK)
	want(t, <-result, "failed: No.")
	want(t, alice.call("echo", `{}`), "expired")
	wantLines(t, s.take())
}

func TestApproverIsJudgedWhereTheCallRuns(t *testing.T) {
	s := newSite(t, held)
	g, behind := s.start(), s.start()
	id, result := g.connect(t, "/mcp", stateless, g.token("alice")).hold(t.Context(), echo(`{}`))
	s.write(strings.Replace(held, "leads", "chiefs", 1))
	check(t, g.Reload(t.Context()))
	behind.decide(g.token("lee", "leads"), id, "approve", http.StatusOK)
	want(t, <-result, "lee is no longer among its approvers")
	wantLines(t, s.take())
}
