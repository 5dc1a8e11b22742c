package credential

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

const (
	resourceAt = "/.well-known/oauth-protected-resource/mcp"
	oauthAt    = "/.well-known/oauth-authorization-server"
	openIDAt   = "/.well-known/openid-configuration"
	withPKCE   = `"issuer": "URL", "code_challenge_methods_supported": ["S256"]`
)

func metadataWith(members string) string {
	return `{"authorization_endpoint": "URL/authorize", "token_endpoint": "URL/token", "registration_endpoint": "URL/register", ` + members + `}`
}

// A site is an MCP server and its issuer, with documents that a test chooses.
type site struct {
	fixture
	url string

	mu sync.Mutex
	// answer is added to the browser's return.
	answer string
	// refuse gives the error code for a token request, or "".
	refuse func(form url.Values) string
	// guardedText is what an MCP message must hold to be refused.
	guardedText string
	registered  struct {
		Scope  string
		Method string `json:"token_endpoint_auth_method"`
	}
	authorized url.Values
	redeemed   []url.Values
}

// newSite lays documents over the usual ones, by path. An empty one is not found.
func newSite(t *testing.T, over map[string]string) *site {
	s := &site{fixture: setUp(t), refuse: func(url.Values) string { return "" }}
	documents := map[string]string{
		resourceAt:  `{"resource": "URL/mcp", "authorization_servers": ["URL"], "scopes_supported": ["mcp"]}`,
		oauthAt:     metadataWith(withPKCE),
		"/register": `{"client_id": "made"}`,
		"/token":    `{"access_token": "a", "refresh_token": "r", "expires_in": 1}`,
	}
	maps.Copy(documents, over)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		if s.handle(w, r) {
			return
		}
		if documents[r.URL.Path] == "" {
			http.NotFound(w, r)
		}
		fmt.Fprint(w, strings.ReplaceAll(documents[r.URL.Path], "URL", "http://"+r.Host))
	}))
	t.Cleanup(server.Close)
	s.url, s.address = server.URL, server.URL+"/mcp"
	return s
}

func (s *site) handle(w http.ResponseWriter, r *http.Request) (answered bool) {
	switch r.URL.Path {
	case "/mcp":
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") == "" && strings.Contains(string(body), s.guardedText) {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/for-the-tool"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(body)
		return true
	case "/authorize":
		s.authorized = r.URL.Query()
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=c&state="+r.FormValue("state")+s.answer, http.StatusFound)
		return true
	case "/register":
		_ = json.NewDecoder(r.Body).Decode(&s.registered)
	case "/token":
		_ = r.ParseForm()
		if _, secret, basic := r.BasicAuth(); basic {
			r.PostForm.Set("basic", secret)
		}
		s.redeemed = append(s.redeemed, r.PostForm)
		if code := s.refuse(r.PostForm); code != "" {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error": %q}`, code)
			return true
		}
	}
	return false
}

func (s *site) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// signIn logs in, and expects an error that holds want, or none if that is empty.
func (s *site) signIn(o LoginOptions, want string) {
	s.Helper()
	o.Open = func(address string) { go testserver.Visit(address) } //nolint:errcheck // Login reports a visit that failed
	_, err := Login(s.Context(), s.address, nil, o)
	s.expect(err, want)
}

// connect finds the client of a service with auth of the type oauth.
func (s *site) connect(lenient bool, want string) service.OAuthClient {
	s.Helper()
	p := &Provider{settings: inventory.Credential{Lenient: lenient}, address: s.address, mcp: true}
	c, err := p.describe(s.Context(), service.OAuthClient{RedirectURI: "https://tools.example/oauth/callback"})
	s.expect(err, want)
	return c
}

func (s *site) expect(err error, want string) {
	s.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		s.Fatalf("got the error %v, want %q", err, want)
	}
}

