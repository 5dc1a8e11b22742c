package credential

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zalando/go-keyring"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

// A fixture is a protected server that echoes, and a user with no logins.
type fixture struct {
	*testing.T
	*testserver.Issuer
	address string
}

func setUp(t *testing.T) fixture {
	keyring.MockInit()
	t.Setenv("TOOLFAB_KEYRING", "off")
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "AppData", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	s := testserver.NewIssuer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	t.Cleanup(s.Close)
	return fixture{t, s, s.URL + "/mcp"}
}

// post makes one request as a new process would.
func (f fixture) post() error {
	return f.postWith(LoginTransport(f.address, "", "")(http.DefaultTransport))
}

func (f fixture) postWith(transport http.RoundTripper) error {
	resp, err := (&http.Client{Transport: transport}).Post(f.address, "text/plain", strings.NewReader("ping"))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "ping" {
		return errors.New("got " + resp.Status + " " + string(body))
	}
	return nil
}

func (f fixture) mustPost() {
	f.Helper()
	if err := f.post(); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) mustRefuse(want string) {
	f.Helper()
	_ = f.refusal(want)
}

func (f fixture) refusal(want string) *SignInError {
	f.Helper()
	err := f.post()
	refusal, ok := errors.AsType[*SignInError](err)
	if !ok || !strings.Contains(err.Error(), want) {
		f.Fatalf("got %v, want a refusal with %q", err, want)
	}
	return refusal
}

func (f fixture) login(o LoginOptions) string {
	f.Helper()
	if o.Open == nil {
		o.Open = func(address string) { go testserver.Visit(address) } //nolint:errcheck // Login reports a visit that failed
	}
	place, err := Login(f.Context(), f.address, f.refusal("toolfab login "+canonical(f.address)), o)
	if err != nil {
		f.Fatal(err)
	}
	return place
}

// sent lists one parameter of every request to the issuer.
func (f fixture) sent(name string) (values []string) {
	f.With(func(s *testserver.IssuerState) {
		for _, form := range s.Requests {
			values = append(values, form.Get(name))
		}
	})
	return values
}

func TestLoginIsStoredInAPrivateFileUntilLogout(t *testing.T) {
	f := setUp(t)
	info, err := os.Stat(f.login(LoginOptions{}))
	if err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("the file: %v, %v", info, err)
	}
	f.mustPost()
	other := f
	other.address += "/other"
	other.mustRefuse("asks you to sign in")
	if had, err := Logout(t.Context(), f.address, ""); !had || err != nil {
		t.Fatalf("Logout = %v, %v", had, err)
	}
	f.mustRefuse("asks you to sign in")
}

func TestLoginPrefersTheKeyring(t *testing.T) {
	f := setUp(t)
	t.Setenv("TOOLFAB_KEYRING", "")
	place := f.login(LoginOptions{})
	if data, _ := os.ReadFile(storeFor(f.address, "").path); place != "the keyring" || bytes.Contains(data, []byte("token")) {
		t.Errorf("stored in %s, with the file %s", place, data)
	}
	f.mustPost()
	if _, err := Logout(t.Context(), f.address, ""); err != nil {
		t.Fatal(err)
	}
	if _, err := keyring.Get("toolfab-login", url.PathEscape(f.address)); !errors.Is(err, keyring.ErrNotFound) {
		t.Errorf("after logout the keyring gives %v", err)
	}
	keyring.MockInitWithError(errors.New("no keyring here"))
	if place := f.login(LoginOptions{}); place != storeFor(f.address, "").path {
		t.Errorf("with no keyring, stored in %s", place)
	}
}

