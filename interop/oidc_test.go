//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestOIDCProvider(t *testing.T) {
	const audience = "https://tools.example/mcp"
	_, issuer, _ := strings.Cut(start(t, ".", "issuer at ", "node", "testdata/oidc-provider.cjs"), " at ")
	dir := folder(t, fmt.Sprintf(`
gateway:
  auth: {oidc: {issuer: %q, audience: %q}}
  tools: {policy: [{groups: [ops], action: allow}, {tasks: [get_version], action: reject}]}`, issuer, audience))
	gateway := serve(t, dir)

	send := func(method, address, bearer string, form url.Values) (status int, challenge, body string) {
		req, _ := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form.Encode()))
		req.Header.Set("Authorization", "Bearer "+bearer)
		if form != nil {
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			req.SetBasicAuth("robot", "secret")
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, resp.Header.Get("WWW-Authenticate"), string(text)
	}
	issue := func(resource, scope string) string {
		_, _, body := send(http.MethodPost, issuer+"/token", "", url.Values{"grant_type": {"client_credentials"}, "resource": {resource}, "scope": {scope}})
		var reply struct {
			Token string `json:"access_token"`
		}
		if json.Unmarshal([]byte(body), &reply) != nil || reply.Token == "" {
			t.Fatalf("the provider answered %s", body)
		}
		return reply.Token
	}
	refused := func(bearer, why string) string {
		t.Helper()
		status, challenge, _ := send(http.MethodPost, gateway, bearer, nil)
		if status != http.StatusUnauthorized || !strings.Contains(challenge, why) {
			t.Errorf("got %d with %s, want %q", status, challenge, why)
		}
		return challenge
	}
	seesVersion := func(bearer string) bool {
		return strings.Contains(run(t, dir, "toolfab", "list", gateway, "--auth", bearer), "get_version")
	}

	_, metadata, _ := strings.Cut(refused("", "resource_metadata"), `resource_metadata="`)
	_, _, body := send(http.MethodGet, strings.TrimSuffix(metadata, `"`), "", nil)
	if want := fmt.Sprintf(`"resource":%q,"authorization_servers":[%q]`, gateway, issuer); !strings.Contains(body, want) {
		t.Errorf("the metadata is %s", body)
	}

	old, brief, issued := issue(audience, "ops"), issue(audience, "brief"), time.Now()
	if seesVersion(brief) || !seesVersion(old) {
		t.Error("the groups claim does not decide the list")
	}
	refused(issue("https://other.example/mcp", "ops"), "another audience")
	time.Sleep(time.Until(issued.Add(3 * time.Second))) // the token's lifetime
	refused(brief, "expired")

	send(http.MethodPost, issuer+"/rotate", "", nil)
	if !seesVersion(issue(audience, "ops")) {
		t.Error("the new key is not accepted")
	}
	refused(old, "not signed by a key of the issuer")
}
