package auth

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// MetadataPath is where RFC 9728 has a resource's metadata. The resource's own
// path may follow it.
const MetadataPath = "/.well-known/oauth-protected-resource"

const realm = `Bearer realm="toolfab"`

// authenticate names a request's sender. Only its Authorization header counts:
// a token in a URL would end up in logs.
func (a *Authenticator) authenticate(r *http.Request) (service.Caller, error) {
	return a.identify(r.Context(), bearerOf(r), audienceSuffix(r))
}

func bearerOf(r *http.Request) string {
	if values := r.Header["Authorization"]; len(values) == 1 {
		if scheme, bearer, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(bearer)
		}
	}
	return ""
}

// audienceSuffix lets a token that was issued for /mcp/<service> work there alone.
func audienceSuffix(r *http.Request) string {
	if suffix, ok := strings.CutPrefix(r.URL.Path, "/mcp"); ok {
		return suffix
	}
	return ""
}

// SignIn names a request's sender, or answers it with a refusal. It ties the
// context of a stream to its token, so that deleting the token ends the stream.
func (a *Authenticator) SignIn(w http.ResponseWriter, r *http.Request) (service.Caller, bool) {
	caller, err := a.authenticate(r)
	if err != nil {
		a.refuse(w, r, err)
		return service.Caller{}, false
	}
	if caller.User != "" && (r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen") {
		*r = *r.WithContext(a.while(r.Context(), bearerOf(r), audienceSuffix(r)))
	}
	return caller, true
}

func (a *Authenticator) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if !IsRefusal(err) {
		if r.Context().Err() == nil {
			a.log.Error("cannot check a token", "error", err)
		}
		w.Header().Set("Retry-After", "2")
		httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "the token cannot be checked just now: the gateway's log says why").Write(w)
		return
	}
	code, challenge := "unauthorized", realm
	if !errors.Is(err, ErrNoToken) {
		code = "invalid_token"
		challenge += fmt.Sprintf(`, error="invalid_token", error_description=%q`, err)
	}
	if s := a.settings.Load(); s.Auth.OIDC != nil {
		path := "/mcp"
		if strings.HasPrefix(r.URL.Path, path) {
			path = r.URL.EscapedPath()
		}
		challenge += fmt.Sprintf(`, resource_metadata=%q`, s.RootFor(r)+MetadataPath+path)
		if scopes := s.Auth.OIDC.Scopes; len(scopes) > 0 {
			challenge += fmt.Sprintf(`, scope=%q`, strings.Join(scopes, " "))
		}
	}
	w.Header().Set("WWW-Authenticate", challenge)
	httpjson.Fail(http.StatusUnauthorized, code, "%v", err).Write(w)
}

// ServeMetadata answers at [MetadataPath] and below, if OIDC is on.
func (a *Authenticator) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	s, path := a.settings.Load(), strings.TrimPrefix(r.URL.EscapedPath(), MetadataPath)
	if s.Auth.OIDC == nil || path != "" && path != "/mcp" && !strings.HasPrefix(path, "/mcp/") {
		http.NotFound(w, r)
		return
	}
	if path == "" {
		path = "/mcp"
	}
	httpjson.Write(w, rawjson.Marshal(struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{s.RootFor(r) + path, []string{s.Auth.OIDC.Issuer}, []string{"header"}, s.Auth.OIDC.Scopes}))
}
