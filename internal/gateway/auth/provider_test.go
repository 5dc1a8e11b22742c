package auth

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/inventory"
)

func TestOIDCWithRFC8414AudienceClaimAndRequire(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/.well-known/oauth-authorization-server/pool" && r.URL.Path != "/keys" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"issuer":"http://%[1]s/pool/","jwks_uri":"http://%[1]s/keys","keys":[%s]}`, r.Host, rawjson.Marshal(jose.JSONWebKey{Key: public}))
	}))
	defer provider.Close()
	settings := inventory.Auth{OIDC: &inventory.OIDC{
		Provider: inventory.Provider{Issuer: provider.URL + "/pool", UserClaim: "sub"}, Audience: []string{"one", "two"}, AudienceClaim: "client_id",
		Requirement: inventory.Requirement{Condition: must(new(condition.Compiler).Compile(`"mcp" in user.claims.scp.split(" ")`))},
	}}
	a := New(inventory.Gateway{Auth: settings}, nil, slog.New(slog.DiscardHandler))
	w := httptest.NewRecorder()
	if a.ServeMetadata(w, httptest.NewRequest(http.MethodGet, MetadataPath, nil)); !strings.Contains(w.Body.String(), `/pool/"]`) {
		t.Errorf("the issuer is not spelled as the provider does: %s", w.Body)
	}
	for more, want := range map[string]string{
		`"client_id":"two","scp":"a mcp"`:             "ann[]",
		`"client_id":"three","aud":"one","scp":"mcp"`: "another audience",
		`"client_id":"one","scp":"mail"`:              "does not meet",
		`"client_id":"one"`:                           "does not meet",
	} {
		claims := fmt.Sprintf(`{"iss":"%s/pool/","exp":9999999999,"sub":"ann",%s}`, provider.URL, more)
		if got := signIn(a, "/mcp", sign(t, jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, claims)); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", more, got)
		}
	}
	if faults, warnings := CheckProviders(t.Context(), settings); faults != nil || warnings != nil {
		t.Error(faults, warnings)
	}
	settings.OIDC.Issuer += "s"
	if faults, _ := CheckProviders(t.Context(), settings); !strings.Contains(fmt.Sprint(faults), "status 404") {
		t.Errorf("a wrong issuer gave %v", faults)
	}
}
