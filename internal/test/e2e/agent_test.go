package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// An agent is a stateless client that shows what is on the wire.
type agent struct {
	*gateway
	scope, capabilities string
	headers             []string
}

func (g *gateway) agent(headers ...string) agent {
	return agent{g, "/mcp", `{"elicitation":{},` + mcp.TasksCapability + `}`, headers}
}

// request returns a result, or else an object whose member rpcError is the error.
func (a agent) request(method, key, name, more string) rawjson.Object {
	a.t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%q:%q,%s"_meta":{%q:%q,%q:%s}}}`,
		method, key, name, more, mcp.MetaVersion, newEra, mcp.MetaCapabilities, a.capabilities)
	_, text, _ := a.send(http.MethodPost, a.scope, body, append([]string{"Mcp-Protocol-Version", newEra, "Mcp-Method", method, "Mcp-Name", name}, a.headers...)...)
	response, err := rawjson.Parse([]byte(text))
	if err != nil {
		a.t.Fatalf("%s gave %s", method, text)
	}
	if failure := response.Get("error"); failure != nil {
		return rawjson.Object{{Name: "rpcError", Value: failure}}
	}
	return response.Object("result")
}

func (a agent) call(name, args string) rawjson.Object {
	a.t.Helper()
	return a.request("tools/call", "name", name, `"arguments":`+args+",")
}

func (a agent) listed() string {
	return namesIn(a.request("tools/list", "cursor", "", ""))
}

func namesIn(result rawjson.Object) string {
	defs, _ := rawjson.Elements(result.Get("tools"))
	var names []string
	for _, raw := range defs {
		def, _ := rawjson.Parse(raw)
		if name := def.Text("name"); !strings.HasPrefix(name, "fastmcp_") {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// begin makes a call that must come back as a task.
func (a agent) begin(name, args string) string {
	a.t.Helper()
	result := a.call(name, args)
	if result.Text("resultType") != "task" {
		a.t.Fatalf("%s gave no task: %s", name, result.JSON())
	}
	return result.Text("taskId")
}

func (a agent) get(id string) rawjson.Object { return a.request(mcp.GetTask, "taskId", id, "") }

func (a agent) cancel(id string) string { return shown(a.request(mcp.CancelTask, "taskId", id, "")) }

func (a agent) update(id, key, name string) string {
	return shown(a.request(mcp.UpdateTask, "taskId", id, fmt.Sprintf(`"inputResponses":{%q:{"action":"accept","content":{"name":%q}}},`, key, name)))
}

// until polls a task, as a client must, until it shows some text.
func (a agent) until(id, part string) rawjson.Object {
	a.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if task := a.get(id); strings.Contains(shown(task), part) {
			return task
		} else if time.Since(began) > waitTimeout {
			a.t.Fatalf("want %s in %s", part, shown(task))
		}
	}
}

func shown(o rawjson.Object) string { return string(o.JSON()) }

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.600s\nwant %.600s", got, want)
	}
}

// sameAnswer is same for the answers to two calls, whose ids differ.
func sameAnswer(t *testing.T, got, want string) {
	t.Helper()
	id := regexp.MustCompile(`("toolfab/callId":")[^"]+`)
	same(t, id.ReplaceAllString(got, "${1}ID"), id.ReplaceAllString(want, "${1}ID"))
}

// audited stops the gateways and sums up their audit logs, in sorted order.
func audited(gateways ...*gateway) string {
	var lines []string
	for _, g := range gateways {
		g.Shutdown(g.t.Context())
		for e, err := range audit.FilesOf(g.Inventory()).Events() {
			check(g.t, err)
			lines = append(lines, strings.TrimSpace(fmt.Sprintln(e.Tool, e.Outcome, e.Approver)))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

// A depot is an app whose slow tools end when the test says so.
type depot struct {
	runs             atomic.Int32
	started, stopped chan struct{}
	finish           chan string
}

func newDepot() *depot {
	return &depot{started: make(chan struct{}, 16), stopped: make(chan struct{}, 16), finish: make(chan string, 16)}
}

func (*depot) Name() string { return "depot" }

type crate struct {
	ID   int    `json:"id"`
	Note string `json:"note"`
}

type order struct {
	Count int    `json:"count,omitempty"`
	Note  string `json:"note,omitempty"`
}

func (d *depot) ListTools() []*tool.Tool {
	return []*tool.Tool{
		tool.Func(d.wait, "Load a truck.", tool.Name("load")),
		tool.Func(d.wait, "Ship the freight.", tool.Name("ship"), tool.TasksOptional, tool.ResultGuardrail{Type: "replace", Match: []string{"vault-[0-9]+"}, Replace: "[vault]"}),
		tool.Func(d.wait, "Count the whole stock.", tool.Name("stocktake"), tool.TasksRequired),
		tool.Func(d.wait, "Shred the ledgers.", tool.Name("shred"), tool.Private()),
		tool.Func(sign, "Collect two signatures.", tool.Name("sign")),
		tool.Func(func(_ context.Context, in order) (crates []crate, _ error) {
			for i := range in.Count {
				crates = append(crates, crate{i, in.Note})
			}
			return crates, nil
		}, "List the crates in the warehouse.", tool.Name("crates")),
	}
}

func (d *depot) wait(ctx context.Context, _ order) (string, error) {
	d.runs.Add(1)
	d.started <- struct{}{}
	for {
		tool.Progress(ctx, 1, 2, "lifting with password hunter2")
		select {
		case text := <-d.finish:
			if text == "crash" {
				return "", &tool.ProtocolError{Code: -32000, Message: "the crane fell on password hunter2"}
			}
			return text, nil
		case <-ctx.Done():
			d.stopped <- struct{}{}
			return "", ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func sign(ctx context.Context, _ struct{}) (string, error) {
	type form struct {
		Name string `json:"name"`
	}
	first, err := tool.Ask[form](ctx, "Who signs for password hunter2?")
	second, again := tool.Ask[form](ctx, "Who else?")
	return first.Name + " and " + second.Name, errors.Join(err, again)
}

func sayAda(context.Context, service.Question) (json.RawMessage, error) {
	return json.RawMessage(`{"action":"accept","content":{"name":"Ada"}}`), nil
}

const hidePasswords = `{type: replace, match: 'hunter2', replace: '***'}`
