package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func serveEcho(t *testing.T, tools, settings string) (*gateway, *echoUpstream) {
	upstream := &echoUpstream{tools: tools}
	entry := strings.Replace(entryOf(t, upstream), `"}`, `/mcp", protocol: "`+oldEra+`"}`, 1)
	return serve(t, "services: {up: "+entry+"}\ngateway: "+settings), upstream
}

func TestArgumentsInStringsAreReadBeforeTheGuards(t *testing.T) {
	t.Parallel()
	g, upstream := serveEcho(t, `{"name":"make","inputSchema":{"type":"object","$defs":{"p":{"type":"object","properties":{"tags":{"type":"array"}}}},"properties":{
		"parent":{"anyOf":[{"$ref":"#/$defs/p"},{"type":"null"}]},"all":{"type":"array","items":{"$ref":"#/$defs/p"}},
		"byName":{"type":"object","additionalProperties":{"type":"array"}},"text":{"type":["string","object"]},"free":{},"n":{"type":"integer"}}}}`,
		`{naming: short, search: true, tools: {guardrails: [{field: parent.id, type: equals, match: root, message: Not there.}]}}`)
	a := g.agent()
	for args, want := range map[string]string{
		`{"parent":" {\"n\": 9007199254740993,\n\"x\":null}","n":null}`: `{"parent":{"n":9007199254740993,"x":null},"n":null}`,
		`{"all":"[{\"tags\":\"[1]\"},\"{}\"]","byName":{"k":"[2]"}}`:    `{"all":[{"tags":[1]},{}],"byName":{"k":[2]}}`,
		`{"text":"{}","free":"[]","other":"{}","n":"5","all":"{}"}`:     `{"text":"{}","free":"[]","other":"{}","n":"5","all":"{}"}`,
		`{"all":"[1,"}`: `{"all":"[1,"}`,
	} {
		a.call("up_make", args)
		same(t, upstream.take(), want)
		a.call("call_tool", fmt.Sprintf(`{"name":"up_make","arguments":%q}`, args))
		same(t, upstream.take(), want)
		a.byREST("up", "make", args)
		same(t, upstream.take(), want)
	}
	for args, want := range map[string]string{
		`{"parent":"{\"id\":\"root\"}"}`:                                        "Not there.",
		`{"parent":"\n\u007b\"id\":\"root\"}"}`:                                 "Not there.",
		`{"parent":"{\"id\":\"a\",\"id\":\"root\"}"}`:                           "the JSON in a string cannot be used",
		`{"all":"` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `"}`: "the JSON in a string cannot be used",
	} {
		contains(t, shown(a.call("up_make", args)), want)
		same(t, upstream.take(), "")
	}
}

func TestPortableSchemasTakeTheSameCalls(t *testing.T) {
	t.Parallel()
	g, upstream := serveEcho(t, `{"name":"convert","description":"Convert it.","inputSchema":{"type":"object",
		"properties":{"text":{"type":"string"},"the-file":{"type":"string"},"tags":{"type":"array"}},"oneOf":[{"required":["text"]},{"required":["the-file"]}]}}`,
		`{naming: short, schemas: portable, tools: {guardrails: [{field: the-file, type: equals, match: secret, message: Not that.}]}}`)
	for _, path := range []string{"/mcp", "/mcp/up"} {
		contains(t, g.post(path, "tools/list", "", ""), `"description":"Convert it.\n\nGive one of these sets of arguments: (text) or (the_file)."`,
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string"},"the_file":{"type":"string"},"tags":{"type":"array","items":{}}}}`)
	}
	g.expect("GET /api/openapi.json", "", http.StatusOK, `"oneOf":[{"required":["text"]},{"required":["the-file"]}]`)
	a := g.agent()
	a.call("up_convert", `{"the_file":"a","text":null}`)
	same(t, upstream.take(), `{"the-file":"a","text":null}`)
	contains(t, shown(a.call("up_convert", `{"the_file":"secret"}`)), "Not that.")
	contains(t, shown(a.call("up_convert", `{"the-file":"a","the_file":"secret"}`)), "given twice")
	same(t, upstream.take(), "")
}

func TestNamesThatEditorsCutAreWarnedOf(t *testing.T) {
	t.Parallel()
	const stem = "list_pull_request_review_comments_"
	g, _ := serveEcho(t, `{"name":"`+stem+`open"},{"name":"`+stem+`closed"},{"name":"echo"}`, `{toolsets: {
		one: {include: {task: "*open"}}, fits: {include: {task: echo}}, short: {naming: short}, bounded: {max_name: 46}}}`)
	const start = "Editors may cut or drop tool names of more than 46 characters. "
	g.expect("GET /console/overview", "", http.StatusOK, `"warnings":["`+
		start+`/mcp has 2, such as service_up__task_`+stem+`open. Once cut, 2 of them clash, and VS Code then stops adding tools. Set naming: short and max_name: 46 under gateway.","`+
		start+`/mcp/one has 1, such as service_up__task_`+stem+`open. Set naming: short and max_name: 46 under gateway.toolsets.one."]`)
}
