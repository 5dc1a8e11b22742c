package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// A path is a way to call a tool. Each has a user of the same name, so that it
// has rate limits and audit lines of its own.
type path struct {
	name string
	call func(a agent, service, tool, args string) string
	task bool
}

var paths = []path{
	{name: "stateless", call: agent.byMergedName},
	{name: "session", call: agent.bySession},
	{name: "scoped", call: agent.byOwnName},
	{name: "rest", call: agent.byREST},
	{name: "call_tool", call: agent.byCallTool},
	{name: "approved", call: agent.byWaitingForLee},
	{name: "task", call: agent.byMergedName, task: true},
	{name: "call_tool_task", call: agent.byCallTool, task: true},
	{name: "approved_task", call: agent.byMergedName, task: true},
}

// pathRules make every call a task for a client that takes tasks.
const pathRules = `
gateway:
  naming: short
  search: true
  auth: {tokens: true}
  tasks: {optional: [{service: [up, api]}]}
  tools:
    overrides:
      - {task: [fixed, echoing], args: {note: {value: "${PATHS_NOTE:-open-sesame}"}, n: {default: 7}}}
    policy:
      - {id: small, task: [judged, large, unset, respelt], when: 'args.n > 9 || args.mode == "force"', action: reject, message: Too much.}
      - {id: trial, task: plain, when: 'args.n == 5', action: reject, mode: observe}
      - {task: hidden, action: reject}
      - {users: [approved, approved_task], action: approve, approvers: [lee]}
    guardrails: [{field: note, type: contains, match: bomb, message: Not here.}]
    rate_limits: [{task: scarce, calls: 1, per: 1h}]
    result_guardrails:
      - {type: replace, match: hunter2, replace: '***'}
      - {type: regex, match: classified, message: Kept back.}
      - {task: partly, when: 'args.n > 1', type: replace, match: plum, replace: fig}
`

// A pathCall is a call, and what must come of it by every path. Each has a tool
// of its own. The service up is an MCP server, and api is described by OpenAPI.
type pathCall struct {
	service, tool, args string
	twice               bool // the first time is not looked at, but is audited

	received string // by the upstream, or "" if it must get nothing
	answer   string // that the caller gets
	audited  string
	// rest is the status and code of REST, where MCP has a tool error (docs/console.md).
	rest string
	// answerBy has the answers that differ by design.
	answerBy map[string]string
}

const exactArgs = `{"z":9007199254740993,"n":18446744073709551615,"a":1.50}`

