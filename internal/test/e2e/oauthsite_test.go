package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

// An oauthSite has accounts, and tells each caller whose token they sent: by MCP
// at /mcp, by REST at /me and by GraphQL. A refresh token works only once.
type oauthSite struct {
	*httptest.Server

	mu              sync.Mutex
	codes           map[string]url.Values
	access, refresh map[string]string // the account of each token
	issued          []string
	refreshes       int
	revoked         int
	down            bool
	// metadata is added to the server's.
	metadata string
}

func newOAuthSite(t *testing.T, era string) *oauthSite {
	s := &oauthSite{codes: map[string]url.Values{}, access: map[string]string{}, refresh: map[string]string{}}
	s.metadata = `"issuer": "URL", "code_challenge_methods_supported": ["S256"], "registration_endpoint": "URL/register"`
	server := mcp.NewServer(&mcp.Implementation{Name: "site", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "me", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		h := req.Extra.Header
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "I am " + h.Get("Account") + " by " + h.Get("Authorization")}}}, nil
	})
	mux := http.NewServeMux()
	document := func(path string, text func() string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			s.with(func() { fmt.Fprint(w, strings.ReplaceAll(text(), "URL", s.URL)) })
		})
	}
	document("/.well-known/oauth-protected-resource/mcp", func() string {
		return `{"resource": "URL/mcp", "authorization_servers": ["URL"], "scopes_supported": ["read"]}`
	})
	document("/.well-known/oauth-authorization-server", func() string {
		return `{"authorization_endpoint": "URL/authorize", "token_endpoint": "URL/token", "revocation_endpoint": "URL/revoke", ` + s.metadata + `}`
	})
	document("/register", func() string { return `{"client_id": "registered"}` })
	document("/revoke", func() string { s.revoked++; return "{}" })
	document("/openapi.json", func() string {
		return `{"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "servers": [{"url": "URL"}], "security": [{"o": []}],
			"components": {"securitySchemes": {"o": {"type": "oauth2", "flows": {"authorizationCode": {"authorizationUrl": "/authorize", "tokenUrl": "/token", "scopes": {}}}}}},
			"paths": {"/me": {"get": {"operationId": "me", "responses": {"200": {"description": "who"}}}}}}`
	})
	mux.HandleFunc("/authorize", s.authorize)
	mux.HandleFunc("/token", s.token)
	mux.Handle("/mcp", s.protect(testserver.Handler(server, era == newEra).ServeHTTP))
	mux.Handle("/me", s.protect(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "I am ", r.Header.Get("Account"), " by ", r.Header.Get("Authorization"))
	}))
	mux.Handle("/graphql", s.protect(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "__schema") {
			fmt.Fprint(w, `{"data":{"__schema":{"queryType":{"name":"Query"},"types":[{"kind":"OBJECT","name":"Query","fields":[{"name":"me","args":[],"type":{"kind":"SCALAR","name":"String"}}]}]}}}`)
			return
		}
		fmt.Fprintf(w, `{"data":{"me":"I am %s by %s"}}`, r.Header.Get("Account"), r.Header.Get("Authorization"))
	}))
	s.Server = httptest.NewUnstartedServer(mux)
	s.Start()
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

func (s *oauthSite) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// expire ends every access token.
func (s *oauthSite) expire() { s.with(func() { clear(s.access) }) }

func (s *oauthSite) protect(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var account string
		s.with(func() { account = s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] })
		if account == "" {
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"who are you?"}}`, http.StatusUnauthorized)
			return
		}
		r.Header.Set("Account", account)
		next(w, r)
	}
}

// authorize shows a form that takes the name of an account.
func (s *oauthSite) authorize(w http.ResponseWriter, r *http.Request) {
	query, code := r.URL.Query(), rand.Text()
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, `<form action="%s">`, html.EscapeString(s.URL+r.URL.RequestURI()))
		return
	}
	query.Set("account", r.PostFormValue("secret"))
	s.with(func() { s.codes[code] = query })
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusSeeOther)
}

func (s *oauthSite) token(w http.ResponseWriter, r *http.Request) {
	time.Sleep(50 * time.Millisecond) // for others to race
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if s.down {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	account := s.refresh[r.FormValue("refresh_token")]
	if asked := s.codes[r.FormValue("code")]; asked == nil {
		s.refreshes++
	} else if asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) && asked.Get("resource") == r.FormValue("resource") {
		account = asked.Get("account")
	}
	delete(s.refresh, r.FormValue("refresh_token"))
	delete(s.codes, r.FormValue("code"))
	if account == "" {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	access, refresh := rand.Text(), rand.Text()
	s.access[access], s.refresh[refresh], s.issued = account, account, append(s.issued, access, refresh)
	_ = json.NewEncoder(w).Encode(oauth2.Token{AccessToken: access, RefreshToken: refresh, TokenType: "Bearer", ExpiresIn: 3600})
}

// A person has a browser that knows only links and forms.
type person struct {
	t       *testing.T
	browser *http.Client
	page    string
}

func newPerson(t *testing.T) *person {
	jar, _ := cookiejar.New(nil)
	return &person{t: t, browser: &http.Client{Jar: jar}}
}

func (p *person) show(resp *http.Response, err error) *person {
	p.t.Helper()
	check(p.t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	p.page = html.UnescapeString(string(body))
	return p
}

func (p *person) open(address string) *person { return p.show(p.browser.Get(address)) }

// submit sends the page's form, with a text in its box.
func (p *person) submit(text string) *person {
	p.t.Helper()
	action := regexp.MustCompile(`action="([^"]+)"`).FindStringSubmatch(p.page)
	if action == nil {
		p.t.Fatalf("no form in %s", p.page[max(0, len(p.page)-600):])
	}
	form := url.Values{"secret": {text}}
	if state := regexp.MustCompile(`name="state" value="([^"]+)"`).FindStringSubmatch(p.page); state != nil {
		form.Set("state", state[1])
	}
	return p.show(p.browser.PostForm(action[1], form))
}

// visit opens the page of a service as the user of an agent.
func (a agent) visit(svc string) *person {
	a.t.Helper()
	return newPerson(a.t).open(a.url + "/connect/" + svc).submit(a.headers[1])
}

func (a agent) connectAs(account string) {
	a.t.Helper()
	contains(a.t, a.visit("up").submit("").submit(account).page, "Connected to up")
}
