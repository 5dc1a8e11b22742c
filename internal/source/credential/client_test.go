package credential

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

func TestIssuerWithoutRegistrationSaysWhatToDo(t *testing.T) {
	f := setUp(t)
	f.With(func(s *testserver.IssuerState) { s.Strict = true })
	_, err := Login(t.Context(), f.address, nil, LoginOptions{})
	if text := fmt.Sprint(err); !strings.Contains(text, f.URL+"/issuer does not let") || !strings.Contains(text, "--client-id ID --redirect-uri http://") {
		t.Error(err)
	}
}

func TestGivenClientIsAlwaysTheOneUsed(t *testing.T) {
	for _, strict := range []bool{false, true} {
		for _, id := range []string{"mine", "https://app.example/client.json"} {
			f := setUp(t)
			f.With(func(s *testserver.IssuerState) { s.Strict = strict })
			f.login(LoginOptions{ClientID: id})
			f.Revoke(false)
			f.mustPost()
			if got := f.sent("client_id"); !slices.Equal(got, []string{id, id, id}) {
				t.Errorf("strict %v: to authorize, redeem and refresh, %s was sent as %q", strict, id, got)
			}
		}
	}
}

func TestGivenClientDoesNotFollowTheServerToAnotherIssuer(t *testing.T) {
	f := setUp(t)
	if _, err := storeFor(f.address, "").replace(t.Context(), grant{Issuer: "https://old.example", Preset: true, ClientID: testserver.ClientID}); err != nil {
		t.Fatal(err)
	}
	_, err := Login(t.Context(), f.address, nil, LoginOptions{ClientID: testserver.ClientID, ClientSecret: testserver.ClientSecret, ClientCredentials: true})
	if !strings.Contains(fmt.Sprint(err), "toolfab logout") || len(f.sent("client_id")) > 0 {
		t.Error(err)
	}
}

func TestRedirectMustBeOnThisMachine(t *testing.T) {
	for _, address := range []string{"https://localhost:8123/", "http://app.example:8123/", "http://localhost/callback", "8123"} {
		if _, err := listen(address); !strings.Contains(fmt.Sprint(err), "a port on this machine") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestTokenRequestStaysWithItsOrigin(t *testing.T) {
	f := setUp(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other origin got a request") }))
	defer other.Close()
	f.With(func(s *testserver.IssuerState) { s.Moved = other.URL })
	visit := func(address string) { go testserver.Visit(address) } //nolint:errcheck // Login reports a visit that failed
	for _, asClient := range []bool{false, true} {
		_, err := Login(t.Context(), f.address, nil, LoginOptions{ClientID: "mine", ClientSecret: "secret", ClientCredentials: asClient, Open: visit})
		if !strings.Contains(fmt.Sprint(err), "another origin") {
			t.Error(err)
		}
	}
}
