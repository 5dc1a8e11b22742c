package app_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/tool"
)

const secret = "s3cr3t/+&v"

func credentials(r *http.Request) string {
	_, password, _ := r.BasicAuth()
	return strings.Join(strings.Fields(fmt.Sprintln(r.Header.Get("Authorization"), r.Header.Get("X-Key"), r.URL.RawQuery, password)), " ")
}

func TestCredentialsAreSentAndGoNoFurther(t *testing.T) {
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, credentials(r), r.URL.Query().Get("key"), strings.Count(r.Referer(), "s3cr3t"))
	})
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case "/away":
			http.Redirect(w, r, elsewhere, http.StatusFound)
		case "/twice":
			http.Redirect(w, r, "/repeat?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
		case "/repeat":
			http.Redirect(w, r, elsewhere+"?z=%7e&"+r.URL.RawQuery, http.StatusTemporaryRedirect)
		case "/refuse":
			w.WriteHeader(http.StatusForbidden)
			quoted, _ := json.Marshal(credentials(r))
			fmt.Fprint(w, credentials(r), string(quoted))
		case "/drop":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, credentials(r))
		}
	})
	key := app.Secret{Value: secret}
	for want, api := range map[string]*app.API{
		"Bearer " + secret:                 {Integration: app.APIKey{Key: key}},
		"Token " + secret:                  {Integration: app.APIKey{Key: key, Header: "X-Key", Prefix: "Token "}},
		"key=" + url.QueryEscape(secret):   {Integration: app.APIKey{Key: key, Query: "key"}},
		"Basic dTpzM2NyM3QvKyZ2 " + secret: {Integration: app.Basic{Username: "u", Password: key}},
		secret:                             {Header: http.Header{"x-key": {secret}}},
	} {
		api.BaseURL, api.Retries = base, -1
		var got string
		if err := api.Get(t.Context(), "/moved", &got); err != nil || got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
		if err := api.Get(t.Context(), "/away", &got, app.Header("X-Key", "own")); err != nil || got != "0" {
			t.Errorf("another origin got %q, %v", got, err)
		}
		if err := api.Get(t.Context(), "/twice?page=2", &got); err != nil || got != "z=%7e&page=20" {
			t.Errorf("after a redirect that repeats the query, another origin got %q, %v", got, err)
		}
		for _, path := range []string{"/refuse", "/drop"} {
			if err := api.Get(t.Context(), path, nil); err == nil || strings.Contains(err.Error(), "s3cr3t") || strings.Contains(err.Error(), "dTpz") {
				t.Errorf("got %v", err)
			}
		}
	}
}

func TestACredentialForEachUser(t *testing.T) {
	t.Setenv("WEB_KEY", "shared")
	t.Setenv("WEB_KEY__U1", "first")
	api := &app.API{
		BaseURL:     serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, credentials(r)) }),
		Integration: app.APIKey{Key: app.Secret{Name: "WEB_KEY", Value: "shared", PerUser: true, Help: "Keys are under Settings."}},
	}
	for user, want := range map[string]string{
		"u1": "Bearer first",
		"U1": `the credential WEB_KEY is missing for user "U1": set the environment variable WEB_KEY___551. Keys are under Settings.`,
		"":   "the credential WEB_KEY is missing: each user has their own, so the caller must sign in. Keys are under Settings.",
	} {
		var got string
		err := api.Get(tool.WithCaller(t.Context(), tool.Caller{User: user}), "/", &got)
		if missing, ok := errors.AsType[*app.MissingCredentialError](err); ok {
			got = missing.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, %v", user, got, err)
		}
	}
}

// An issuer is a token endpoint with single-use refresh tokens, and an API that
// takes only its newest access token.
type issuer struct {
	mu        sync.Mutex
	issued    int
	revoked   bool
	challenge string
}