var pathCalls = []pathCall{
	{service: "up", tool: "plain", args: `{"n":5}`, received: `{"n":5}`, answer: echoed(`{"n":5}`), audited: "ok"},
	{service: "up", tool: "exact", args: exactArgs, received: exactArgs, answer: echoed(exactArgs), audited: "ok"},
	{service: "api", tool: "exact", args: exactArgs, received: exactArgs, answer: echoed(exactArgs), audited: "ok"},
	{
		service: "up", tool: "failing", args: `{}`, received: `{}`,
		answer: "tool error: Out of stock.", rest: "422 tool_error", audited: "tool_error",
	},
	{
		service: "api", tool: "strict", args: `{"n":"five"}`,
		answer: "tool error: invalid arguments: n: must be an integer, not a string (if the API's document is wrong, set validate: false on the service)",
		rest:   "400 bad_arguments", audited: "bad_arguments",
	},
	// An API's integer may come as a string of digits (docs/openapi.md).
	{service: "api", tool: "digits", args: `{"n":"5"}`, received: `{"n":5}`, answer: echoed(`{"n":5}`), audited: "ok"},
	// An MCP server judges its own arguments.
	{service: "up", tool: "digits", args: `{"n":"5"}`, received: `{"n":"5"}`, answer: echoed(`{"n":"5"}`), audited: "ok"},
	{
		service: "up", tool: "guarded", args: `{"note":"a bomb"}`,
		answer: "tool error: Not here.", rest: "403 forbidden", audited: "rejected",
	},
	{
		service: "up", tool: "hidden", args: `{}`,
		answer: `error -32602: unknown tool "up_hidden"`, audited: "hidden",
		answerBy: map[string]string{ // each as it answers a name that does not exist
			"scoped":         `error -32602: unknown tool "hidden"`,
			"call_tool":      `tool error: unknown tool "up_hidden"`,
			"call_tool_task": `tool error: unknown tool "up_hidden"`,
			"rest":           `404 not_found: there is no task "hidden" in a service "up": /api/openapi.json lists the tasks that you may call`,
		},
	},
	{
		service: "up", tool: "redacted", args: `{"note":"hunter2"}`, received: `{"note":"hunter2"}`,
		answer: echoed(`{"note":"***"}`), audited: "ok",
	},
	{
		service: "up", tool: "withheld", args: `{"note":"classified"}`, received: `{"note":"classified"}`,
		answer: "tool error: Kept back.", rest: "422 tool_error", audited: "withheld",
	},
	// A condition's arguments are those that run, defaults included.
	{service: "up", tool: "judged", args: `{"n":1}`, received: `{"n":1,"mode":"safe"}`, answer: echoed(`{"n":1,"mode":"safe"}`), audited: "ok"},
	{service: "api", tool: "large", args: `{"n":1e1}`, answer: "tool error: Too much.", rest: "403 forbidden", audited: "rejected"},
	{
		service: "up", tool: "unset", args: `{}`, rest: "403 forbidden", audited: "rejected",
		answer: `tool error: The call is refused because the condition of a rule (small) cannot be judged: it needs "n", which is missing.`,
	},
	{
		service: "up", tool: "respelt", args: `{"n":1,"Mode":"force"}`, rest: "400 bad_arguments", audited: "rejected",
		answer: "tool error: invalid arguments for respelt: Mode: write it as mode",
	},
	{
		service: "up", tool: "partly", args: `{"n":2,"note":"plum"}`, received: `{"n":2,"note":"plum","mode":"safe"}`,
		answer: echoed(`{"n":2,"note":"fig","mode":"safe"}`), audited: "ok",
	},
	{
		service: "api", tool: "partly", args: `{"n":1,"note":"plum"}`, received: `{"n":1,"note":"plum","mode":"safe"}`,
		answer: echoed(`{"n":1,"note":"plum","mode":"safe"}`), audited: "ok",
	},
	{
		service: "up", tool: "echoing", args: `{}`, received: `{"n":7,"note":"open-sesame"}`,
		answer: echoed(`{"n":7,"note":"***"}`), audited: "ok",
	},
	{
		service: "up", tool: "fixed", args: `{"NOTE":"mine"}`, rest: "400 bad_arguments", audited: "rejected",
		answer: "tool error: invalid arguments for fixed: NOTE: cannot be set: leave it out",
	},
	{
		service: "up", tool: "scarce", args: `{}`, twice: true,
		answer: "tool error: Over the rate limit of 1 calls in 1h0m0s.", rest: "429 rate_limited", audited: "ok, rate_limited",
	},
}

func (c pathCall) wantAnswer(p path) string {
	if p.name == "rest" && c.rest != "" {
		return strings.Replace(c.answer, "tool error", c.rest, 1)
	}
	return cmp.Or(c.answerBy[p.name], c.answer)
}

// wantAudit adds the line that a task has before its outcome (docs/context.md).
// A call that the guards stop becomes no task.
func (c pathCall) wantAudit(p path) string {
	switch {
	case !p.task || c.received == "" && !c.twice:
		return c.audited
	case p.name == "approved_task":
		return "task by lee, " + c.audited
	}
	return "task, " + c.audited
}

// auditTimeout is how long a task's last line may take to follow its result.
const auditTimeout = 10 * time.Second

func TestEveryPathTreatsACallAlike(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"local", "worker"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			g, upstream := servePathCalls(t, place)
			for _, p := range paths {
				sendPathCalls(g, upstream, p)
			}
			for began := time.Now(); auditFaults(g) != nil && time.Since(began) < auditTimeout; {
				time.Sleep(10 * time.Millisecond)
			}
			g.Shutdown(t.Context())
			for _, fault := range auditFaults(g) {
				t.Error(fault)
			}
		})
	}
}