func (s *site) same(get func() string, want string) {
	s.Helper()
	var got string
	if s.with(func() { got = get() }); got != want {
		s.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatIsNoMetadataIsPassedOver(t *testing.T) {
	for _, first := range []string{"<!doctype html><div></div>", `{"error": "no such page"}`, metadataWith(`"issuer": "URL"`)} {
		s := newSite(t, map[string]string{oauthAt: first, openIDAt: metadataWith(withPKCE + `, "scopes_supported": ["offline_access"]`)})
		s.signIn(LoginOptions{}, "")
		s.same(func() string { return s.authorized.Get("scope") }, "mcp offline_access")
		s.connect(false, "")
	}
}

func TestAnIssuerWithoutMetadataHasTheUsualEndpoints(t *testing.T) {
	s := newSite(t, map[string]string{resourceAt: "", oauthAt: ""})
	s.signIn(LoginOptions{}, "")
	s.connect(false, "authorization_url")
}

func TestOddMetadataNeedsTheOptIn(t *testing.T) {
	for _, documents := range []map[string]string{
		{resourceAt: `{"resource": "URL/mcp", "authorization_servers": ["URL/app"]}`},
		{oauthAt: metadataWith(`"issuer": "URL"`)},
	} {
		s := newSite(t, documents)
		s.signIn(LoginOptions{}, "--lenient")
		s.signIn(LoginOptions{Lenient: true}, "")
		s.same(func() string { return s.authorized.Get("code_challenge_method") }, "S256")
		s.signIn(LoginOptions{}, "")
		s.connect(false, "lenient: true")
		s.connect(true, "")
	}
}

func TestLenientStillNeedsSafeAddresses(t *testing.T) {
	s := newSite(t, map[string]string{oauthAt: `{"authorization_endpoint": "file:///a", "token_endpoint": "URL/token"}`})
	s.signIn(LoginOptions{Lenient: true}, "https://")
	s.expect(checkAddresses("http://id.example/token"), "https://")
	s.expect(checkAddresses("https://10.0.0.1/token"), "private")
}

func TestParamsAreSentAndKept(t *testing.T) {
	s := newSite(t, nil)
	params, err := ParseParams([]string{"access_type=offline", "hint=a=b,c", "resource=urn:api"})
	s.expect(err, "")
	for _, o := range []LoginOptions{{Params: params}, {}} {
		s.signIn(o, "")
		s.same(func() string {
			return fmt.Sprint(s.authorized["access_type"], s.authorized["hint"], s.authorized["resource"], s.redeemed[0]["resource"])
		}, "[offline] [a=b,c] [urn:api] [urn:api]")
	}
	s.signIn(LoginOptions{ClientID: "ci", ClientSecret: "s", ClientCredentials: true, Params: map[string]string{"audience": "api"}}, "")
	s.mustPost()
	s.same(func() string { return s.redeemed[3].Get("audience") }, "api")
	for pair, want := range map[string]string{"offline": "name=value", "state=1": "itself", "redirect_uri=x": "--redirect-uri"} {
		_, err := ParseParams([]string{pair})
		s.expect(err, want)
	}
}

func TestAChallengeThatComesOnlyWithACall(t *testing.T) {
	documents := map[string]string{resourceAt: "", "/for-the-tool": `{"resource": "URL/mcp", "authorization_servers": ["URL"], "scopes_supported": ["tool"]}`}
	s := newSite(t, documents)
	s.with(func() { s.guardedText = "tools/call" })
	s.signIn(LoginOptions{}, "")
	s.same(func() string { return fmt.Sprint(s.authorized["scope"]) }, "[tool]")
	if c := s.connect(false, ""); fmt.Sprint(c.Scopes) != "[tool]" {
		t.Errorf("a service asks for %q", c.Scopes)
	}

	s = newSite(t, documents)
	s.with(func() { s.guardedText = "ping" }) // only what post sends
	s.signIn(LoginOptions{}, "does not ask for sign-in")
	s.mustRefuse("toolfab login")
	s.signIn(LoginOptions{}, "")
	s.same(func() string { return s.authorized.Get("scope") }, "tool")
	s.mustPost()
}

func TestTheNamedProviderIsUsed(t *testing.T) {
	provider := newSite(t, map[string]string{"/claim": metadataWith(`"issuer": "https://id.example", "code_challenge_methods_supported": ["S256"]`)})
	s := newSite(t, map[string]string{resourceAt: "", oauthAt: ""})
	s.signIn(LoginOptions{MetadataURL: provider.url + "/missing"}, "authServerMetadataUrl")
	s.signIn(LoginOptions{MetadataURL: provider.url + oauthAt}, "")
	provider.same(func() string { return provider.authorized.Get("resource") }, s.address)

	// A document that only claims an issuer's name does not get its client.
	_, err := storeOf(secret.Key{Name: s.address}).replace(t.Context(), grant{Issuer: "https://id.example", Preset: true, ClientID: "mine", ClientSecret: "secret"})
	s.expect(err, "")
	s.signIn(LoginOptions{MetadataURL: provider.url + "/claim"}, "")
	provider.same(func() string { return provider.authorized.Get("client_id") }, "made")
}

func TestRefreshNamesTheScopesUnlessTheyAreRefused(t *testing.T) {
	for token, want := range map[string]string{``: "mcp", `, "scope": "less"`: "less"} {
		s := newSite(t, map[string]string{"/token": `{"access_token": "a", "refresh_token": "r", "expires_in": 1` + token + `}`})
		s.signIn(LoginOptions{}, "")
		s.mustPost()
		s.with(func() {
			s.refuse = func(form url.Values) string { return map[bool]string{true: "invalid_request"}[form.Has("scope")] }
		})
		s.mustPost()
		s.same(func() (scopes string) {
			for _, form := range s.redeemed {
				scopes += fmt.Sprint(form["scope"])
			}
			return scopes
		}, fmt.Sprintf("[][%s][%[1]s][]", want))
	}
}

func TestRegistrationAsksForAListedMethod(t *testing.T) {
	for listed, want := range map[string]string{
		`"private_key_jwt", "client_secret_post"`: "client_secret_post[s][]",
		`"client_secret_basic"`:                   "client_secret_basic[][s]",
		`"client_secret_post", "none"`:            "none[s][]",
	} {
		s := newSite(t, map[string]string{
			oauthAt:     metadataWith(withPKCE + `, "token_endpoint_auth_methods_supported": [` + listed + `]`),
			"/register": `{"client_id": "made", "client_secret": "s"}`,
		})
		sent := func() string {
			return s.registered.Method + fmt.Sprint(s.redeemed[0]["client_secret"]) + fmt.Sprint(s.redeemed[0]["basic"])
		}
		s.signIn(LoginOptions{}, "")
		s.same(sent, want)
		if c := s.connect(false, ""); c.Basic != strings.Contains(want, "basic") {
			t.Errorf("%s: a service has %+v", listed, c)
		}
		s.same(sent, want)
	}
}

func TestOnlyRegisteredScopesAreAskedFor(t *testing.T) {
	for made, want := range map[string]string{``: "mcp offline_access", `, "scope": "mcp"`: "mcp"} {
		s := newSite(t, map[string]string{
			oauthAt:     metadataWith(withPKCE + `, "scopes_supported": ["mcp", "offline_access"]`),
			"/register": `{"client_id": "made"` + made + `}`,
		})
		s.signIn(LoginOptions{}, "")
		s.same(func() string { return s.registered.Scope + "," + s.authorized.Get("scope") }, "mcp offline_access,"+want)
		if got := strings.Join(s.connect(false, "").Scopes, " "); got != want {
			t.Errorf("a service asks for %q", got)
		}
	}
}

func TestIssIsCheckedBeforeAnErrorIsShown(t *testing.T) {
	s := newSite(t, map[string]string{oauthAt: metadataWith(withPKCE + `, "authorization_response_iss_parameter_supported": true`)})
	for answer, want := range map[string]string{
		"&error=denied&iss=https://other.example": "another server",
		"&error=denied":              "another server",
		"&iss=" + s.url + "/":        "another server",
		"&error=denied&iss=" + s.url: "answered denied",
		"&iss=" + s.url:              "",
	} {
		s.with(func() { s.answer = answer })
		s.signIn(LoginOptions{}, want)
	}
}

func TestOneOfSeveralCredentialsIsRenewed(t *testing.T) {
	f := setUp(t)
	token := &app.ClientCredentials{TokenURL: f.URL + "/token", ClientID: testserver.ClientID, ClientSecret: app.Secret{Value: testserver.ClientSecret}}
	var keys int
	key := app.IntegrationFunc(func(*http.Request) error { keys++; return nil })
	transport := Transport(All(token, key), nil)(http.DefaultTransport)
	for range 2 {
		if err := f.postWith(transport); err != nil {
			t.Fatal(err)
		}
		f.Revoke(true)
	}
	if keys != 3 {
		t.Errorf("the other credential went with %d of 3 requests", keys)
	}
}
