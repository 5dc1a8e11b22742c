package sso_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func want(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("got  %.900v\nwant %s", got, part)
	}
}

// An idp signs ann in at once. Its code is the nonce that it was sent.
type idp struct {
	*httptest.Server
	mu     sync.Mutex
	claims string // more of them
	fault  string // what the token endpoint answers with
}

func (p *idp) set(claims, fault string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.claims, p.fault = claims, fault
}

func newIDP(t testing.TB) *idp {
	public, private, _ := ed25519.GenerateKey(nil)
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil))
	p := &idp{claims: `"groups":["leads"],"team":"net"`}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		switch root := "http://" + r.Host; {
		case r.URL.Path == "/auth":
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?code="+r.FormValue("nonce")+"&state="+r.FormValue("state"), http.StatusFound)
		case r.URL.Path != "/token":
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/auth","token_endpoint":"%[1]s/token","keys":[%s]}`, root, rawjson.Marshal(jose.JSONWebKey{Key: public}))
		case p.fault == "hang":
			_ = r.ParseForm() // only then does the server notice that its client has left
			<-r.Context().Done()
		case p.fault != "":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":%q,"error_description":"you sent hunter2"}`, p.fault)
		default:
			claims := fmt.Appendf(nil, `{"iss":%q,"aud":"toolfab","exp":9999999999,"sub":"ann","nonce":%q,%s}`, root, r.FormValue("code"), p.claims)
			fmt.Fprintf(w, `{"access_token":"x","refresh_token":"the-providers","id_token":%q}`, must(must(signer.Sign(claims)).CompactSerialize()))
		}
	}))
	t.Cleanup(p.Close)
	return p
}

// A world is a provider, an upstream, and gateways on one broker.
type world struct {
	t        testing.TB
	idp      *idp
	path     string
	upstream string
}

func newWorld(t *testing.T, settings string) *world {
	t.Parallel()
	return buildWorld(t, settings)
}

func buildWorld(t testing.TB, settings string) *world {
	upstream := httptest.NewServer(testserver.Handler(testserver.New(), true))
	t.Cleanup(upstream.Close)
	w := &world{t, newIDP(t), filepath.Join(t.TempDir(), "inventory.yaml"), upstream.URL}
	w.write(settings)
	return w
}

func (w *world) write(settings string) {
	must(0, os.WriteFile(w.path, fmt.Appendf(nil, `
services: {net: {url: %q}}
gateway:
  auth:
    admins: [leads]
    sso: {issuer: %q, client_id: toolfab, secret: hunter2, %s}
  tools:
    policy:
      - {service: net, when: 'user.claims.team != "net" || user.client == ""', action: reject}
      - {service: net, action: approve, approvers: [bo]}
`, w.upstream, w.idp.URL, settings), 0o600))
}

type gateway struct {
	*node.Node
	t   testing.TB
	url string
}

func (w *world) start() gateway {
	n := must(node.Start(w.t.Context(), node.Options{Inventory: must(inventory.Load(w.path)), Log: slog.New(slog.DiscardHandler)}))
	w.t.Cleanup(n.Close)
	must(0, n.Settle(w.t.Context()))
	return gateway{n, w.t, must(n.Listen("127.0.0.1:0"))}
}

// A reply is a status, where it leads, and a body.
type reply struct {
	status         int
	location, body string
}

func (r reply) String() string { return fmt.Sprint(r.status, " ", r.location, " ", r.body) }

func (r reply) field(name string) string {
	var fields rawjson.Object
	_ = json.Unmarshal([]byte(r.body), &fields)
	return fields.Text(name)
}

// back is a redirect URI that nothing dials.
const back = "http://127.0.0.1:1/back"

// A visitor has cookies, and follows redirects until one leads to a client.
type visitor struct{ *http.Client }

func newVisitor() visitor {
	return visitor{&http.Client{Jar: must(cookiejar.New(nil)), CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if r.URL.Path == "/back" {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
}

// send makes a GET, or a POST if there is a body. Header has names and values in turn.
func (v visitor) send(address, body string, header ...string) reply {
	r := must(http.NewRequest(http.MethodGet, address, strings.NewReader(body)))
	if r.Close = true; body != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if strings.HasPrefix(body, "{") {
		r.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	resp, err := v.Do(r)
	must(0, err)
	defer resp.Body.Close()
	return reply{resp.StatusCode, resp.Header.Get("Location"), string(must(io.ReadAll(resp.Body)))}
}

func (v visitor) console(address, body string) reply {
	return v.send(address, body, auth.ConsoleHeader, "1")
}

func (g gateway) with(bearer, path string) reply {
	return newVisitor().send(g.url+path, "", "Authorization", "Bearer "+bearer)
}

// accepts reports whether a token gets past sign-in at a route.
func (g gateway) accepts(bearer, path string) bool {
	return g.with(bearer, path).status != http.StatusUnauthorized
}

func (g gateway) soonRefuses(bearer string) {
	g.t.Helper()
	for deadline := time.Now().Add(10 * time.Second); g.accepts(bearer, "/mcp"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatal("the token still works")
		}
	}
}

func (g gateway) register(more string) reply {
	return newVisitor().send(g.url+"/oauth/register", `{"client_name":"<b>Editor","redirect_uris":["http://127.0.0.1/back","https://app.example/back"]`+more+`}`)
}

const verifier = "0123456789012345678901234567890123456789012"

// authorizeURL takes names and values in turn, to put in place of the usual.
func (g gateway) authorizeURL(client string, changes ...string) string {
	q := url.Values{
		"client_id": {client}, "redirect_uri": {back}, "response_type": {"code"}, "state": {"a b"}, "resource": {g.url + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	for i := 0; i < len(changes); i += 2 {
		q.Set(changes[i], changes[i+1])
	}
	return g.url + "/oauth/authorize?" + q.Encode()
}

func formOf(page reply) string {
	found := regexp.MustCompile(`name="state" value="(.*?)"`).FindStringSubmatch(page.body)
	if found == nil {
		panic(page.String())
	}
	return "state=" + found[1]
}

func (g gateway) agree(client string, changes ...string) reply {
	v := newVisitor()
	return v.send(g.url+"/oauth/authorize", formOf(v.send(g.authorizeURL(client, changes...), "")))
}

func (g gateway) redeem(client string, agreed reply, more string) reply {
	code := must(url.Parse(agreed.location)).Query().Get("code")
	return newVisitor().send(g.url+"/oauth/token", "grant_type=authorization_code&client_id="+client+"&code="+code+more)
}

// A login is what a client keeps.
type login struct{ client, access, refresh string }

func (g gateway) signIn(changes ...string) *login {
	g.t.Helper()
	client := g.register("").field("client_id")
	r := g.redeem(client, g.agree(client, changes...), "&code_verifier="+verifier)
	if r.status != http.StatusOK {
		g.t.Fatal(r)
	}
	return &login{client, r.field("access_token"), r.field("refresh_token")}
}

func (g gateway) refresh(l *login) reply {
	r := newVisitor().send(g.url+"/oauth/token", "grant_type=refresh_token&client_id="+l.client+"&refresh_token="+l.refresh)
	if r.status == http.StatusOK {
		l.access, l.refresh = r.field("access_token"), r.field("refresh_token")
	}
	return r
}
