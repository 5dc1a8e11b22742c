package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// hub starts a worker that runs the broker and an app. It returns how to start
// a gateway on that broker.
func hub(t *testing.T, app tool.App) (join func(text string) *gateway) {
	address := closedAddress(t)
	w := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	w.start(fmt.Sprintf("name: hub\nbroker: {listen: %q, token: a-token-for-this-test}", address), node.Options{WorkerOnly: true, Apps: []tool.App{app}})
	return func(text string) *gateway {
		g := serve(t, fmt.Sprintf("name: %s\nbroker: {url: \"nats://%s\", token: a-token-for-this-test}\n%s", jobs.NewID(), address, text))
		g.await("depot_crates", true)
		return g
	}
}

func tasking(tasks, policy string) string {
	return `
gateway:
  naming: short
  auth: {tokens: true}
  tasks: {` + tasks + `}
  tools:
    policy: [` + policy + `]
    guardrails: [{field: "*", type: contains, match: bomb, message: Not here.}]
    result_guardrails: [` + hidePasswords + `]
`
}

func TestTaskOutlivesItsGateway(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ship", "load"} { // one says that it is slow, and one turns out so
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDepot()
			join := hub(t, d)
			first := join(tasking("after: 50ms", ""))
			token := first.bearer("ann")
			id := first.agent(token...).begin("depot_"+name, "{}")
			receive(t, d.started)
			same(t, audited(first), name+" task")

			second := join(tasking("", ""))
			ann := second.agent(token...)
			ann.until(id, `"working"`)
			d.finish <- "password hunter2"
			contains(t, shown(ann.until(id, `"completed"`)), `"text":"password ***"`)
			if d.runs.Load() != 1 || len(d.stopped) != 0 {
				t.Errorf("it ran %d times, and was stopped %d times", d.runs.Load(), len(d.stopped))
			}
			same(t, audited(second), "")
		})
	}
}

func TestTaskIsItsOwnersOnly(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, tasking("after: 50ms", ""), d)
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	id := ann.begin("depot_load", "{}")
	ann.until(id, `"statusMessage":"lifting with password *** (1/2)"`)
	unknown := shown(bob.get(strings.Repeat("0", 32)))
	contains(t, unknown, "-32602", "unknown task")
	for _, got := range []string{shown(bob.get(id)), bob.cancel(id), bob.update(id, "1.answer", "Bob"), shown(bob.get("*.>"))} {
		same(t, got, unknown)
	}
	contains(t, ann.cancel(id), `"resultType":"complete"`)
	receive(t, d.stopped)
	ann.until(id, `"cancelled"`)

	g.write(tasking("", "{task: load, action: reject}"))
	check(t, g.Reload(t.Context()))
	same(t, shown(ann.get(id)), unknown)
}

func TestJobIsNoTask(t *testing.T) {
	t.Parallel()
	g := serve(t, "name: one", newDepot())
	job, err := g.Jobs().Run(t.Context(), jobs.Operator("depot", "crates", nil, false), nil)
	check(t, err)
	contains(t, shown(g.agent().get(job.ID)), "unknown task")
}

func TestWhichCallsBecomeTasks(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, tasking("forbidden: [{task: stocktake}], required: [{task: load}]", ""), d)
	ann := g.agent(g.bearer("ann")...)
	plain := ann
	plain.capabilities = "{}"
	contains(t, shown(ann.call("depot_crates", `{"count":1}`)), `"resultType":"complete"`)
	contains(t, shown(ann.call("depot_ship", `{"note":"bomb"}`)), "Not here.")
	contains(t, shown(ann.call("depot_ship", `{"count":"x"}`)), "invalid arguments", `"isError":true`)
	contains(t, shown(plain.call("depot_load", "{}")), "-32021")
	d.finish <- "waited"
	contains(t, shown(plain.call("depot_ship", "{}")), "waited")
	d.finish <- "waited"
	contains(t, shown(ann.call("depot_stocktake", "{}")), "waited")
	if stored, err := g.Jobs().List(t.Context(), 10); err != nil || len(stored) > 0 {
		t.Errorf("plain calls left %d jobs: %v", len(stored), err)
	}
	d.finish <- "crash"
	crashed := ann.begin("depot_load", "{}")
	contains(t, shown(ann.until(crashed, `"failed"`)), `"error":{"code":-32000,"message":"the crane fell on password *** (call `+crashed+`)"}`)
}

func TestTasksQuestionsPassTheGuards(t *testing.T) {
	t.Parallel()
	g := hub(t, newDepot())(tasking("optional: [{task: sign}]", ""))
	ann := g.agent(g.bearer("ann")...)
	id := ann.begin("depot_sign", "{}")
	first := ann.until(id, "Who signs for password ***?").Object("inputRequests")[0].Name
	contains(t, ann.update(id, first, "a bomb"), "Not here.")
	ann.update(id, first, "Ada")
	second := ann.until(id, "Who else?").Object("inputRequests")[0].Name
	contains(t, ann.update(id, first, "Eve"), `"resultType":"complete"`)
	ann.update(id, second, "Bea")
	ann.until(id, "Ada and Bea")
	g.awaitAudit(id, service.OK)
	same(t, audited(g), "sign ok, sign task")
}

