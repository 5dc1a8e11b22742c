package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/cli"
	"github.com/toolfab/toolfab/internal/cli/term"
)

// user runs toolfab user beside the gateway, and returns all that it prints.
func (g *gateway) user(verb, name string) string {
	g.t.Helper()
	var out strings.Builder
	cmd := cli.Root("toolfab", term.IO{In: strings.NewReader(""), Out: &out, Err: &out}, nil)
	cmd.SetArgs([]string{"user", verb, name, "-i", g.path})
	check(g.t, cmd.ExecuteContext(g.t.Context()))
	return out.String()
}

func TestEnablingBringsNoSessionBack(t *testing.T) {
	t.Parallel()
	c := newCompany(t, withTokens)
	ping := func(g *gateway, status int, session string, token []string) {
		t.Helper()
		g.expect("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, status, "", append([]string{"Mcp-Session-Id", session}, token...)...)
	}
	ann, bob := c.bearer("ann"), c.bearer("bob")
	anns, bobs := c.initialize("/mcp", ann...), c.initialize("/mcp", bob...)
	ping(c.gateway, http.StatusOK, anns, ann)
	c.user("disable", "ann")
	c.user("enable", "ann")

	ann = c.bearer("ann")
	c.sees("/approvals", `{"approvals"`, ann)
	for _, g := range []*gateway{c.gateway, c.join(withTokens)} {
		ping(g, http.StatusNotFound, anns, ann)
		ping(g, http.StatusOK, bobs, bob)
		ping(g, http.StatusOK, c.initialize("/mcp", ann...), ann)
	}
}

func TestDisablingWithdrawsAndAuditsWhatIsHeld(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	g := serve(t, approving(deployNeedsLee), app)
	bob, root := g.bearer("bob"), g.bearer("root", "root")
	g.leave(`{"env":"ann"}`, g.bearer("ann"))
	contains(t, g.user("disable", "ann"), "1 held call")
	g.sees("/console/calls", `"decision":"withdrawn"`, root)

	approved := g.leave(`{"env":"bob"}`, bob)
	g.decide(approved, "approve", http.StatusOK)
	contains(t, g.user("show", "lee"), "1 unused approval", approved)
	g.user("disable", "lee")
	g.user("enable", "lee")
	g.sees("/approvals", `{"approvals":[]}`, g.bearer("lee"))
	if again := g.leave(`{"env":"bob"}`, bob); again == approved || again == "" {
		t.Errorf("the call awaits %q", again)
	}
	same(t, app.received(), "")
	same(t, rows(g), "cancelled withdrawn, cancelled withdrawn, held")
}

func TestAPastedTokenEndsWithItsUser(t *testing.T) {
	t.Parallel()
	site, c := newOAuthSite(t, newEra), newCompany(t, withTokens)
	c.host(t.TempDir(), "{url: '"+site.URL+"/mcp', auth: {type: oauth}}")
	ann := c.agent(c.bearer("ann")...)
	p := newPerson(t).open(c.url + "/connect/up")
	contains(t, p.submit("a-wrong-token").page, "Not accepted")
	contains(t, p.submit(ann.headers[1]).submit("").submit("ann-there").page, "Connected to up")

	contains(t, c.user("disable", "ann"), "1 credential")
	if page := p.open(c.url + "/connect/up").page; strings.Contains(page, "Signed in here as") {
		t.Errorf("the browser is still signed in: %s", page)
	}
	c.user("enable", "ann")
	c.sees("/console/connections", `"status":"missing"`, c.bearer("ann"))
}
