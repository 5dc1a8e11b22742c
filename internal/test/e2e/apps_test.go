package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// An appServer is a session-era MCP server with an app. It offers the app only
// to a client that can show it, and lists its page only if listsPage is set.
type appServer struct {
	name      string
	listsPage bool
	showsApps atomic.Bool
}

func (s *appServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, _ := rawjson.Parse(body)
	params, result := m.Object("params"), `{}`
	const link = `{"type":"resource_link","name":"it","uri":%q}`
	switch m.Text("method") {
	case "initialize":
		s.showsApps.Store(bytes.Contains(params.Get("capabilities"), []byte(`"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}`)))
		result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"resources":{},"prompts":{}}}`
	case "tools/list":
		tools := `{"name":"link"}`
		if s.showsApps.Load() {
			tools += `,{"name":"board","_meta":{"ui":{"resourceUri":"ui://board/main","visibility":["model"]},"ui/resourceUri":"ui://board/main"}}` +
				`,{"name":"turn_` + s.name + `","description":"Turn the page.","_meta":{"ui":{"visibility":["app"]}}},{"name":"refresh","_meta":{"ui":{"visibility":["app"]}}}`
		}
		result = `{"tools":[` + tools + `]}`
	case "resources/list":
		if s.listsPage {
			result = `{"resources":[{"name":"page","uri":"ui://board/main"}]}`
		}
	case "prompts/list":
		result = `{"prompts":[{"name":"brief"}]}`
	case "prompts/get":
		result = `{"messages":[{"role":"user","content":` + fmt.Sprintf(link, "brief://1") + `}]}`
	case "resources/read":
		result = fmt.Sprintf(`{"contents":[{"uri":%s,"text":%q}]}`, params.Get("uri"), s.name+" has "+params.Text("uri"))
	case "tools/call":
		result = fmt.Sprintf(`{"content":[{"type":"text","text":"%s ran %s"},`+link+`]}`, s.name, params.Text("name"), params.Object("arguments").Text("to"))
	}
	if m.Get("id") == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.Get("id"), result)
}

func appEntry(t *testing.T, name string, listsPage bool) string {
	return strings.Replace(entryOf(t, &appServer{name: name, listsPage: listsPage}), "}", `, protocol: "`+oldEra+`"}`, 1)
}

func (a agent) readURI(uri string) string { return shown(a.request("resources/read", "uri", uri, "")) }

// wantPage reads a URI, and checks whose resource comes under it.
func (a agent) wantPage(uri, text string) {
	a.t.Helper()
	contains(a.t, a.readURI(uri), fmt.Sprintf(`"uri":%q,"text":%q`, uri, text))
}

// pageOf is the URI that the list gives for a tool's page, under both keys.
func (a agent) pageOf(tool string) string {
	a.t.Helper()
	defs, _ := rawjson.Elements(a.request("tools/list", "cursor", "", "").Get("tools"))
	for _, raw := range defs {
		if def, _ := rawjson.Parse(raw); def.Text("name") == tool {
			uri := def.Object("_meta").Object("ui").Text("resourceUri")
			same(a.t, def.Object("_meta").Text("ui/resourceUri"), uri)
			contains(a.t, "^"+uri, "^ui://")
			return uri
		}
	}
	a.t.Fatalf("%s is not listed", tool)
	return ""
}

func linkIn(t *testing.T, result rawjson.Object) string {
	t.Helper()
	found := regexp.MustCompile(`"name":"it","uri":"([^"]*)"`).FindStringSubmatch(shown(result))
	if found == nil {
		t.Fatalf("no link in %s", shown(result))
	}
	return found[1]
}

func TestEachAppKeepsItsPageAndItsTools(t *testing.T) {
	t.Parallel()
	g := serve(t, fmt.Sprintf(`
services: {a: %s, b: %s, c: %s, d: %s}
gateway:
  naming: short
  tools: {policy: [{service: d, task: turn_d, action: reject}], overrides: [{service: c, task: turn_c, name: flip}]}
  toolsets:
    one: {include: {service: c, tasks: [board, refresh]}}
    unlisted: {include: {service: [a, d], task: board}}
    half: {include: {service: [a, b]}, exclude: [{service: a, task: refresh}, {service: b, task: "ui://*"}]}
    find: {search: true}
`, appEntry(t, "a", false), appEntry(t, "b", true), appEntry(t, "c", true), appEntry(t, "d", false)))
	all := g.agent()
	for scope, services := range map[string]string{"": "abcd", "one": "c", "unlisted": "ad"} {
		for svc := range strings.SplitSeq(services, "") {
			all.at(scope).wantPage(all.at(scope).pageOf(svc+"_board"), svc+" has ui://board/main")
		}
	}
	same(t, all.at("one").pageOf("c_board"), "ui://board/main")
	contains(t, g.post("/mcp", "resources/list", "", ""), all.pageOf("b_board")+`"`, all.pageOf("c_board")+`"`)
	contains(t, all.at("one").readURI("ui://board/other"), "unknown resource")
	contains(t, all.at("half").readURI(all.at("half").pageOf("b_board")), "unknown resource")

	for _, c := range [][3]string{
		{"", "turn_a", "a ran turn_a"},
		{"", "a_turn_a", "a ran turn_a"},
		{"", "turn_c", "c ran turn_c"},
		{"c", "turn_c", "c ran turn_c"},
		{"find", "turn_b", "b ran turn_b"},
		{"one", "refresh", "c ran refresh"},
		{"", "refresh", "the services a, b, c, d each have one"},
		{"", "turn_d", "unknown tool"},
		{"one", "turn_c", "unknown tool"},
		{"one", "board", "unknown tool"},    // not for pages
		{"half", "refresh", "unknown tool"}, // a's page must not run b's tool
	} {
		contains(t, shown(all.at(c[0]).call(c[1], "{}")), c[2])
	}

	for _, tool := range []string{"fastmcp_get_tools", "fastmcp_discover"} {
		listed := shown(all.call(tool, "{}"))
		contains(t, listed, "a_board")
		lacks(t, listed, "a_turn_a")
	}

	find := all.at("find")
	for _, query := range []string{"turn the page", "a_turn_a"} {
		found := shown(find.call("search_tools", `{"query":"`+query+`"}`))
		contains(t, found, `"tools":[`)
		lacks(t, found, "turn_")
	}
	for name, want := range map[string]string{"a_board": "a ran board", "a_turn_a": "only for its app's page", "turn_a": "unknown tool", "d_turn_d": "unknown tool"} {
		contains(t, shown(find.call("call_tool", `{"name":"`+name+`"}`)), want)
	}
}

