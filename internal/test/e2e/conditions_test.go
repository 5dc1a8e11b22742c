package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/mcp"
)

// respell writes a JSON key as some decoder would still read it.
func respell(r *rand.Rand, key string) string {
	var out strings.Builder
	for _, c := range key {
		switch r.IntN(12) {
		case 0:
			out.WriteString(strings.ToUpper(string(c)))
		case 1:
			fmt.Fprintf(&out, `\u%04x`, c)
		case 2:
			out.WriteString(string(c) + []string{"_", "-"}[r.IntN(2)])
		default:
			out.WriteRune(c)
		}
	}
	return out.String()
}

// forbidden reads arguments as leniently as any upstream does.
func forbidden(t *testing.T, tool, args string) bool {
	var members map[string]json.RawMessage
	check(t, json.Unmarshal([]byte(args), &members))
	for key, raw := range members {
		var n json.Number
		var text string
		_, _ = json.Unmarshal(raw, &n), json.Unmarshal(raw, &text) // either may fail
		size, _ := n.Float64()
		switch name := tool + " " + strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key)); {
		case name == "judged n" && (n == "" || size > 9), name == "judged mode" && text != "safe", name == "fixed note" && text != "open-sesame":
			return true
		}
	}
	return false
}

func TestNoSpellingGetsPastAConditionOrAFixedValue(t *testing.T) {
	t.Parallel()
	g, upstream := servePathCalls(t, "local")
	r := rand.New(rand.NewPCG(19, 1))
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	arrived := 0
	for i := range 180 {
		p := paths[i%len(paths)]
		a := g.agent(g.bearer(p.name)...)
		if !p.task {
			a.capabilities = "{}"
		}
		tool := pick("judged", "fixed")
		args := fmt.Sprintf(`{"%s":%s`, respell(r, "n"), pick("1", "1", "1.0", "9", "10", "1e1", "100e-1", "10.0", `"10"`, "[10]"))
		if r.IntN(2) == 0 {
			args += fmt.Sprintf(`,"%s":%s`, respell(r, pick("mode", "note")), pick(`"safe"`, `"force"`, `"forc\u0065"`, `["force"]`))
		}
		p.call(a, "up", tool, args+"}")
		received := upstream.take()
		if received == "" {
			continue
		}
		arrived++
		if forbidden(t, tool, received) {
			t.Errorf("by %s, %s arrived as %s", p.name, args, received)
		}
	}
	if arrived < 40 {
		t.Errorf("only %d calls arrived, which proves little", arrived)
	}
}

const overrideRules = `
gateway:
  naming: short
  auth: {tokens: true, admins: ["*"]}
  audit: {arguments: true}
  tools:
    overrides:
      - task: plain
        name: lookup
        description: Finds a zebra.
        hints: [read_only]
        tags: [animals]
        args: {note: {value: "${UNSET_NOTE:-open-sesame}"}, n: {default: 7, description: How many.}, z: {hide: true}}
    policy:
      - {id: would-stop, tags: [animals], when: 'args.n == 7', action: reject, mode: observe}
      - {task: plain, hints: [read_only], action: allow}
      - {service: up, action: reject}
    guardrails: [{id: would-guard, field: a, type: equals, match: x, mode: observe}]
    rate_limits: [{id: would-slow, task: plain, calls: 1, per: 1h, mode: observe}]
    result_guardrails: [{id: would-hide, type: regex, match: '"a"', mode: observe}]
`

func TestAnOverrideShowsOnEveryDoorAndObserversChangeNothing(t *testing.T) {
	t.Parallel()
	services, upstream := pathServices(t)
	g, _ := serveWithWorker(t, overrideRules, services)
	g.await("up_lookup", true)
	a := g.agent(g.bearer("ann")...)
	a.capabilities = "{}"
	for route, wants := range map[string][]string{
		"GET /api/fastmcp/get_tools?service=up":      {`"up_lookup"`, "Finds a zebra.", `"n":{"type":"integer","description":"How many.","default":7}`},
		"GET /api/openapi.json":                      {`/api/up/lookup"`, "How many."},
		"GET /console/tools?q=zebra":                 {`"task":"lookup"`, `"read_only":true`},
		"GET /console/tool?service=up&task=lookup":   {`"tags":["animals"]`, "How many."},
		"GET /api/up/lookup?a=x":                     {`"n":7`, `"note":"***"`},
		"GET /api/fastmcp/get_tools?name=up_looku?*": {`"readOnlyHint":true`},
	} {
		body := a.expect(route, "", http.StatusOK, "", a.headers...)
		for _, want := range wants {
			if !strings.Contains(body, want) || strings.Contains(body, "open-sesame") || strings.Contains(body, `"z":{},"n":{"type":"integer","desc`) {
				t.Errorf("%s: want %s and nothing hidden in %s", route, want, body)
			}
		}
	}
	same(t, upstream.take(), `{"a":"x","n":7,"note":"open-sesame"}`)
	same(t, a.byOwnName("up", "lookup", `{"n":1}`), echoed(`{"n":1,"note":"***"}`))
	if answer := a.byMergedName("up", "plain", `{}`); !strings.Contains(answer, "unknown tool") {
		t.Errorf("its old name gave %s", answer)
	}
	observed := a.expect("GET /console/calls?only=observed", "", http.StatusOK, "would-slow", g.bearer("root", "admins")...)
	if strings.Count(observed, `"task":"plain"`) != 2 || strings.Count(observed, `"id"`) != strings.Count(observed, `"observed"`) {
		t.Errorf("the console shows as observed: %s", observed)
	}
	g.Shutdown(t.Context())
	var lines []string
	for e, err := range audit.FilesOf(g.Inventory()).Events() {
		if check(t, err); e.Service == "up" {
			lines = append(lines, fmt.Sprint(e.Tool, " ", e.Outcome, " ", string(e.Arguments), e.Observed))
		}
	}
	same(t, strings.Join(lines, "\n"), `plain ok {"a":"x"}[{would-stop reject} {would-guard reject} {would-hide withhold}]
plain ok {"n":1}[{would-slow rate_limit}]`)
}

func TestAConditionSeesTheClientsNameInBothEras(t *testing.T) {
	t.Parallel()
	services, _ := pathServices(t)
	g := serve(t, services+`
gateway: {naming: short, tools: {policy: [{task: plain, when: 'user.client != "editor"', action: reject}]}}`)
	g.await("up_exact", true)
	for _, era := range []string{mcp.Stateless, mcp.Session} {
		for name, allowed := range map[string]bool{"editor": true, "script": false} {
			transport := &sdk.StreamableClientTransport{Endpoint: g.url + "/mcp"}
			session, err := sdk.NewClient(&sdk.Implementation{Name: name}, nil).Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: era})
			check(t, err)
			if _, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "up_plain"}); (err == nil) != allowed {
				t.Errorf("%s in %s: %v", name, era, err)
			}
			session.Close()
		}
	}
}
