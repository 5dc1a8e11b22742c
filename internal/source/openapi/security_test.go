package openapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

const schemes = `components:
  securitySchemes:
    head: {type: apiKey, in: header, name: X-Key}
    query: {type: apiKey, in: query, name: key}
    crumb: {type: apiKey, in: cookie, name: sid}
    BearerToken: {type: apiKey, in: header, name: authorization}
    described: {type: apiKey, in: header, name: Authorization, description: Bearer token}
    raw: {type: apiKey, in: header, name: Authorization, description: The key with no Bearer}
    bearerKey: {type: apiKey, in: header, name: X-Key}
    token: {type: http, scheme: Bearer}
    basic: {type: http, scheme: basic}
    oauth: {type: oauth2, flows: {clientCredentials: {tokenUrl: /token}}}
`

func credentials(r st.Request) string {
	return strings.Join(strings.Fields(r.Header.Get("Authorization")+" "+r.Header.Get("X-Key")+" "+r.Header.Get("Cookie")+" "+r.URL.RawQuery), " ")
}

func TestSchemesMapToIntegrations(t *testing.T) {
	for _, c := range []struct{ security, auth, want string }{
		{"[{head: []}]", "{secret: s3cret}", "s3cret"},
		{"[{head: []}]", "{secret: s3cret, prefix: 'Key '}", "Key s3cret"},
		{"[{query: []}]", "{secret: s3cret}", "key=s3cret"},
		{"[{crumb: []}]", "{secret: s3cret}", "sid=s3cret"},
		{"[{token: []}]", "{secret: s3cret}", "Bearer s3cret"},
		{"[{BearerToken: []}]", "{secret: s3cret}", "Bearer s3cret"},
		{"[{BearerToken: []}]", "{secret: Bearer s3cret}", "Bearer s3cret"},
		{"[{BearerToken: []}]", "{secret: Token s3cret}", "Token s3cret"},
		{"[{BearerToken: []}]", "{secret: s3cret, prefix: 'Key '}", "Key s3cret"},
		{"[{BearerToken: []}]", "{secret: s3cret, header: Authorization}", "s3cret"},
		{"[{BearerToken: []}]", "{schemes: {BearerToken: {secret: s3cret}}}", "Bearer s3cret"},
		{"[{described: []}]", "{secret: s3cret}", "Bearer s3cret"},
		{"[{raw: []}]", "{secret: s3cret}", "s3cret"},
		{"[{bearerKey: []}]", "{secret: s3cret}", "s3cret"},
		{"[{basic: []}]", "{secret: 'a:b'}", "Basic YTpi"},
		{"[{head: []}, {basic: []}]", "{username: a, secret: b}", "Basic YTpi"},
		{"[{oauth: []}]", "{client_id: me, secret: s3cret}", "Bearer issued"},
		{"[{}, {token: []}]", "{secret: s3cret}", "Bearer s3cret"},
		{"[{head: []}]", "{query: mine, secret: s3cret}", "mine=s3cret"},
		{"[{token: []}, {head: [], query: []}]", "{schemes: {head: {secret: one1}, query: {secret: two2}}}", "one1 key=two2"},
		{"[]", "{secret: s3cret}", ""},
	} {
		t.Run(c.security+c.auth, func(t *testing.T) {
			s, api := publish(t, schemes+"paths: {/x: {get: {operationId: op, security: "+c.security+"}}}", "auth: "+c.auth)
			api.Answer(200, "application/json", `{"access_token":"issued","token_type":"bearer"}`)
			s.Call("op", "{}")
			st.Equal(t, credentials(api.Last()), c.want)
		})
	}
	s, api := publish(t, get("/x"), "auth: {secret: s3cret}")
	s.Call("op", "{}")
	st.Equal(t, credentials(api.Last()), "Bearer s3cret")
}

func TestAuthThatTheDocumentCannotComplete(t *testing.T) {
	for auth, want := range map[string]string{
		"{schemes: {haed: {secret: s3cret}}}": `no security scheme "haed"`,
		"{type: api_key, secret: s3cret}":     "where the key goes",
		"{client_id: me, secret: s3cret}":     "add token_url",
	} {
		s := st.Try(t, st.Files{"api.yaml": header + get("/x")}.Write(t), "{openapi: api.yaml, auth: "+auth+"}")
		st.Contains(t, s.Catalog().Error, want, "!s3cret")
	}
}