func (s *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path != "/token" {
		if s.revoked || r.Header.Get("Authorization") != fmt.Sprint("Bearer access", s.issued) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return
	}
	_, password, _ := r.BasicAuth()
	granted := map[string]bool{
		"authorization_code": oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.challenge,
		"refresh_token":      r.FormValue("refresh_token") == fmt.Sprint("refresh", s.issued),
		"client_credentials": password == url.QueryEscape(secret),
	}[r.FormValue("grant_type")]
	if w.Header().Set("Content-Type", "application/json"); !granted {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.Form.Encode())
		return
	}
	s.issued, s.revoked = s.issued+1, false
	fmt.Fprintf(w, `{"access_token":"access%d","refresh_token":"refresh%[1]d","expires_in":3600}`, s.issued)
}

// burst makes calls at once, and checks how many tokens there have been by then.
func (s *issuer) burst(t *testing.T, issued int, apis ...*app.API) {
	t.Helper()
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			if err := apis[i%len(apis)].Post(t.Context(), "/", nil, app.JSON(i)); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); s.issued != issued {
		t.Errorf("%d tokens were issued, want %d", s.issued, issued)
	}
}

func TestOAuth2RefreshesInAStoreWithNoLock(t *testing.T) {
	s := new(issuer)
	base := serve(t, s.ServeHTTP)
	o := &app.OAuth2{Config: oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: base + "/token"}}, Token: app.Secret{Name: "T", Store: new(app.MemoryStore)}}
	if err := o.SetToken(t.Context(), &oauth2.Token{RefreshToken: "refresh0"}); err != nil {
		t.Fatal(err)
	}
	s.burst(t, 1, &app.API{BaseURL: base, Integration: o})
}

func TestOAuth2(t *testing.T) {
	s := new(issuer)
	base, store := serve(t, s.ServeHTTP), app.FileStore{Path: filepath.Join(t.TempDir(), "tokens.json")}
	program := func() (*app.OAuth2, *app.API) {
		o := &app.OAuth2{Config: oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: base + "/token"}}, Token: app.Secret{Name: "T", Store: store}}
		return o, &app.API{BaseURL: base, Integration: o}
	}
	o, api := program()
	_, second := program()
	if err := api.Get(t.Context(), "/", nil); err == nil || !strings.Contains(err.Error(), "sign in to the app first") {
		t.Errorf("got %v", err)
	}

	consent, finish := o.Login()
	page, _ := url.Parse(consent)
	s.challenge = page.Query().Get("code_challenge")
	if finish(t.Context(), url.Values{"code": {"c"}, "state": {"other"}}) == nil {
		t.Error("a wrong state was accepted")
	}
	if err := finish(t.Context(), url.Values{"code": {"c"}, "state": page.Query()["state"]}); err != nil {
		t.Fatal(err)
	}
	s.burst(t, 1, api, second)
	s.revoked = true
	s.burst(t, 2, api, second)

	expire := func(refreshToken string) {
		if err := o.SetToken(t.Context(), &oauth2.Token{AccessToken: "access2", RefreshToken: refreshToken, Expiry: time.Unix(1, 0)}); err != nil {
			t.Fatal(err)
		}
	}
	expire("refresh2")
	s.burst(t, 3, api, second)
	expire("spent")
	if err := api.Get(t.Context(), "/", nil); err == nil || !strings.Contains(err.Error(), "sign in to the app again") {
		t.Errorf("got %v", err)
	}
}

func TestClientCredentials(t *testing.T) {
	s := new(issuer)
	api := &app.API{BaseURL: serve(t, s.ServeHTTP)}
	api.Integration = &app.ClientCredentials{TokenURL: api.BaseURL + "/token", ClientID: "id", ClientSecret: app.Secret{Value: secret}}
	s.burst(t, 1, api)
	s.revoked = true
	s.burst(t, 2, api)

	api.Integration = &app.ClientCredentials{TokenURL: api.BaseURL + "/token", ClientID: "id", ClientSecret: app.Secret{Value: "mistyped"}}
	if err := api.Get(t.Context(), "/", nil); err == nil || !strings.Contains(err.Error(), `400 "invalid_grant"`) || strings.Contains(err.Error(), "mistyped") {
		t.Errorf("got %v", err)
	}
}
