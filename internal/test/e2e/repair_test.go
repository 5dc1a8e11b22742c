package e2e

import "testing"

// The TypeScript SDK refuses a whole list for any one of these.
func TestFieldsThatStrictClientsRefuseAreRepaired(t *testing.T) {
	const sound = `{"type":"object", "properties":{"a":{"$ref":"#/$defs/a%20b"}},"$defs":{"a b":{}}}`
	g := serve(t, "services: {up: "+scripted(t, map[string]string{
		"tools/list": `{"tools":[
			{"name":"a","inputSchema":{"type":"object","properties":{"x":true,"y":false},"required":[1]},"annotations":{"title":null,"readOnlyHint":true,"openWorldHint":"no"}},
			{"name":"b","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"x":{"$ref":"#/$defs/gone"}}},"icons":[{"src":"a","sizes":"48x48"},7]},
			{"name":"c","inputSchema":` + sound + `,"outputSchema":` + sound + `}]}`,
		"prompts/list":             `{"prompts":[{"name":"p","description":null,"arguments":[{"name":"a","required":null},{}]}]}`,
		"resources/list":           `{"resources":[{"uri":"a://b","mimeType":null}]}`,
		"resources/templates/list": `{"resourceTemplates":[]}`,
	}, nil)+"}")
	contains(t, g.post("/mcp/up", "tools/list", "", ""),
		`{"name":"a","inputSchema":{"type":"object","properties":{"x":{},"y":{"not":{}}}},"annotations":{"readOnlyHint":true}}`,
		`{"name":"b","inputSchema":{"type":"object"},"icons":[{"src":"a"}]}`,
		`{"name":"c","inputSchema":`+sound+`,"outputSchema":`+sound+`}`)
	contains(t, g.post("/mcp/up", "prompts/list", "", ""), `[{"name":"p","arguments":[{"name":"a"}]}]`)
	contains(t, g.post("/mcp/up", "resources/list", "", ""), `[{"uri":"a://b","name":"a://b"}]`)
}