func TestCredentialsOverrideArgumentsAndGoOnlyToTheAPI(t *testing.T) {
	s, api := publish(t, schemes+"security: [{head: [], query: [], crumb: []}]\n"+get("/x",
		"{name: x-key, in: header}", "{name: key, in: query}", "{name: sid, in: cookie}", "{name: X-Tenant, in: header}",
		"{name: filter, in: query}", "{name: jar, in: cookie}"),
		"headers: {X-Tenant: acme-inc, Cookie: lang=en}", "auth: {schemes: {head: {secret: first-key}, query: {secret: second-key}, crumb: {secret: third-key}}}")
	st.Equal(t, s.Tool("op").InputSchema(), `{"type":"object","properties":{"filter":{},"jar":{}},"additionalProperties":false}`)
	s.Call("op", `{"filter":{"key":"mine","a":1},"jar":{"sid":"mine","lang":"fr","b":2}}`)
	st.Equal(t, credentials(api.Last())+" "+api.Last().Header.Get("X-Tenant"), "first-key lang=en; b=2; sid=third-key a=1&key=second-key acme-inc")

	api.Answer(401, "text/plain", "first-key second-key third-key acme-inc are wrong")
	s.Fails("op", "{}", "401", "are wrong", "!-key", "!acme")

	elsewhere := st.NewAPI(t)
	api.Handle(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) })
	s.Call("op", "{}")
	st.Contains(t, fmt.Sprint(elsewhere.Last().Header, elsewhere.Last().URL), "!-key", "!acme")

	api.Close()
	st.Contains(t, s.Fails("op", "{}").Text()+s.Log(), "!-key")
}

func TestEachUserHasTheirOwnSecret(t *testing.T) {
	s, api := publish(t, get("/x"), "auth: {per_user: true, secret: only-for-listing}")
	file := credential.File{StateDir: s.Inventory.StateDir}
	for _, s.User = range []string{"ann", "bob"} {
		if reply := s.Fails("op", "{}", "toolfab credential set s "+s.User); reply.Refusal != service.Forbidden {
			t.Errorf("refusal %q", reply.Refusal)
		}
		if _, err := file.Set(t.Context(), service.FiledSecret{Service: "s", User: s.User, Value: "of-" + s.User}); err != nil {
			t.Fatal(err)
		}
		s.Call("op", "{}")
		st.Equal(t, credentials(api.Last()), "Bearer of-"+s.User)
	}
	s.User = ""
	s.Fails("op", "{}", "must sign in")
	if n := len(api.Requests()); n != 2 {
		t.Errorf("%d requests, want 2", n)
	}
}

func TestOnlyTheAPIsOwnOriginGetsTheSecretForItsDocument(t *testing.T) {
	api, docs := st.NewAPI(t), st.NewAPI(t)
	for _, server := range []*st.API{api, docs} {
		server.Handle(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer s3cret" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, header+get("/x"))
		})
	}
	const entry = "{openapi: '%s/api.yaml', base_url: %q, auth: {secret: s3cret}, headers: {X-Key: other}}"
	st.Start(t, fmt.Sprintf(entry, api.URL, api.URL), nil).Call("op", "{}")
	st.Contains(t, st.Try(t, t.TempDir(), fmt.Sprintf(entry, docs.URL, api.URL)).Catalog().Error, "401", "own origin")
	for _, r := range docs.Requests() {
		st.Equal(t, credentials(r), "")
	}
}

func TestAUsersBearerTokenHasOnePrefix(t *testing.T) {
	s, api := publish(t, schemes+"security: [{BearerToken: []}]\n"+get("/x"), "auth: {per_user: true}")
	for user, value := range map[string]string{"ann": "the-token", "bob": "Bearer the-token"} {
		if _, err := (credential.File{StateDir: s.Inventory.StateDir}).Set(t.Context(), service.FiledSecret{Service: "s", User: user, Value: value}); err != nil {
			t.Fatal(err)
		}
		s.User = user
		api.Answer(200, "text/plain", "you sent "+value)
		st.Contains(t, s.Call("op", "{}").Text(), "you sent", "!the-token")
		st.Equal(t, credentials(api.Last()), "Bearer the-token")
	}
}

func TestACredentialThatIsAlsoAnArgumentIsPointedOut(t *testing.T) {
	const needs, plain = "{get: {parameters: [{name: token, in: header, required: true}]}}", "{get: {}}"
	for _, c := range []struct{ third, settings, want string }{
		{needs, "auth: {secret: s3cret}", "omit: [token]"},
		{needs, "auth: {secret: s3cret}, omit: [token]", "!omit"},
		{needs, "timeout: 1m", "!omit"},
		{plain, "auth: {secret: s3cret}", "!omit"},
	} {
		s, _ := publish(t, fmt.Sprintf("paths: {/a: %s, /b: %s, /c: %s}", needs, plain, c.third), c.settings)
		st.Contains(t, s.Log(), c.want)
	}
}
