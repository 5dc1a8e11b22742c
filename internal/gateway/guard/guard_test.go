package guard_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	front "github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// An echoer answers every call with its arguments.
type echoer struct{ service.Offer }

func (*echoer) Handle(_ context.Context, req *service.Request) (*service.Reply, error) {
	return service.Structured(req.Args), nil
}

func newGuard(t testing.TB, config guard.Config, tools ...*service.Tool) (*guard.Guard, service.Handler) {
	s, services := new(echoer), new(service.Set)
	s.Publish(&service.Catalog{State: service.Ready, Tools: tools})
	services.Put("net", s)
	config.Services = services
	g, err := guard.New(config)
	check(t, err)
	t.Cleanup(g.Close)
	return g, front.NewChain(front.ChainParts{Guard: g})
}

func request(name, args string) *service.Request {
	return &service.Request{Method: service.CallTool, Service: "net", Name: name, Args: []byte(args), Caller: service.Caller{User: "alice"}, Call: new(service.Call)}
}

func TestAuthorsRules(t *testing.T) {
	inv := inventory.Default()
	g, handle := newGuard(t, guard.Config{Inventory: inv},
		&service.Tool{
			Name:             "cli",
			Guardrails:       []service.Guardrail{{Field: "c", Type: "contains", Match: []string{"reload"}, Message: "No."}},
			ResultGuardrails: []service.ResultGuardrail{{Type: "replace", Match: []string{"key"}, Replace: "X"}},
		},
		&service.Tool{Name: "bad", ResultGuardrails: []service.ResultGuardrail{{Type: "regex", Match: []string{"(?=a)"}}}})
	var heard []string
	defer g.Audit().Log.Listen(func(e audit.Event) { heard = append(heard, string(e.Outcome)+":"+e.Rule) })()
	text := func(name, args string) string {
		reply, err := handle(t.Context(), request(name, args))
		check(t, err)
		return reply.Text()
	}
	want(t, text("cli", `{"c":"reload"}`), "No.")
	wantLines(t, heard, ":", "rejected:guardrail 1 of the tool")
	want(t, text("cli", `{"c":"key"}`), `{"c":"X"}`)
	want(t, text("cli", `{"c":"a","c":"b"}`), "duplicate")
	want(t, text("bad", `{}`), "until its author mends result guardrail 1 of the tool")
	if reply, err := g.Find(g.FilterResults(new(echoer).Handle))(t.Context(), request("gone", `{}`)); err == nil {
		t.Errorf("a result was delivered without its author's rules: %s", reply.Text())
	}
	inv.Gateway.Tools.DisableBuiltinGuardrails = true
	check(t, g.Reload(inv))
	want(t, text("cli", `{"c":"reload key"}`), "reload key")
}

func TestHeldCallCanBeLeftAndFinishedLater(t *testing.T) {
	inv := inventory.Default()
	inv.StateDir = t.TempDir()
	inv.Gateway.Tools.Policy = []inventory.PolicyRule{{Action: inventory.Approve, Approvers: []string{"lee"}}}
	b, err := broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { b.Close() })
	g, handle := newGuard(t, guard.Config{Inventory: inv, Broker: b}, &service.Tool{Name: "cli"})
	ctx := t.Context()
	leaving, leave := context.WithCancel(ctx)
	defer leave()
	held := request("cli", `{}`)
	held.Meta, held.Sink = held.Meta.With("progressToken", []byte("1")), func(service.Notice) { leave() }
	if reply, err := handle(leaving, held); err != nil || held.Call.Outcome != service.Held {
		t.Fatalf("got %+v, %v", reply, err)
	}
	_, err = g.Approvals().Decide(ctx, held.Call.Approval, service.Caller{User: "lee"}, approval.Approved, "")
	check(t, err)
	if r, err := g.Approvals().Await(ctx, held.Call.Approval, nil); err != nil || r.Status != approval.Approved {
		t.Fatalf("got %+v, %v", r, err)
	}
	if reply, err := handle(ctx, request("cli", `{}`)); err != nil || reply.Failed() {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func loadInventory(t *testing.T, text string) *inventory.Inventory {
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	inv, err := inventory.Load(path)
	check(t, err)
	return inv
}

func TestAStoredResultMeetsTheRulesOfAGoneToolsOriginalName(t *testing.T) {
	g, _ := newGuard(t, guard.Config{Inventory: loadInventory(t, "gateway: {tools: {result_guardrails: [{tasks: read, type: replace, match: key, replace: X}]}}")})
	reply, err := g.FilterStored(t.Context(), request("look", `{}`), &service.Tool{Name: "look", Original: "read"}, false,
		func(context.Context, *service.Request) (*service.Reply, error) { return service.Text("a key"), nil })
	check(t, err)
	want(t, reply.Text(), "a X")
}

func TestStderrMeetsEveryRuleOfItsService(t *testing.T) {
	t.Setenv("PIN", "pin-1234")
	rules := guard.NewRules(loadInventory(t, `gateway: {tools: {
  overrides: [{service: net, task: cli, args: {pin: {value: "${PIN}"}}}],
  result_guardrails: [
    {service: net, tasks: cli, users: ann, type: replace, match: key, replace: X},
    {service: other, type: regex, match: a},
    {type: regex, match: a, mode: observe},
    {type: limit, limit: 1}]}}`), nil)
	catalog := &service.Catalog{Stderr: "a key, pin-1234"}
	want(t, rules.Stderr("net", catalog), "a X, ***")
	want(t, rules.Stderr("other", catalog), "withheld")
}
