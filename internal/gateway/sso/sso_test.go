package sso_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/auth"
)

func TestConsent(t *testing.T) {
	g := newWorld(t, "").start()
	client, v := g.register("").field("client_id"), newVisitor()
	page := v.send(g.authorizeURL(client), "")
	want(t, page, "&lt;b&gt;Editor")
	want(t, page, back)
	want(t, newVisitor().send(g.url+"/oauth/authorize", formOf(page)), "not begun in this browser")
	want(t, v.send(g.url+"/oauth/callback?code=x&"+formOf(page), ""), "not begun in this browser")
	want(t, v.send(g.url+"/oauth/authorize", formOf(page)+"&decline=1"), back+"?error=access_denied")

	// One person agrees, and another is given the link to the provider.
	v.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	atProvider := v.send(g.url+"/oauth/authorize", formOf(v.send(g.authorizeURL(client), ""))).location
	want(t, newVisitor().send(atProvider, ""), "not begun in this browser")

	for _, c := range [][3]string{
		{"client_id", "*", "does not know this program"},
		{"redirect_uri", back + "/", "not one that it registered"},
		{"redirect_uri", "http://localhost:1/back", "not one that it registered"},
		{"redirect_uri", "https://app.example:444/back", "not one that it registered"},
		{"redirect_uri", "https://app.example/back", "Whoever runs app.example"},
		{"code_challenge_method", "plain", "?error=invalid_request"},
		{"response_type", "token", "?error=unsupported_response_type"},
		{"resource", g.url + "/approvals", "?error=invalid_target"},
		{"resource", "https://other.example/mcp", "?error=invalid_target"},
	} {
		want(t, newVisitor().send(g.authorizeURL(client, c[0], c[1]), ""), c[2])
	}
	want(t, newVisitor().send(g.authorizeURL(client, "redirect_uri", "https://app.example/back", "response_type", "x"), ""), "400  <!doctype")
	for _, address := range []string{"http://app.example/back", "javascript:alert(1)", "https://app.example/#x", "https://me@app.example/"} {
		want(t, newVisitor().send(g.url+"/oauth/register", `{"redirect_uris":["`+address+`"]}`), "invalid_redirect_uri")
	}
}

func TestCodeWorksOnceForItsClient(t *testing.T) {
	g := newWorld(t, "").start()
	registered := g.register(`,"token_endpoint_auth_method":"client_secret_post"`)
	client, proof := registered.field("client_id"), "&code_verifier="+verifier+"&client_secret="+registered.field("client_secret")
	agreed := g.agree(client)
	want(t, agreed, "&iss="+url.QueryEscape(g.url)+"&state=a+b")
	want(t, g.redeem(client, agreed, "&code_verifier=wrong"), "invalid_grant")
	want(t, g.redeem(client, agreed, "&code_verifier="+verifier), "invalid_client")
	want(t, g.redeem("other", agreed, proof), "another client")
	want(t, g.redeem(client, agreed, proof+"&redirect_uri=https://app.example/back"), "redirect_uri is not")
	want(t, g.redeem(client, agreed, proof+"&resource="+g.url+"/api"), "invalid_target")
	tokens := g.redeem(client, agreed, proof)
	if !g.accepts(tokens.field("access_token"), "/mcp") || g.accepts(tokens.field("refresh_token"), "/mcp") {
		t.Error("only the access token should open /mcp:", tokens)
	}
	want(t, g.redeem(client, agreed, proof), "used before")
	g.soonRefuses(tokens.field("access_token"))
}

func TestAudience(t *testing.T) {
	g := newWorld(t, "").start()
	all, one, api := g.signIn().access, g.signIn("resource", g.url+"/mcp/net").access, g.signIn("resource", g.url+"/api").access
	for path, opens := range map[string][3]bool{
		"/mcp": {true}, "/mcp/net": {true, true}, "/mcp/network": {true}, "/api/openapi.json": {2: true},
		"/approvals": {}, "/console/session": {}, "/console/tokens": {}, "/metrics": {},
	} {
		if got := [3]bool{g.accepts(all, path), g.accepts(one, path), g.accepts(api, path)}; got != opens {
			t.Errorf("%s is opened by %v", path, got)
		}
	}
	want(t, g.with(api, "/api/openapi.json"), "/api/net/") // the rule's condition saw the claims and the client
}

func TestLoginsAcrossGatewaysAndRestarts(t *testing.T) {
	w := newWorld(t, "")
	a := w.start()
	l, revoked := a.signIn(), a.signIn()
	a.Close()
	a, b := w.start(), w.start()
	if !b.accepts(l.access, "/mcp") {
		t.Fatal("the token did not outlast a restart")
	}
	copied := *l
	want(t, a.refresh(l), "200")
	want(t, b.refresh(&copied), "used before")
	a.soonRefuses(l.access)
	want(t, a.refresh(l), "invalid_grant")

	want(t, b.refresh(revoked), "200")
	want(t, newVisitor().send(a.url+"/oauth/revoke", "client_id="+revoked.client+"&token="+revoked.refresh), "200")
	b.soonRefuses(revoked.access)
	want(t, b.refresh(revoked), "invalid_grant")
}