func TestAPagesCallPassesOverAppsThatItsUserCannotSee(t *testing.T) {
	t.Parallel()
	g := serve(t, fmt.Sprintf(`
services: {a: %s, b: %s}
gateway:
  auth: {tokens: true}
  tools: {policy: [{service: a, users: [bob], action: reject}, {service: a, task: refresh, users: [cy], action: reject}]}
`, appEntry(t, "a", true), appEntry(t, "b", true)))
	// Cy has a's page, which must not run b's tool.
	for user, want := range map[string]string{"ann": "each have one", "bob": "b ran refresh", "cy": "unknown tool"} {
		contains(t, shown(g.agent(g.bearer(user)...).call("refresh", "{}")), want)
	}
}

func TestALinkLeadsToTheServiceThatGaveIt(t *testing.T) {
	t.Parallel()
	const rules = `
gateway:
  naming: short
  auth: {tokens: true}
  tasks: {optional: [{task: link}]}
  tools: {policy: [{task: "report://secret", action: reject}]}
  toolsets:
    few: {include: {service: b, tasks: [%s, brief]}, exclude: {task: "report://left-out"}}
    twin: {include: {service: b, task: link}}
`
	text := fmt.Sprintf("services: {a: %s, b: %s}", appEntry(t, "a", true), appEntry(t, "b", false))
	address := closedAddress(t)
	first := fmt.Sprintf("broker: {listen: %q, token: a-token-for-this-test}\n%s", address, text)
	g := serve(t, first+fmt.Sprintf(rules, "link"))
	other := serve(t, fmt.Sprintf("broker: {url: \"nats://%s\", token: a-token-for-this-test}\n%s"+rules, address, text, "link"))
	tasked := g.agent(g.bearer("ann")...)
	ann := tasked
	ann.capabilities = "{}"
	follow := func(a agent, tool, uri string) string { return linkIn(t, a.call(tool, fmt.Sprintf(`{"to":%q}`, uri))) }
	for _, scope := range []string{"", "few"} {
		at := ann.at(scope)
		for _, uri := range []string{"report://1", "ui://board/main", "urn:x#part", "https://files.example/1", "toolfab://a/report://1", "report://1#toolfab~a"} {
			link := follow(at, "b_link", uri)
			contains(t, "^"+link, "^"+uri)
			at.wantPage(link, "b has "+uri)
		}
		at.wantPage(linkIn(t, at.request("prompts/get", "name", "b_brief", "")), "b has brief://1")
		task := tasked.at(scope).begin("b_link", `{"to":"report://2"}`)
		at.wantPage(linkIn(t, tasked.at(scope).until(task, `"status":"completed"`)), "b has report://2")
		contains(t, at.readURI(follow(at, "b_link", "report://secret")), "unknown resource")
	}
	same(t, follow(ann, "a_link", "ui://board/main"), "ui://board/main")
	same(t, follow(ann.at("b"), "link", "report://1"), "report://1")

	few := ann.at("few")
	link := follow(few, "b_link", "report://1")
	elsewhere := other.agent(ann.headers...).at("few")
	elsewhere.wantPage(link, "b has report://1")
	for _, got := range []string{
		few.readURI("report://1"),
		few.readURI("report://1#toolfab~b"),
		few.readURI(strings.Replace(link, "://1", "://2", 1)),
		few.readURI(follow(few, "b_link", "report://left-out")),
		ann.at("twin").readURI(link),
		g.agent(g.bearer("bob")...).at("few").readURI(link),
	} {
		contains(t, got, "unknown resource")
	}
	g.write(first + fmt.Sprintf(rules, "board"))
	check(t, g.Reload(t.Context()))
	contains(t, few.readURI(link), "unknown resource")
}
