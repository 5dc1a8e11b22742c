package testserver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/oauth2"
)

// The client that is registered in advance.
const (
	ClientID     = "ci"
	ClientSecret = "ci-secret"
)

// An Issuer is an OAuth server that protects /mcp. It approves every sign-in,
// and a refresh token works only once.
type Issuer struct {
	*httptest.Server

	mu sync.Mutex
	// State may be read and changed through [Server.With].
	state   IssuerState
	codes   map[string]url.Values
	access  map[string]string // the scopes of each token
	refresh map[string]string
}

// IssuerState is what a test can steer and observe.
type IssuerState struct {
	// Scope is needed to reach /mcp.
	Scope string
	// Lifetime is that of new access tokens, in seconds.
	Lifetime int
	// Down makes the token endpoint fail.
	Down bool
	// Moved is where the token endpoint redirects to, if it is not empty.
	Moved string
	// Strict is an issuer that lets no client register itself, and takes a
	// secret only by HTTP basic.
	Strict bool
	// Requests are the forms that /authorize and /token have taken.
	Requests []url.Values
}

// NewIssuer starts a server, which the caller must close.
func NewIssuer(protected http.Handler) *Issuer {
	s := &Issuer{state: IssuerState{Lifetime: 3600}, codes: map[string]url.Values{}, access: map[string]string{}, refresh: map[string]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/oauth-protected-resource/mcp", s.document(`{"resource": "URL/mcp", "authorization_servers": ["URL/issuer"]}`))
	mux.HandleFunc("/.well-known/oauth-authorization-server/issuer", s.metadata)
	mux.HandleFunc("/register", s.document(`{"client_id": "registered", "token_endpoint_auth_method": "none"}`))
	mux.HandleFunc("/authorize", s.authorize)
	mux.HandleFunc("/token", s.token)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/mcp") {
			http.NotFound(w, r)
		} else if s.admit(w, r) {
			protected.ServeHTTP(w, r)
		}
	})
	s.Server = httptest.NewUnstartedServer(mux)
	s.Start()
	return s
}

// With runs f while no request does.
func (s *Issuer) With(f func(*IssuerState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(&s.state)
}

// Revoke ends every access token, and with all set every refresh token too.
func (s *Issuer) Revoke(all bool) {
	s.With(func(*IssuerState) {
		clear(s.access)
		if all {
			clear(s.refresh)
		}
	})
}

func (s *Issuer) document(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, strings.ReplaceAll(text, "URL", s.URL))
	}
}

func (s *Issuer) metadata(w http.ResponseWriter, r *http.Request) {
	clients := `"registration_endpoint": "URL/register", "token_endpoint_auth_methods_supported": ["client_secret_post"]`
	s.With(func(state *IssuerState) {
		if state.Strict {
			clients = `"token_endpoint_auth_methods_supported": ["client_secret_basic", "none"]`
		}
	})
	s.document(`{"issuer": "URL/issuer", "authorization_endpoint": "URL/authorize", "token_endpoint": "URL/token",
		"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"], `+clients+`}`)(w, r)
}

func (s *Issuer) admit(w http.ResponseWriter, r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	scopes, known := s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	challenge := fmt.Sprintf(`Bearer resource_metadata="%s/.well-known/oauth-protected-resource/mcp", scope=%q`, s.URL, s.state.Scope)
	switch {
	case !known:
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	case !strings.Contains(scopes, s.state.Scope):
		w.Header().Set("WWW-Authenticate", challenge+`, error="insufficient_scope"`)
		w.WriteHeader(http.StatusForbidden)
	default:
		return true
	}
	return false
}

func (s *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	query, code := r.URL.Query(), rand.Text()
	s.With(func(state *IssuerState) { s.codes[code], state.Requests = query, append(state.Requests, query) })
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusFound)
}

func (s *Issuer) token(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scope, ok := s.redeem(r)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case s.state.Moved != "":
		http.Redirect(w, r, s.state.Moved, http.StatusTemporaryRedirect)
	case s.state.Down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case !ok:
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	default:
		access, refresh := rand.Text(), rand.Text()
		delete(s.refresh, r.FormValue("refresh_token"))
		s.access[access], s.refresh[refresh] = scope, scope
		s.state.Requests = append(s.state.Requests, r.PostForm)
		_ = json.NewEncoder(w).Encode(oauth2.Token{AccessToken: access, RefreshToken: refresh, TokenType: "Bearer", ExpiresIn: int64(s.state.Lifetime)})
	}
}

func (s *Issuer) redeem(r *http.Request) (scope string, ok bool) {
	if _, secret, basic := r.BasicAuth(); basic && secret == "" {
		return "", false // a client with no secret must not claim one
	}
	switch r.FormValue("grant_type") {
	case "authorization_code":
		asked := s.codes[r.FormValue("code")]
		return asked.Get("scope"), asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier"))
	case "client_credentials":
		return r.FormValue("scope"), r.FormValue("client_id") == ClientID && r.FormValue("client_secret") == ClientSecret
	}
	scope, ok = s.refresh[r.FormValue("refresh_token")]
	return scope, ok
}

// Visit does what a browser would with the address of a sign-in.
func Visit(address string) error {
	resp, err := http.Get(address)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