func TestRacingRefreshesSpendTheTokenOnce(t *testing.T) {
	f := setUp(t)
	f.With(func(s *testserver.IssuerState) { s.Lifetime = 1 })
	f.login(LoginOptions{})
	f.With(func(s *testserver.IssuerState) { s.Lifetime = 3600 })
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if err := f.post(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got := f.sent("grant_type"); !slices.Equal(got, []string{"", "authorization_code", "refresh_token"}) {
		t.Errorf("grants: %q", got)
	}
	if got := slices.Compact(f.sent("resource")); !slices.Equal(got, []string{f.address}) {
		t.Errorf("resources: %q", got)
	}
}

func TestLoginOutlastsAnOutageButNotRevocation(t *testing.T) {
	f := setUp(t)
	running := LoginTransport(f.address, "", "")(http.DefaultTransport)
	if f.postWith(running) == nil {
		t.Fatal("no login was needed")
	}
	f.login(LoginOptions{})
	f.Revoke(false)
	f.With(func(s *testserver.IssuerState) { s.Down = true })
	if err := f.postWith(running); err == nil || !strings.Contains(err.Error(), "kept for the next try") {
		t.Fatalf("during the outage: %v", err)
	}
	f.With(func(s *testserver.IssuerState) { s.Down = false })
	if err := f.postWith(running); err != nil {
		t.Fatal(err)
	}
	f.Revoke(true)
	f.mustRefuse("expired or was revoked")
}

func TestWiderScopeKeepsTheOldScopesClientAndRedirect(t *testing.T) {
	f := setUp(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	redirect := "http://localhost:" + strconv.Itoa(free.Addr().(*net.TCPAddr).Port) + "/oauth/back"
	free.Close()
	f.With(func(s *testserver.IssuerState) { s.Scope = "read" })
	f.login(LoginOptions{ClientID: "preset", RedirectURI: redirect, NoResource: true})
	f.With(func(s *testserver.IssuerState) { s.Scope = "write" })
	f.mustRefuse("--scope write")
	f.login(LoginOptions{})
	f.mustPost()
	for name, want := range map[string]string{"client_id": "preset", "resource": "", "redirect_uri": redirect} {
		if got := slices.Compact(f.sent(name)); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: %q", name, got)
		}
	}
	if got := strings.Fields(f.sent("scope")[2]); !slices.Contains(got, "read") {
		t.Errorf("the second sign-in asked for %q", got)
	}
}

func TestClientCredentialsRenewThemselves(t *testing.T) {
	f := setUp(t)
	o := LoginOptions{ClientID: testserver.ClientID, ClientSecret: "wrong", ClientCredentials: true}
	if _, err := Login(t.Context(), f.address, nil, o); !errors.Is(err, errRevoked) {
		t.Errorf("with a wrong secret: %v", err)
	}
	o.ClientSecret = testserver.ClientSecret
	f.login(o)
	f.Revoke(true)
	f.mustPost()
}

func TestPastedAddressAndStrayCallbacks(t *testing.T) {
	f := setUp(t)
	f.address += "/?team=7" // the metadata names it without the slash and the query
	pasted := make(chan string, 1)
	f.login(LoginOptions{Pasted: pasted, Open: func(address string) {
		req, _ := http.NewRequest(http.MethodGet, address, nil)
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if err := testserver.Visit(req.URL.Query().Get("redirect_uri") + "?code=stray&state=stray"); err != nil {
			t.Error(err)
		}
		pasted <- resp.Header.Get("Location")
	}})
	f.mustPost()
}

func TestMetadataForAnotherResourceIsRefused(t *testing.T) {
	f := setUp(t)
	_, err := Login(t.Context(), f.URL+"/mcp2", f.refusal(""), LoginOptions{})
	if err == nil || !strings.Contains(err.Error(), "not for this address") {
		t.Errorf("got %v", err)
	}
}

func TestServerCannotPointAtAnotherPlainOrigin(t *testing.T) {
	f := setUp(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other origin got a request") }))
	defer other.Close()
	refusal := &SignInError{Challenge: []string{`Bearer resource_metadata="` + other.URL + `/x"`}}
	if r, err := describe(t.Context(), newClient(), f.address, refusal); err != nil || !strings.HasPrefix(r.foundAt, f.URL) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestPresetClientStaysWithTheIssuerFirstNamed(t *testing.T) {
	f := setUp(t)
	var reads atomic.Int32
	fickle := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issuer := "http://" + r.Host
		if reads.Add(1) > 1 {
			issuer = f.URL + "/issuer"
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"resource": "http://%s/mcp", "authorization_servers": [%q]}`, r.Host, issuer)
	}))
	defer fickle.Close()
	visit := func(address string) { go testserver.Visit(address) } //nolint:errcheck // the issuer counts visits
	_, err := Login(t.Context(), fickle.URL+"/mcp", nil, LoginOptions{ClientID: "mine", ClientSecret: "secret", Open: visit})
	if sent := f.sent("client_id"); len(sent) > 0 || err == nil || !strings.Contains(err.Error(), "does not match") {
		t.Errorf("the other issuer got %q, and the error is %v", sent, err)
	}
}

func TestStoredFormat(t *testing.T) {
	setUp(t)
	s := storeFor("https://MCP.example/mcp/", "")
	data, err := os.ReadFile("testdata/login-v1.json")
	if err := errors.Join(err, textfile.Replace(s.path, data, false)); err != nil {
		t.Fatal(err)
	}
	if g, err := s.load(t.Context()); err != nil || !bytes.Contains(data, rawjson.Marshal(g)) {
		t.Errorf("got %+v, %v", g, err)
	}
	if err := textfile.Replace(s.path, []byte(`{"version":2,"server":{}}`), false); err != nil {
		t.Fatal(err)
	}
	if _, err := s.load(t.Context()); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("a newer version gives %v", err)
	}
}

func TestACancelledRefreshIsStillSavedForItsUserAlone(t *testing.T) {
	f := setUp(t)
	t.Setenv("TOOLFAB_KEYRING", "")
	shared := storeFor(f.address, "")
	own := storeOf(secret.Key{Name: shared.key.Name, User: "ann"})
	if _, err := shared.replace(t.Context(), grant{AccessToken: "shared"}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := secret.Refresh(ctx, logins{}, own.key, "", func(ctx context.Context, g *grant) error {
		cancel()
		g.AccessToken = "new"
		return ctx.Err()
	})
	for s, want := range map[store]string{shared: "shared", own: "new"} {
		if g, loadErr := s.load(t.Context()); errors.Join(err, loadErr) != nil || g.AccessToken != want {
			t.Errorf("%q has %q: %v, %v", s.key.User, g.AccessToken, err, loadErr)
		}
	}
}