func sendPathCalls(g *gateway, upstream *echoUpstream, p path) {
	a := g.agent(g.bearer(p.name)...)
	if !p.task {
		a.capabilities = "{}"
	}
	for _, c := range pathCalls {
		if c.twice {
			p.call(a, c.service, c.tool, c.args)
			upstream.take()
		}
		if got, want := p.call(a, c.service, c.tool, c.args), c.wantAnswer(p); got != want {
			g.t.Errorf("%s %s by %s: the caller got\n%s, want\n%s", c.service, c.tool, p.name, got, want)
		}
		if got := upstream.take(); got != c.received {
			g.t.Errorf("%s %s by %s: the upstream received %q, want %q", c.service, c.tool, p.name, got, c.received)
		}
	}
}

// auditFaults compares the whole audit log with the table.
func auditFaults(g *gateway) (faults []string) {
	type key struct{ user, service, tool string }
	lines := map[key][]string{}
	for e, err := range audit.FilesOf(g.Inventory()).Events() {
		check(g.t, err)
		k, line := key{e.User, e.Service, e.Tool}, string(e.Outcome)
		if e.Approver != "" && line == "task" {
			line += " by " + e.Approver
		}
		lines[k] = append(lines[k], line)
	}
	for _, p := range paths {
		for _, c := range pathCalls {
			// A quick task may end before its first line is written.
			k, want := key{p.name, c.service, c.tool}, strings.Split(c.wantAudit(p), ", ")
			if !slices.Equal(slices.Sorted(slices.Values(lines[k])), slices.Sorted(slices.Values(want))) {
				faults = append(faults, fmt.Sprintf("%s %s by %s: audited as %q, want %q", c.service, c.tool, p.name, lines[k], want))
			}
			delete(lines, k)
		}
	}
	if len(lines) > 0 {
		faults = append(faults, fmt.Sprintf("also audited: %v", lines))
	}
	return faults
}

func (a agent) byMergedName(service, tool, args string) string {
	return a.answerOf(a.call(service+"_"+tool, args))
}

func (a agent) byOwnName(service, tool, args string) string {
	a.scope += "/" + service
	return a.answerOf(a.call(tool, args))
}

func (a agent) byCallTool(service, tool, args string) string {
	return a.answerOf(a.call("call_tool", fmt.Sprintf(`{"name":"%s_%s","arguments":%s}`, service, tool, args)))
}

// byWaitingForLee makes a plain call, and has lee approve it if it is held.
func (a agent) byWaitingForLee(service, tool, args string) string {
	lee, answer := a.bearer("lee"), make(chan string, 1)
	go func() {
		defer close(answer)
		answer <- a.byMergedName(service, tool, args)
	}()
	for {
		select {
		case text := <-answer:
			return text
		case <-time.After(5 * time.Millisecond):
		}
		var pending struct{ Approvals []struct{ ID string } }
		check(a.t, json.Unmarshal([]byte(a.expect("GET /approvals", "", http.StatusOK, "", lee...)), &pending))
		if len(pending.Approvals) > 0 {
			a.decide(pending.Approvals[0].ID, "approve", http.StatusOK)
			return receive(a.t, answer)
		}
	}
}

func (a agent) bySession(service, tool, args string) string {
	headers := append([]string{"Mcp-Session-Id", a.initialize(a.scope, a.headers...)}, a.headers...)
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s_%s","arguments":%s}}`, service, tool, args)
	_, text, _ := a.send(http.MethodPost, a.scope, body, headers...)
	response, err := rawjson.Parse([]byte(text))
	check(a.t, err)
	if failure := response.Get("error"); failure != nil {
		return a.answerOf(rawjson.Object{{Name: "rpcError", Value: failure}})
	}
	return a.answerOf(response.Object("result"))
}

func (a agent) byREST(service, tool, args string) string {
	headers := append([]string{"Accept", "application/vnd.toolfab.result+json"}, a.headers...)
	status, text, _ := a.send(http.MethodPost, "/api/"+service+"/"+tool, args, headers...)
	body, err := rawjson.Parse([]byte(text))
	check(a.t, err)
	if status != http.StatusOK {
		return fmt.Sprintf("%d %s: %s", status, body.Text("error"), steady(body.Text("error_description")))
	}
	return a.answerOf(body)
}

