package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

func keeping(results string) string {
	return `
gateway:
  naming: short
  auth: {tokens: true}
  results: {` + results + `}
  tools:
    result_guardrails: [{service: depot, type: limit, limit: 2000, keep: true}, ` + hidePasswords + `]
`
}

func (a agent) keep(args string) string {
	a.t.Helper()
	result := a.call("depot_crates", args)
	handle := result.Object("structuredContent").Text("handle")
	if handle == "" || result.True("isError") || result.Without("resultType", "_meta").Size() > 2000 {
		a.t.Fatalf("no preview within the limit: %.3000s", shown(result))
	}
	return handle
}

func (a agent) read(handle, more string) rawjson.Object {
	return a.call("read_result", fmt.Sprintf(`{"handle":%q%s}`, handle, more))
}

func TestKeptResultIsReadByItsOwnerOnAnyGateway(t *testing.T) {
	t.Parallel()
	join := hub(t, newDepot())
	first, second := join(keeping("")), join(keeping(""))
	token := first.bearer("ann")
	handle := first.agent(token...).keep(`{"count":300,"note":"é hunter2"}`)
	ann, bob := second.agent(token...), second.agent(second.bearer("bob")...)

	var whole string
	for offset := "0"; offset != ""; {
		page := ann.read(handle, `,"offset":`+offset).Object("structuredContent")
		whole, offset = whole+page.Text("text"), string(page.Get("next_offset"))
	}
	var crates []crate
	check(t, json.Unmarshal([]byte(whole), &crates))
	if len(crates) != 300 || crates[299] != (crate{299, "é ***"}) {
		t.Errorf("read %.200s", whole)
	}
	same(t, ann.read(handle, `,"path":"$[-2:].id"`).Object("structuredContent").Text("text"), "[298,299]")
	contains(t, ann.read(handle, `,"grep":"\"id\":217\\b"`).Object("structuredContent").Text("text"), `{"id":217,`)
	contains(t, shown(ann.read(handle, `,"grep":"hunter2","raw":true`)), "Nothing found")
	for more, want := range map[string]string{`,"grep":"("`: "regular expression", `,"path":"$.x"`: "a list of 300", `,"offset":999999`: "past the end"} {
		contains(t, shown(ann.read(handle, more)), want, `"isError":true`)
	}

	unknown := shown(bob.read("res_"+strings.Repeat("0", 32), ""))
	contains(t, unknown, "unknown handle")
	sameAnswer(t, shown(bob.read(handle, "")), unknown)
	sameAnswer(t, shown(bob.read("../*", "")), unknown)
	second.expect("POST /api/depot/read_result", `{"handle":"`+handle+`","path":"[7].id"}`, http.StatusOK, `"text":"7"`, token...)
}

func TestPreviewFitsTheOutputSchema(t *testing.T) {
	t.Parallel()
	g := serve(t, keeping(""), newDepot())
	ann := g.agent(g.bearer("ann")...)
	same(t, ann.listed(), "depot_load depot_ship depot_stocktake depot_sign depot_crates read_result")
	defs, _ := rawjson.Elements(ann.request("tools/list", "cursor", "", "").Get("tools"))
	def, _ := rawjson.Parse(defs[4])
	output, err := schema.Compile(def.Get("outputSchema"))
	check(t, err)
	for _, args := range []string{`{"count":1}`, `{"count":500}`} {
		check(t, output.Validate(ann.call("depot_crates", args).Get("structuredContent")))
	}
	if output.Validate([]byte(`{"result":1}`)) == nil {
		t.Error("the schema allows anything")
	}

	g.write("gateway: {naming: short, auth: {tokens: true}}")
	check(t, g.Reload(t.Context()))
	same(t, ann.listed(), "depot_load depot_ship depot_stocktake depot_sign depot_crates")
}

func TestKeptResultsExpireAndMakeRoom(t *testing.T) {
	t.Parallel()
	g := serve(t, keeping("max_size: 200KB"), newDepot())
	ann := g.agent(g.bearer("ann")...)
	var handles []string
	for range 8 {
		handles = append(handles, ann.keep(`{"count":1000}`))
	}
	contains(t, shown(ann.read(handles[0], "")), "unknown handle")
	contains(t, shown(ann.read(handles[6], "")), "next_offset")
	contains(t, shown(ann.call("depot_crates", `{"count":9000}`)), "gateway.results.max_size", `"isError":true`)

	g.write(keeping("expire: 200ms"))
	check(t, g.Reload(t.Context()))
	handle := ann.keep(`{"count":1000}`)
	time.Sleep(200 * time.Millisecond) // the passing of time is what is tested
	contains(t, shown(ann.read(handle, "")), "unknown handle")
}

func TestTasksResultIsKeptOnce(t *testing.T) {
	t.Parallel()
	d := newDepot()
	g := serve(t, keeping(""), d)
	ann := g.agent(g.bearer("ann")...)
	d.finish <- strings.Repeat("hunter2 ", 1000) + "end"
	id := ann.begin("depot_ship", "{}")
	result := ann.until(id, `"completed"`).Object("result")
	same(t, shown(ann.get(id).Object("result")), shown(result))
	contains(t, shown(ann.read(result.Object("structuredContent").Text("handle"), `,"offset":3990`)), "*** end")
}