func TestRefreshAsksTheProvider(t *testing.T) {
	w := newWorld(t, `require: 'user.claims.team != "gone"'`)
	g := w.start()
	moved, left, stays := g.signIn(), g.signIn(), g.signIn()
	w.idp.set(`"team":"gone"`, "")
	want(t, g.refresh(moved), "does not meet")
	g.soonRefuses(moved.access)
	want(t, g.agree(moved.client), "403")
	w.idp.set("", "invalid_grant")
	want(t, g.refresh(left), "provider has ended the login")
	g.soonRefuses(left.access)

	w.idp.set("", "invalid_client")
	want(t, g.agree(stays.client), "you sent ***): check client_id and secret")
	w.idp.Close()
	want(t, g.agree(stays.client), "502")
	want(t, g.refresh(stays), "200")
	w.write("login_lifetime: 1ms")
	must(0, g.Reload(t.Context()))
	want(t, g.refresh(stays), "login has ended")
}

func TestALoginOutlastsAProviderThatHangs(t *testing.T) {
	w := newWorld(t, "")
	g := w.start()
	l := g.signIn()
	w.idp.set("", "hang")
	want(t, g.refresh(l), `"access_token"`)
	if !g.accepts(l.access, "/mcp") {
		t.Error("the new token does not work")
	}
}

func TestConsoleAndOwnTokens(t *testing.T) {
	w := newWorld(t, "token_lifetime: 1h")
	g, v := w.start(), newVisitor()
	want(t, v.send(g.url+"/oauth/login", ""), "<title>Toolfab")
	want(t, v.send(g.url+"/approvals", ""), "401") // as another site's page would send it
	want(t, v.console(g.url+"/console/session", ""), `"user":"ann"`)

	want(t, v.console(g.url+"/console/tokens", `{"name":"ci","seconds":3601}`), "400")
	tools := v.console(g.url+"/console/tokens", `{"name":"ci","seconds":3600}`)
	full := v.console(g.url+"/console/tokens", `{"name":"me","seconds":3600,"approves":true}`).field("token")
	if token := tools.field("token"); !g.accepts(token, "/mcp") || g.accepts(token, "/approvals") || !g.accepts(full, "/approvals") {
		t.Error("only the token that approves should open the approvals")
	}
	want(t, v.send(g.url+"/console/tokens", `{"name":"more","seconds":1}`, "Authorization", "Bearer "+full), "403")
	want(t, v.console(g.url+"/console/tokens/"+tools.field("id")+"/delete", "{}"), "200")
	g.soonRefuses(tools.field("token"))
	w.write("token_lifetime: 1ms")
	must(0, g.Reload(t.Context()))
	want(t, g.with(full, "/mcp"), "expired")

	copied := newVisitor()
	root := must(url.Parse(g.url))
	copied.Jar.SetCookies(root, v.Jar.Cookies(root))
	want(t, v.console(g.url+"/oauth/logout", "{}"), "200")
	want(t, copied.console(g.url+"/console/session", ""), "401")
}

func TestDisabling(t *testing.T) {
	w := newWorld(t, "")
	a, b, v := w.start(), w.start(), newVisitor()
	l, api := a.signIn(), b.signIn("resource", b.url+"/api")
	v.send(b.url+"/oauth/login", "")
	want(t, v.console(b.url+"/metrics", ""), "401") // it takes only tokens
	held, filed := make(chan reply), must(b.Broker().Conn().SubscribeSync("toolfab.guard.approval"))
	go func() {
		held <- newVisitor().send(b.url+"/api/net/echo", `{"text":"hi"}`, "Authorization", "Bearer "+api.access)
	}()
	must(filed.NextMsgWithContext(t.Context()))

	users := auth.NewUsers(a.Broker())
	must(0, users.Disable(t.Context(), "ann"))
	want(t, <-held, "its user is disabled")
	b.soonRefuses(l.access)
	want(t, v.console(b.url+"/approvals", ""), "disabled")
	want(t, b.agree(l.client), "the user is disabled")

	must(0, users.Enable(t.Context(), "ann"))
	c := w.start()
	want(t, c.with(l.access, "/mcp"), "revoked")
	want(t, c.refresh(l), "invalid_grant")
	if !c.accepts(c.signIn().access, "/mcp") {
		t.Error("a new login does not work")
	}
}

func TestNewRegistrationsPushOutOnlyEachOther(t *testing.T) {
	g := newWorld(t, "").start()
	used, unused := g.signIn().client, g.register("").field("client_id")
	for range 1000 {
		g.register("")
	}
	want(t, newVisitor().send(g.authorizeURL(unused), ""), "does not know this program")
	want(t, newVisitor().send(g.authorizeURL(used), ""), "Allow")
}