// answerOf spells a result, less what belongs to its era. It follows a task to
// its end, and has lee approve it if need be.
func (a agent) answerOf(result rawjson.Object) string {
	if result.Text("resultType") == "task" {
		id := result.Text("taskId")
		if strings.HasPrefix(result.Text("statusMessage"), "Waiting for approval") {
			a.decide(a.approvalOf(id), "approve", http.StatusOK)
		}
		result = a.until(id, `"status":"completed"`).Object("result")
	}
	if failure := result.Object("rpcError"); failure != nil {
		return fmt.Sprintf("error %s: %s", failure.Get("code"), failure.Text("message"))
	}
	if blocks, _ := rawjson.Elements(result.Get("content")); result.True("isError") && len(blocks) == 1 {
		block, _ := rawjson.Parse(blocks[0])
		return "tool error: " + steady(block.Text("text"))
	}
	return shown(result.Without("resultType", "_meta"))
}

// steady drops what may vary in a message: the time to wait, and whether a
// complaint about arguments names the tool.
func steady(text string) string {
	text, _, _ = strings.Cut(text, " Try again in ")
	return strings.Replace(text, "arguments for strict:", "arguments:", 1)
}

func echoed(args string) string {
	return fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"structuredContent":%[1]s}`, args)
}

// servePathCalls starts a gateway with the tools of the table, which it hosts
// itself or a worker does.
func servePathCalls(t *testing.T, place string) (*gateway, *echoUpstream) {
	services, upstream := pathServices(t)
	g := serveIn(t, place, pathRules, services)
	g.await("api_exact", true)
	return g, upstream
}

func pathServices(t *testing.T) (string, *echoUpstream) {
	const input = `{"type":"object","properties":{"z":{},"n":{"type":"integer"},"a":{},"note":{"type":"string"},"mode":{"type":"string","default":"safe"}}}`
	var tools, operations []string
	for _, c := range pathCalls {
		if c.service == "up" {
			tools = append(tools, fmt.Sprintf(`{"name":%q,"inputSchema":%s}`, c.tool, input))
		} else {
			operations = append(operations, fmt.Sprintf(`/%s: {post: {operationId: %[1]s, requestBody: {content: {application/json: {schema: %s}}}}}`, c.tool, input))
		}
	}
	upstream := &echoUpstream{tools: strings.Join(tools, ",")}
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	dir := st.Files{"api.yaml": "openapi: 3.0.0\npaths: {" + strings.Join(operations, ", ") + "}"}.Write(t)
	services := fmt.Sprintf(`services: {up: {url: "%s/mcp", protocol: %q}, api: {openapi: %q, base_url: %[1]q}}`, server.URL, oldEra, filepath.Join(dir, "api.yaml"))
	return services, upstream
}

// serveIn starts a gateway whose services are local, or else on a worker.
func serveIn(t *testing.T, place, rules, services string) *gateway {
	if place == "local" {
		return serve(t, services+rules)
	}
	g, _ := serveWithWorker(t, rules, services)
	return g
}

// An echoUpstream is an MCP server at /mcp and an API elsewhere. Its tools
// return their arguments as they came.
type echoUpstream struct {
	tools string

	mu       sync.Mutex
	received []string
}

// take returns the arguments of the calls since the last time.
func (u *echoUpstream) take() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	all := strings.Join(u.received, " ")
	u.received = nil
	return all
}

func (u *echoUpstream) record(args []byte) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.received = append(u.received, string(args))
	return string(args)
}

func (u *echoUpstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path != "/mcp" {
		fmt.Fprint(w, u.record(body))
		return
	}
	m, _ := rawjson.Parse(body)
	var result string
	switch params := m.Object("params"); m.Text("method") {
	case "initialize":
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`
	case "tools/list":
		result = `{"tools":[` + u.tools + `]}`
	case "tools/call":
		result = echoed(u.record(params.Get("arguments")))
		if params.Text("name") == "failing" {
			result = `{"content":[{"type":"text","text":"Out of stock."}],"isError":true}`
		}
	default:
		w.WriteHeader(http.StatusAccepted)
		return
	}
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.Get("id"), result)
}