// awaitAudit waits for the line that says how a task came out.
func (g *gateway) awaitAudit(id string, outcome service.Outcome) {
	g.t.Helper()
	for began := time.Now(); time.Since(began) < 20*time.Second; time.Sleep(10 * time.Millisecond) {
		for e := range audit.FilesOf(g.Inventory()).Events() {
			if e.Job == id && e.Outcome == outcome {
				return
			}
		}
	}
	g.t.Fatalf("no line says that %s ended as %s", id, outcome)
}

func TestAuditSaysHowATaskEnded(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, tasking("", needsLee), d)
	ann := g.agent(g.bearer("ann")...)
	d.finish <- "crash"
	g.awaitAudit(ann.begin("depot_ship", "{}"), service.Errored) // with nobody polling

	d.finish <- "loaded"
	id := ann.begin("depot_load", "{}")
	g.decide(ann.approvalOf(id), "approve", http.StatusOK)
	g.awaitAudit(id, service.OK)

	id = ann.begin("depot_ship", "{}")
	ann.cancel(id)
	g.awaitAudit(id, service.Cancelled)
	same(t, audited(g), "load ok lee, load task lee, ship cancelled, ship error, ship task, ship task")
}

func TestResultKeepsItsAuthorsRulesAfterARestart(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, "gateway: {naming: short}", d)
	d.finish <- "in vault-17"
	id := g.agent().begin("depot_ship", "{}")
	g.agent().until(id, "in [vault]")
	g.Close()

	var err error
	g.start("gateway: {naming: short}", node.Options{}) // without the app
	g.url, err = g.Listen("127.0.0.1:0")
	check(t, err)
	contains(t, shown(g.agent().get(id)), `"completed"`, "in [vault]")
}

func TestUpstreamsTasksAreFollowed(t *testing.T) {
	t.Parallel()
	d := newDepot()
	back := serve(t, "gateway: {tasks: {optional: [{task: sign}]}}", d)
	front := serve(t, fmt.Sprintf("services: {up: {url: %q}}\ngateway: {naming: short, tasks: {after: 50ms}}", back.url+"/mcp/depot"))

	d.finish <- "counted"
	front.connect("/mcp", oldEra).want("up_stocktake", "counted") // which runs only as a task there

	ann := front.agent()
	id := ann.begin("up_ship", "{}")
	ann.until(id, "lifting")
	ann.cancel(id)
	receive(t, d.stopped)

	for _, url := range []string{back.url + "/mcp/depot", front.url + "/mcp/up"} {
		c, err := mcp.Connect(t.Context(), mcp.ClientConfig{URL: url})
		check(t, err)
		t.Cleanup(func() { c.Close() })
		reply, err := service.Converse(t.Context(), func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			return c.Call(ctx, req, nil)
		}, &service.Request{Method: service.CallTool, Name: "sign", Capabilities: []byte(ann.capabilities)}, sayAda)
		check(t, err)
		same(t, reply.Text(), "Ada and Ada")
	}
}

func TestOpenTasksAreBounded(t *testing.T) {
	t.Parallel()
	g := serve(t, tasking("max_open: 2", ""), newDepot())
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	ann.begin("depot_ship", "{}")
	id := ann.begin("depot_ship", "{}")
	contains(t, shown(ann.call("depot_ship", "{}")), "gateway.tasks.max_open")
	bob.begin("depot_ship", "{}")
	ann.cancel(id)
	ann.begin("depot_ship", "{}")
}

// The extension lets a server decline to push, as long as it says so.
func TestAListenerIsToldThatTasksArePolled(t *testing.T) {
	t.Parallel()
	g := serve(t, "gateway: {naming: short}", newDepot())
	id := g.agent().begin("depot_ship", "{}")
	listen := func(capabilities string) string {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"notifications":{"taskIds":[%q],"toolsListChanged":true},"_meta":{%q:%q,%q:{%s}}}}`,
			mcp.Listen, id, mcp.MetaVersion, newEra, mcp.MetaCapabilities, capabilities)
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/mcp", strings.NewReader(body))
		check(t, err)
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {newEra}, "Mcp-Method": {mcp.Listen}}
		response, err := http.DefaultClient.Do(req)
		check(t, err)
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		for lines.Scan() && !strings.Contains(lines.Text(), "jsonrpc") {
			continue
		}
		return lines.Text()
	}
	contains(t, listen(mcp.TasksCapability), service.Subscribed, `"notifications":{"toolsListChanged":true}`)
	contains(t, listen(""), "-32021", "io.modelcontextprotocol/tasks")
}
