package auth

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/inventory"
)

func sign(t *testing.T, key jose.SigningKey, claims string) string {
	signer, err := jose.NewSigner(key, nil)
	if err != nil {
		t.Fatal(err)
	}
	signed, err := signer.Sign([]byte(claims))
	if err != nil {
		t.Fatal(err)
	}
	token, _ := signed.CompactSerialize()
	return token
}

func withProvider(t *testing.T) (*Authenticator, *httptest.Server, ed25519.PrivateKey) {
	public, private, _ := ed25519.GenerateKey(nil)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, _ := json.Marshal(jose.JSONWebKey{Key: public})
		fmt.Fprintf(w, `{"issuer":"http://%[1]s","jwks_uri":"http://%[1]s/keys","keys":[{"kty":"new"},%s]}`, r.Host, key)
	}))
	t.Cleanup(provider.Close)
	oidc := &inventory.OIDC{Provider: inventory.Provider{Issuer: provider.URL, UserClaim: "email", GroupsClaim: "realm.roles"}, Audience: []string{"https://gw.example/mcp"}, Scopes: []string{"mcp"}}
	return New(inventory.Gateway{PublicURL: "https://gw.example/", Auth: inventory.Auth{OIDC: oidc}}, nil, slog.New(slog.DiscardHandler)), provider, private
}

func signIn(a *Authenticator, path, bearer string) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("Authorization", "bearer "+bearer)
	if caller, ok := a.SignIn(w, r); ok {
		return fmt.Sprint(caller.User, caller.Groups)
	}
	return fmt.Sprint(w.Code, " ", w.Header().Get("WWW-Authenticate"))
}

func TestOIDC(t *testing.T) {
	a, provider, private := withProvider(t)
	key := jose.SigningKey{Algorithm: jose.EdDSA, Key: private}
	claims := fmt.Sprintf(`{"iss":%q,"aud":"https://gw.example/mcp","exp":%d,"email":"alice","realm":{"roles":["ops"]}}`, provider.URL, time.Now().Unix()+600)
	changed := func(old, replacement string) string {
		return sign(t, key, strings.Replace(claims, old, replacement, 1))
	}
	_, stranger, _ := ed25519.GenerateKey(nil)
	for bearer, want := range map[string]string{
		sign(t, key, claims):                                                               "alice[ops]",
		changed(`["ops"]`, `"one"`):                                                        "alice[one]",
		changed("/mcp", "/mcp/net"):                                                        "alice[ops]",
		changed("/mcp", "/mcp/pets"):                                                       "another audience",
		changed("http:", "https:"):                                                         "another issuer",
		changed(`"exp":`, `"exp":-`):                                                       `401 Bearer realm="toolfab", error="invalid_token", error_description="the token has expired"`,
		changed(`"exp"`, `"x"`):                                                            "expired",
		changed(`"email"`, `"nbf":9999999999,"email"`):                                     "not valid yet",
		changed(`"email"`, `"email_verified":false,"email"`):                               "names its user",
		changed(`"email"`, `"email":"root","email"`):                                       "malformed",
		sign(t, jose.SigningKey{Algorithm: jose.EdDSA, Key: stranger}, claims):             "not signed by a key of the issuer",
		sign(t, jose.SigningKey{Algorithm: jose.HS256, Key: []byte(private[32:])}, claims): "public-key signature",
		"": `401 Bearer realm="toolfab", resource_metadata="https://gw.example/.well-known/oauth-protected-resource/mcp/net", scope="mcp"`,
	} {
		if got := signIn(a, "/mcp/net", bearer); !strings.Contains(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	w := httptest.NewRecorder()
	a.ServeMetadata(w, httptest.NewRequest(http.MethodGet, MetadataPath+"/mcp/net", nil))
	if want := `{"resource":"https://gw.example/mcp/net","authorization_servers":["` + provider.URL; !strings.HasPrefix(w.Body.String(), want) {
		t.Errorf("got %s", w.Body)
	}
}

func TestProviderAwayIsNotTheCallersFault(t *testing.T) {
	a, provider, private := withProvider(t)
	provider.Close()
	if got := signIn(a, "/mcp", sign(t, jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, "{}")); got != "503 " {
		t.Errorf("got %s", got)
	}
}

func TestCheckExposure(t *testing.T) {
	for address, open := range map[string]bool{"127.0.0.1:1": false, "[::1]:1": false, "localhost:1": false, ":1": true, "0.0.0.0:1": true, "gw.example:1": true} {
		if (CheckExposure(address, inventory.Auth{}) != nil) != open {
			t.Errorf("%s is misjudged", address)
		}
		if CheckExposure(address, inventory.Auth{Tokens: true}) != nil || CheckExposure(address, inventory.Auth{AllowAnonymous: true}) != nil {
			t.Errorf("%s is refused despite the settings", address)
		}
	}
}

func TestTokenWhoseGroupsWereLeftOut(t *testing.T) {
	a, provider, private := withProvider(t)
	var log strings.Builder
	a.log.log = slog.New(slog.NewTextHandler(&log, nil))
	token := func(more string) string {
		return sign(t, jose.SigningKey{Algorithm: jose.EdDSA, Key: private},
			fmt.Sprintf(`{"iss":%q,"aud":"https://gw.example/mcp","exp":9999999999,"email":"alice"%s}`, provider.URL, more))
	}
	cases := map[string]string{
		`,"realm":{"roles":{"interns":1}}`:        "not a list of names",
		`,"realm":{"roles":[{"name":"interns"}]}`: "not a list of names",
		`,"realm":{"roles":{ }}`:                  "alice[]",
		`,"hasgroups":true`:                       "left the user's groups out",
		`,"_claim_names":{"realm":"src1"}`:        "left the user's groups out",
		`,"_claim_names":{"address":"src1"}`:      "alice[]",
		`,"hasgroups":true,"realm":{"roles":[]}`:  "alice[]",
		"":                                        "alice[]",
	}
	for more := range cases {
		if got := signIn(a, "/mcp", token(more)); got != "alice[]" || log.Len() > 0 {
			t.Errorf("with no rule about groups, %s gave %s and logged %s", more, got, &log)
		}
	}
	settings := a.settings.Load().Gateway
	settings.Tools.RateLimits = []inventory.RateLimit{{Scope: inventory.Scope{Groups: []string{"interns"}}}}
	a.Reload(settings)
	for more, want := range cases {
		if got := signIn(a, "/mcp", token(more)); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", more, got)
		}
	}
	if strings.Count(log.String(), "no groups claim") != 1 {
		t.Errorf("logged %s", &log)
	}
}

func TestRefusalsAreLoggedSparingly(t *testing.T) {
	a, _, _ := withProvider(t)
	var log strings.Builder
	a.log.log = slog.New(slog.NewTextHandler(&log, nil))
	for range 100 {
		signIn(a, "/mcp/hunter2", "hunter2")
	}
	signIn(a, "/mcp", "")
	got := log.String()
	if n := strings.Count(got, "not a JWT"); n < logBurst || n > 2*logBurst || !strings.Contains(got, "sign-in is required") || strings.Contains(got, "hunter2") {
		t.Errorf("logged %s", got)
	}
}
