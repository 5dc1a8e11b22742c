package sso_test

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// fuzzedGateway fetches no client's document, so that no input can make it dial.
func fuzzedGateway(f *testing.F) gateway { return buildWorld(f, "client_documents: false").start() }

// sameAddress allows another port only over plain HTTP, which registers only on loopback.
func sameAddress(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && a.Hostname() == b.Hostname() && a.RequestURI() == b.RequestURI() && (a.Scheme == "http" || a.Port() == b.Port())
}

// FuzzAuthorize checks that a browser is sent nowhere but to the address that the
// client registered, and is asked for consent only to a sound request.
func FuzzAuthorize(f *testing.F) {
	f.Add("Editor", "http://127.0.0.1/back", "redirect_uri=http://127.0.0.1:1/back")
	f.Add("<b>", "https://app.example/back?a=<i>", "state=%22%3E%3Cb%3E%26code=1")
	f.Add("", "com.example.app:/back", "resource=ROOT/mcp/net")
	f.Add("", "http://[::1]/back", "redirect_uri=http://[::1]:1/back&code_challenge_method=plain")
	f.Add("", "http://localhost/back", "redirect_uri=http://localhost:1@app.example/back")
	f.Add("", "https://app.example/back", "resource=ROOT/mcp/../approvals")
	f.Add("", "https://app.example/back", "response_type=code&response_type=token")
	g := fuzzedGateway(f)
	tags := strings.Count(newVisitor().send(g.authorizeURL(g.register("").field("client_id")), "").body, "<")
	f.Fuzz(func(t *testing.T, name, address, changes string) { checkAuthorize(t, g, tags, name, address, changes) })
}

// checkAuthorize takes the number of tags that a consent page has.
func checkAuthorize(t *testing.T, g gateway, tags int, name, address, changes string) {
	if len(name)+len(changes) > 4<<10 || !utf8.ValidString(address) {
		return
	}
	v := newVisitor()
	v.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	registered := v.send(g.url+"/oauth/register", `{"client_name":`+string(rawjson.Quote(name))+`,"redirect_uris":[`+string(rawjson.Quote(address))+`]}`)
	if registered.status != http.StatusCreated {
		want(t, registered, `400  {"error":"invalid_`)
		return
	}
	own := must(url.Parse(address))
	if slices.Contains([]string{"", "javascript", "data", "file"}, own.Scheme) {
		t.Fatalf("%s was registered", address)
	}
	request := must(url.Parse(g.authorizeURL(registered.field("client_id"), "redirect_uri", address)))
	query := request.Query()
	changed, _ := url.ParseQuery(strings.ReplaceAll(changes, "ROOT", g.url)) // the pairs that parse
	maps.Copy(query, changed)
	request.RawQuery = query.Encode()

	answer := v.send(request.String(), "")
	if answer.status == http.StatusOK {
		consentable := regexp.MustCompile(`^(/|/api/?|/mcp/?|/mcp/[^/]*[^/.][^/]*/?)?$`)
		resource := must(url.Parse(cmp.Or(query.Get("resource"), g.url)))
		if query.Get("code_challenge_method") != "S256" || query.Get("response_type") != "code" || "http://"+resource.Host != g.url || !consentable.MatchString(resource.Path) {
			t.Errorf("consent is asked for %v", query)
		}
		if strings.Count(answer.body, "<") != tags {
			t.Errorf("the request wrote markup: %s", answer.body)
		}
		answer = v.send(g.url+"/oauth/authorize", formOf(answer)+"&decline=1")
	} else if answer.location != "" && own.Scheme != "http" {
		t.Errorf("a link to the gateway leads to %s with no consent", answer.location)
	}
	if answer.location == "" {
		want(t, answer, "400  <!doctype")
		return
	}
	asked := cmp.Or(query.Get("redirect_uri"), address)
	added, ok := strings.CutPrefix(answer.location, asked)
	if !ok || !sameAddress(must(url.Parse(asked)), own) {
		t.Fatalf("the client registered %s, and the browser is sent to %s", address, answer.location)
	}
	told, state := must(url.ParseQuery(added[1:])), query.Get("state")
	if !told.Has("error") || told.Has("code") || told.Get("iss") != g.url || utf8.ValidString(state) && told.Get("state") != state {
		t.Errorf("for the state %q the client is told %v", state, told)
	}
}

// FuzzToken checks that a code gives tokens only with every proof, that a refused
// request leaves it usable, and that an error repeats no secret.
func FuzzToken(f *testing.F) {
	const sound = "grant_type=authorization_code&client_id=CLIENT&client_secret=SECRET&code=CODE&code_verifier=VERIFIER"
	for _, more := range []string{"", "&redirect_uri=" + back, "&redirect_uri=", "&resource=ROOT/mcp/net", "&resource=ROOT/api", "&code=x", "&%", "x"} {
		f.Add(sound + more)
	}
	f.Add(strings.Replace(sound, "SECRET", "", 1))
	f.Add("grant_type=refresh_token&client_id=CLIENT&client_secret=SECRET&refresh_token=CODE")
	shared := fuzzedGateway(f)
	registered := shared.register(`,"token_endpoint_auth_method":"client_secret_post"`)
	client, secret := registered.field("client_id"), registered.field("client_secret")
	f.Fuzz(func(t *testing.T, form string) {
		g := shared
		g.t = t
		code := must(url.Parse(g.agree(client).location)).Query().Get("code")
		fill := strings.NewReplacer("CLIENT", client, "SECRET", secret, "CODE", code, "VERIFIER", verifier, "ROOT", g.url).Replace
		if form = "&" + fill(form); len(form) > 16<<10 {
			return
		}
		answer := newVisitor().send(g.url+"/oauth/token", form)
		if answer.status != http.StatusOK {
			if answer.status != http.StatusBadRequest && answer.status != http.StatusUnauthorized || answer.field("error") == "" ||
				strings.Contains(answer.body, secret) || strings.Contains(answer.body, code) {
				t.Errorf("got %v", answer)
			}
			want(t, newVisitor().send(g.url+"/oauth/token", fill(sound)), "access_token")
			return
		}
		sent := must(url.ParseQuery(form))
		for key, values := range must(url.ParseQuery(fill(sound))) {
			if !slices.Equal(sent[key], values) {
				t.Errorf("tokens were given for the %s %q", key, sent[key])
			}
		}
		if sent.Has("redirect_uri") && sent.Get("redirect_uri") != back || g.accepts(answer.field("access_token"), "/api/openapi.json") {
			t.Errorf("%v got more than the user agreed to", sent)
		}
		want(t, newVisitor().send(g.url+"/oauth/token", form), "used before")
	})
}
