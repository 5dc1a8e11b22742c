// Package sso makes the gateway its clients' OAuth authorization server. People
// sign in at an OpenID Connect provider, of which the gateway is one client.
//
// A login is a record in the broker. Its code, its refresh tokens and a
// browser's cookie are sealed tickets that name it. An access token is sealed
// too, and holds all that a request needs.
package sso

import (
	"crypto/sha256"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
)

const (
	metadataPath  = "/.well-known/oauth-authorization-server"
	authorizePath = "/oauth/authorize"
	tokenPath     = "/oauth/token"
	registerPath  = "/oauth/register"
	revokePath    = "/oauth/revoke"
	// LoginPath signs a browser in, and sends it to the console.
	LoginPath  = "/oauth/login"
	logoutPath = "/oauth/logout"

	maxBody = 32 << 10
)

// A Config is what a [Server] is made of.
type Config struct {
	Auth   *auth.Authenticator
	Site   *browser.Site
	Store  *Store
	Tokens *auth.Tokens
	Log    *slog.Logger
}

// A Server follows the settings in force, and answers 404 while they have no
// sso. It is safe for concurrent use.
type Server struct {
	Config
	provider  provider
	documents *documents

	consents *browser.Flow[request]
	signIns  *browser.Flow[signIn]
	pastes   *browser.Flow[string]

	mu     sync.RWMutex
	opened map[[sha256.Size]byte]*openedAccess
}

// New makes a server, and adds its flows to the site.
func New(config Config) *Server {
	s := &Server{Config: config, documents: newDocuments()}
	s.consents = browser.NewFlow[request](s.Site, "consent", nil)
	s.signIns = browser.NewFlow(s.Site, "signin", s.finishSignIn)
	s.pastes = browser.NewFlow[string](s.Site, "paste", nil)
	return s
}

func (s *Server) settings() *inventory.SSO { return s.Auth.Settings().Auth.SSO }

// Routes are those that need no sign-in, by pattern.
func (s *Server) Routes() map[string]http.HandlerFunc {
	routes := map[string]http.HandlerFunc{"POST " + LoginPath: s.takePastedToken}
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request, *inventory.SSO){
		"GET " + metadataPath:       s.serveMetadata,
		"GET " + metadataPath + "/": s.serveMetadata,
		"GET " + authorizePath:      s.askConsent,
		"POST " + authorizePath:     s.takeConsent,
		"POST " + tokenPath:         s.serveToken,
		"POST " + registerPath:      s.serveRegistration,
		"POST " + revokePath:        s.serveRevocation,
		"GET " + LoginPath:          s.serveLogin,
		"POST " + logoutPath:        s.serveLogout,
	} {
		routes[pattern] = func(w http.ResponseWriter, r *http.Request) {
			if settings := s.settings(); settings != nil {
				r.Body = http.MaxBytesReader(w, r.Body, maxBody)
				serve(w, r, settings)
			} else {
				http.NotFound(w, r)
			}
		}
	}
	return routes
}

// serveMetadata follows RFC 8414, which puts the issuer's own path last.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	root := s.Site.Root(r)
	u, err := url.Parse(root)
	if path := strings.TrimPrefix(r.URL.Path, metadataPath); err != nil || path != "" && path != u.Path {
		http.NotFound(w, r)
		return
	}
	httpjson.Write(w, rawjson.Marshal(struct {
		Issuer        string   `json:"issuer"`
		Authorization string   `json:"authorization_endpoint"`
		Token         string   `json:"token_endpoint"`
		Registration  string   `json:"registration_endpoint"`
		Revocation    string   `json:"revocation_endpoint"`
		Responses     []string `json:"response_types_supported"`
		Grants        []string `json:"grant_types_supported"`
		Challenges    []string `json:"code_challenge_methods_supported"`
		TokenAuth     []string `json:"token_endpoint_auth_methods_supported"`
		RevokeAuth    []string `json:"revocation_endpoint_auth_methods_supported"`
		NamesIssuer   bool     `json:"authorization_response_iss_parameter_supported"`
		Documents     bool     `json:"client_id_metadata_document_supported"`
	}{
		root, root + authorizePath, root + tokenPath, root + registerPath, root + revokePath,
		[]string{"code"}, grantTypes(), []string{"S256"}, authMethods(), authMethods(), true, settings.ClientDocuments,
	}))
}

func grantTypes() []string  { return []string{"authorization_code", "refresh_token"} }
func authMethods() []string { return []string{"none", "client_secret_post", "client_secret_basic"} }

// unavailable is the answer to a program when the broker has failed.
func (s *Server) unavailable(r *http.Request, err error) *httpjson.Failure {
	s.Auth.Warn(r.Context(), "a sign-in request failed", slog.String("route", r.Pattern), slog.Any("error", err))
	return httpjson.Fail(http.StatusServiceUnavailable, "temporarily_unavailable", "the gateway cannot reach its broker: try again in a moment")
}

func badRequest(code, format string, args ...any) *httpjson.Failure {
	return httpjson.Fail(http.StatusBadRequest, code, format, args...)
}
