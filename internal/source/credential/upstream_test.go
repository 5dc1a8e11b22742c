package credential_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	st "github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

const hello = `{"text":"hello"}`

// upstream is an MCP server that records its requests.
func upstream(t *testing.T, stateless bool) *st.API {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("AppData", t.TempDir())
	t.Setenv("TOOLFAB_KEYRING", "off")
	api := st.NewAPI(t)
	api.Handle(testserver.Handler(testserver.New(), stateless).ServeHTTP)
	return api
}

// answerCalls leaves the other requests to a stateless server. A list that failed
// would end the connection under the call.
func answerCalls(api *st.API, answer http.HandlerFunc) {
	server := testserver.Handler(testserver.New(), true)
	api.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/call" {
			answer(w, r)
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

// signatures lists the credentials of the requests whose bodies have a method.
func signatures(api *st.API, method string) string {
	var all []string
	for _, r := range api.Requests() {
		if strings.Contains(r.Body, method) {
			all = append(all, r.Header.Get("Authorization")+r.Header.Get("X-Key")+r.Header.Get("Cookie")+r.URL.RawQuery)
		}
	}
	return strings.Join(slices.Compact(all), ", ")
}

func TestSharedCredentials(t *testing.T) {
	for auth, want := range map[string]string{
		"{secret: s3cret}":                "Bearer s3cret",
		"{secret: s3cret, header: X-Key}": "s3cret",
		"{secret: s3cret, query: key}":    "key=s3cret",
		"{secret: s3cret, cookie: sid}":   "sid=s3cret",
		"{secret: b, username: a}":        "Basic YTpi",
	} {
		api := upstream(t, true)
		st.Start(t, fmt.Sprintf("{url: %q, auth: %s}", api.URL, auth), nil).Call("echo", hello)
		st.Equal(t, signatures(api, ""), want)
	}
}

func TestTheLoginIsUsedUnlessAuthSaysOtherwise(t *testing.T) {
	for keys, want := range map[string]string{"": "Bearer kept", "auth: {type: login}": "Bearer kept", "auth: {type: none}": "", "headers: {Authorization: mine}": "mine"} {
		api := upstream(t, true)
		if _, err := credential.SaveToken(t.Context(), api.URL, "", "kept"); err != nil {
			t.Fatal(err)
		}
		s := st.Start(t, fmt.Sprintf("{url: %q, %s}", api.URL, keys), nil)
		s.Call("echo", hello)
		if warned := strings.Contains(s.Log(), "every caller acts as you"); warned != (want == "Bearer kept") {
			t.Errorf("with %q the log has: %s", keys, s.Log())
		}
		st.Equal(t, signatures(api, ""), want)
	}
}

func TestClientCredentialsAreRenewed(t *testing.T) {
	issuer := testserver.NewIssuer(testserver.Handler(testserver.New(), true))
	t.Cleanup(issuer.Close)
	const entry = "{url: '%s/mcp', auth: {token_url: '%[1]s/token', client_id: %s, secret: %s, params: {resource: '%[1]s/mcp'}}}"
	s := st.Start(t, fmt.Sprintf(entry, issuer.URL, testserver.ClientID, testserver.ClientSecret), nil)
	s.Call("echo", hello)
	issuer.Revoke(true)
	s.Call("echo", hello)
	wrong := st.Try(t, t.TempDir(), fmt.Sprintf(entry, issuer.URL, testserver.ClientID, "hunter2"))
	st.Contains(t, wrong.Catalog().Error+wrong.Log(), "token endpoint", "!hunter2")
}

func TestEachUserCallsWithTheirOwnSecret(t *testing.T) {
	for _, stateless := range []bool{true, false} {
		api := upstream(t, stateless)
		s := st.Start(t, fmt.Sprintf("{url: %q, auth: {per_user: true, secret: lister}}", api.URL), nil)
		file := credential.File{StateDir: s.Inventory.StateDir}
		refused := func(want string) {
			t.Helper()
			if _, err := s.Do(t.Context(), "echo", hello); err == nil || service.AsError(err).Code != service.CodeUnavailable || !strings.Contains(err.Error(), want) {
				t.Errorf("%q got %v, want %s", s.User, err, want)
			}
		}
		refused("must sign in")
		for _, step := range [][2]string{{"ann", "a1"}, {"bob", "b1"}, {"ann", "a2"}, {"bob", ""}} {
			if _, err := file.Set(t.Context(), service.FiledSecret{Service: "s", User: step[0], Value: step[1]}); err != nil {
				t.Fatal(err)
			}
			if s.User = step[0]; step[1] != "" {
				s.Call("echo", hello)
			}
		}
		refused("toolfab credential set s bob")
		st.Equal(t, signatures(api, "tools/call"), "Bearer a1, Bearer b1, Bearer a2")
		st.Equal(t, signatures(api, "tools/list"), "Bearer lister")
	}
}

func TestARefusalThatRepeatsTheSecretIsMasked(t *testing.T) {
	api := upstream(t, true)
	s := st.Start(t, fmt.Sprintf("{url: %q, auth: {per_user: true, username: u}}", api.URL), nil)
	s.User = "ann"
	if _, err := (credential.File{StateDir: s.Inventory.StateDir}).Set(t.Context(), service.FiledSecret{Service: "s", User: "ann", Value: "hunter2"}); err != nil {
		t.Fatal(err)
	}
	answerCalls(api, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, "refused "+r.Header.Get("Authorization")+" "+password, http.StatusForbidden)
	})
	_, err := s.Do(t.Context(), "echo", hello)
	st.Contains(t, fmt.Sprint(err, s.Log()), "refused", "!hunter2", "!dTpodW50ZXIy")
}

func TestNestedAndEscapedSecretsAreMaskedWhole(t *testing.T) {
	api := upstream(t, true)
	s := st.Start(t, fmt.Sprintf(`{url: '%s?key=prefix', headers: {X-Key: 'prefix/"tail'}}`, api.URL), nil)
	answerCalls(api, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Key")
		http.Error(w, fmt.Sprintf("refused %s %q %s", key, key, url.QueryEscape(key)), http.StatusBadRequest)
	})
	_, err := s.Do(t.Context(), "echo", hello)
	st.Contains(t, fmt.Sprint(err, s.Log()), "refused ***", "!prefix", "!tail")
}

func TestARefusalThatRepeatsTheLoginIsMasked(t *testing.T) {
	api := upstream(t, true)
	if _, err := credential.SaveToken(t.Context(), api.URL, "", "hunter2"); err != nil {
		t.Fatal(err)
	}
	s := st.Start(t, fmt.Sprintf("{url: %q}", api.URL), nil)
	answerCalls(api, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "refused "+r.Header.Get("Authorization"), http.StatusBadRequest)
	})
	_, err := s.Do(t.Context(), "echo", hello)
	st.Contains(t, fmt.Sprint(err, s.Log()), "refused Bearer ***", "!hunter2")
}
