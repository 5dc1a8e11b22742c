package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/test/testmodel"
)

func (a agent) found(query string) string {
	return namesIn(a.call("search_tools", fmt.Sprintf(`{"query":%q}`, query)).Object("structuredContent"))
}

// finds searches until a lesson has come through the broker, of which nothing tells.
func (a agent) finds(query, want string) {
	a.t.Helper()
	for began := time.Now(); a.found(query) != want; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > waitTimeout {
			a.t.Fatalf("%q found %q; want %q", query, a.found(query), want)
		}
	}
}

func TestGatewaysLearnWhatSearchesLedTo(t *testing.T) {
	t.Parallel()
	a, b := replicas(t, `
gateway:
  naming: short
  search: true
  ranking: {learn: true}
  auth: {tokens: true}
  tools: {policy: [{task: crates, users: [dan], action: reject}]}
`)
	annToken := a.bearer("ann")
	ann, bob, cat, dan := a.agent(annToken...), b.agent(b.bearer("bob")...), b.agent(b.bearer("cat")...), b.agent(b.bearer("dan")...)
	ann.found("barrels")
	contains(t, shown(ann.call("depot_crates", `{"count":"many"}`)), `"isError":true`)
	same(t, ann.found("boxes and parcels"), "")
	ann.call("call_tool", `{"name":"depot_crates"}`)
	b.agent(annToken...).finds("box", "depot_crates")
	same(t, ann.found("barrels"), "")
	same(t, bob.found("a box"), "")

	bob.call("depot_crates", `{}`)
	cat.finds("boxes", "depot_crates")
	same(t, cat.found("parcels"), "")
	same(t, dan.found("boxes"), "")
}

func TestAModelFollowsReloads(t *testing.T) {
	t.Parallel()
	const text = "gateway: {naming: short, search: true, ranking: {model: %q}}"
	g := serve(t, fmt.Sprintf(text, testmodel.Write(t, "F32", "truck lorry")), newDepot())
	same(t, g.agent().found("lorry"), "depot_load")

	g.write(fmt.Sprintf(text, t.TempDir()))
	contains(t, fmt.Sprint(g.Reload(t.Context())), "gateway.ranking.model", "tokenizer.json")
	same(t, g.agent().found("lorry"), "depot_load")

	g.write(fmt.Sprintf(text, testmodel.Write(t, "I8", "freight lorry")))
	check(t, g.Reload(t.Context()))
	same(t, g.agent().found("lorry"), "depot_ship")
}
