package accounts

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

func TestRefreshNamesTheGrantedScopes(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "asked for [%s]", "scope": "read"}`, r.FormValue("scope"))
	}))
	defer issuer.Close()
	g := &grant{Client: service.OAuthClient{ID: "c", TokenURL: issuer.URL, Scopes: []string{"read", "write"}}}
	for _, step := range [][2]string{{"authorization_code", "asked for []"}, {"refresh_token", "asked for [read]"}} {
		if err := g.fetch(t.Context(), url.Values{"grant_type": {step[0]}}); err != nil || g.Access != step[1] {
			t.Errorf("%s: %q, %v", step[0], g.Access, err)
		}
	}
}
