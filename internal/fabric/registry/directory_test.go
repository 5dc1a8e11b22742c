package registry_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

func TestCatalogsFollowTheirWorkers(t *testing.T) {
	l := newLab(t)
	svc := saying("x")
	w := l.host(l.inventory("edge", "side-door"), svc)
	large := &service.Catalog{State: service.Ready}
	for i := range 5000 {
		large.Tools = append(large.Tools, service.NewTool(service.Definition{Name: fmt.Sprint("t", i), Description: strings.Repeat("words ", 100)}))
	}
	svc.Publish(large)
	l.until("the new catalog", func() bool { return l.Get("net").Catalog().Tool("t4999") != nil })
	w.Close()
	l.until("the service go", func() bool { return l.Get("net") == nil })

	l.local.Put("own", saying("x"))
	other := l.newGateway("other")
	if err := other.Refresh(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.local.Put("own", nil)
	if l.Get("own") != nil {
		t.Error("a gateway was fed its own service")
	}
}

func TestAnyGatewayCarriesOnAQuestion(t *testing.T) {
	l := newLab(t)
	asking := func(name string) *stub {
		return newStub(func(_ context.Context, req *service.Request) (*service.Reply, error) {
			if req.State == "" {
				return &service.Reply{State: "from/" + name}, nil
			}
			return service.Text(req.State + " to " + name), nil
		})
	}
	west := l.newGateway("west.example")
	west.local.Put("net", asking("west"))
	l.local.Put("net", asking("hub"))
	l.until("both hosts", func() bool { return len(l.registry.Hosts("net")) == 2 })
	first := new(service.Call)
	state := must(west.call(t.Context(), service.Request{Call: first})).State
	for _, g := range []*gateway{west, l.gateway} {
		if text := must(g.call(t.Context(), service.Request{State: state, Call: new(*first)})).Text(); text != "from/west to west" {
			t.Errorf("got %q", text)
		}
	}
	if _, err := l.call(t.Context(), service.Request{State: "x", Call: &service.Call{Asked: service.Asked{Worker: "nobody"}}}); code(err) != service.CodeInvalidParams {
		t.Errorf("got %v", err)
	}
}

func TestAToolOnAllWorkers(t *testing.T) {
	l := newLab(t)
	for name, svc := range map[string]*stub{"a": saying("up"), "b": newStub(func(context.Context, *service.Request) (*service.Reply, error) {
		return service.Failure("no link"), nil
	})} {
		tool := service.NewTool(service.Definition{Name: "cli", OutputSchema: []byte(`{"type":"string"}`)})
		tool.OnAll = true
		svc.Publish(&service.Catalog{State: service.Ready, Tools: []*service.Tool{tool}})
		l.host(l.inventory(name, "sesame"), svc)
	}
	const want = `{"a":{"result":"up","failed":false,"errors":[]},"b":{"result":null,"failed":true,"errors":["no link"]},` +
		`"edge":{"result":null,"failed":true,"errors":["worker edge is away, so the task did not run there"]}}`
	if reply := must(l.call(t.Context(), service.Request{})); string(reply.Value()) != want || !reply.Failed() {
		t.Errorf("got %s", reply.Result.JSON())
	}
	if schema := l.Get("net").Catalog().Tool("cli").OutputSchema(); !strings.Contains(string(schema), "additionalProperties") {
		t.Errorf("the output schema is still %s", schema)
	}
}

func TestWorkerNames(t *testing.T) {
	l := newLab(t)
	join := func(name, token, stateDir string, hosted ...string) string {
		inv, services := l.inventory(name, token), new(service.Set)
		inv.StateDir = stateDir
		for _, name := range hosted {
			services.Put(name, saying("x"))
		}
		w, err := l.join(inv, services)
		if err != nil {
			w.Close()
			return err.Error()
		}
		return w.Name()
	}
	shared := t.TempDir()
	for _, c := range [][2]string{
		{join("a", "sesame", shared), "a"},
		{join("a", "sesame", shared), "a-2"},
		{join("a", "sesame", t.TempDir()), "in use from another inventory"},
		{join("all", "sesame", ""), "cannot be named"},
		{join("other", "side-door", ""), `not for a worker named "other"`},
		{join("edge", "side-door", "", "net", "files"), `may not host the service "files"`},
		{join("", "sesame", "") + "-2", join("", "sesame", "")},
	} {
		if !strings.Contains(c[0], c[1]) {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAWorkersCredentialIsConfined(t *testing.T) {
	l := newLab(t)
	conn := l.dial(l.inventory("edge", "side-door")).Conn()
	for _, subject := range []string{
		wire.To("hub", wire.Call, "x"), wire.From("hub", wire.Beat), wire.From("edge", wire.Offer, "fastmcp"), wire.Roster,
		"$JS.API.STREAM.LIST", "$KV.tokens.x", "toolfab.jobs.spec.x", "_INBOX.x",
	} {
		if !must(wire.Denied(t.Context(), conn, subject, nil)) {
			t.Errorf("it may publish to %s", subject)
		}
	}
	for _, subject := range []string{">", "_INBOX.>", wire.To("hub", ">"), wire.FromAny(">"), "toolfab.news.>"} {
		must(conn.SubscribeSync(subject))
		if err := conn.Flush(); err != nil || !strings.Contains(fmt.Sprint(conn.LastError()), fmt.Sprintf("Subscription to %q", subject)) {
			t.Errorf("it may subscribe to %s", subject)
		}
	}

	// A heartbeat alone, which the broker cannot check, lists nothing.
	must(wire.Denied(t.Context(), conn, wire.From("edge", wire.Beat), []byte(`{"protocol":1,"instance":"i","services":["files"]}`)))
	if err := l.Refresh(t.Context()); err != nil || l.registry.Instance("edge", "i") == nil || slices.Contains(l.registry.Services(), "files") {
		t.Errorf("services %v, %v", l.registry.Services(), err)
	}

	// Nor does anyone with more rights answer it at a subject of its choosing.
	l.host(l.inventory("edge", "sesame"), saying("x"))
	operator := l.dial(l.inventory("operator", "sesame")).Conn()
	elsewhere := must(operator.SubscribeSync("elsewhere"))
	must(wire.Denied(t.Context(), operator, wire.Operator, nil))
	inbox := must(conn.SubscribeSync(wire.To("edge", wire.Claim, "inbox")))
	for _, reply := range []string{elsewhere.Subject, inbox.Subject} {
		if err := conn.PublishRequest(wire.To("edge", wire.Claim), reply, nil); err != nil {
			t.Fatal(err)
		}
	}
	must(inbox.NextMsgWithContext(t.Context()))
	must(wire.Denied(t.Context(), operator, wire.Operator, nil))
	if n, _, _ := elsewhere.Pending(); n > 0 {
		t.Error("it was answered outside its prefix")
	}
}

func TestAToolIsRepeatableOnlyIfEveryWorkerSaysSo(t *testing.T) {
	l := newLab(t)
	for _, name := range []string{"idempotent", "not"} {
		svc, harmless := saying("x"), name == "idempotent"
		svc.Publish(&service.Catalog{State: service.Ready, Tools: []*service.Tool{
			service.NewTool(service.Definition{Name: "cli", Hints: service.Hints{Idempotent: &harmless}}),
		}})
		l.host(l.inventory(name, "sesame"), svc)
		if target := must(l.registry.Resolve(t.Context(), "net", "cli", nil)); target.Repeatable != harmless {
			t.Errorf("once %s has joined, it is repeatable: %v", name, target.Repeatable)
		}
	}
}
