package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/tool"
)

const (
	firstKey, secondKey = "first-key-0123456789012345678901234", "second-key-012345678901234567890123"
	withTokens          = "gateway:\n  naming: short\n  auth: {tokens: true}\n"
	withKey             = withTokens + "  credential_keys: [" + firstKey + "]\n"
)

// A company is a gateway that runs the broker, and others that join it.
type company struct {
	*gateway
	address string
}

func newCompany(t *testing.T, text string) company {
	address := closedAddress(t)
	const broker = "name: hq\nbroker: {listen: %q, token: a-token-for-this-test, workers: [{name: far, token: far-token-for-this-test, services: [up]}]}\n"
	return company{serve(t, fmt.Sprintf(broker, address)+text), address}
}

func (c company) join(text string) *gateway {
	return serve(c.t, fmt.Sprintf("name: %s\nbroker: {url: 'nats://%s', token: a-token-for-this-test}\n%s", jobs.NewID(), c.address, text))
}

// host starts a confined worker in a folder, and waits until the gateway has its service.
func (c company) host(dir, entry string) *gateway {
	far := &gateway{t: c.t, path: filepath.Join(dir, "inventory.yaml")}
	far.start(fmt.Sprintf("name: far\nbroker: {url: 'nats://%s', token: far-token-for-this-test}\nservices: {up: %s}", c.address, entry), node.Options{WorkerOnly: true})
	ann := c.agent(c.bearer("nobody")...)
	soon(c.t, func() bool { return strings.Contains(ann.connections(), `"up"`) })
	check(c.t, far.Settle(c.t.Context()))
	return far
}

func (a agent) connections() string {
	_, body, _ := a.send(http.MethodGet, "/console/connections", "", a.headers...)
	return body
}

func soon(t *testing.T, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > waitTimeout {
			t.Fatal("it did not come to pass")
		}
	}
}

// wantNowhere looks for secrets in every file of some state folders, which hold the jobs and the audit log.
func wantNowhere(t *testing.T, secrets []string, nodes ...*gateway) {
	t.Helper()
	for _, n := range nodes {
		n.Shutdown(t.Context())
		_ = filepath.WalkDir(n.Inventory().StateDir, func(path string, _ fs.DirEntry, _ error) error {
			data, _ := os.ReadFile(path) // a folder has none
			for _, secret := range secrets {
				if strings.Contains(string(data), secret) {
					t.Errorf("%s holds the secret %s", path, secret)
				}
			}
			return nil
		})
	}
}

func TestEachUserConnectsTheirOwnAccount(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct{ name, era, entry string }{
		{"stateless", newEra, "{url: 'URL/mcp', auth: {type: oauth}}"},
		{"sessions", oldEra, "{url: 'URL/mcp', auth: {type: oauth}}"},
		{"openapi", "", "{openapi: 'URL/openapi.json', auth: {type: oauth, client_id: c, secret: s3cret}}"},
		{"graphql", "", "{graphql: 'URL/graphql', auth: {type: oauth}}"},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			site, c := newOAuthSite(t, kind.era), newCompany(t, withTokens)
			entry := strings.ReplaceAll(kind.entry, "URL", site.URL)
			far := c.host(t.TempDir(), entry)
			ann, bob := c.agent(c.bearer("ann")...), c.agent(c.bearer("bob")...)
			ann.connectAs("ann-there")
			c.await("up_me", true)
			contains(t, shown(bob.call("up_me", "{}")), `"isError":true`, c.url+"/connect/up")
			bob.connectAs("bob-there")
			both := func() {
				t.Helper()
				contains(t, shown(ann.call("up_me", "{}")), "I am ann-there")
				contains(t, shown(bob.call("up_me", "{}")), "I am bob-there")
			}
			both()
			site.expire()
			both()

			far.Shutdown(t.Context())
			c.await("up_me", false)
			c.host(t.TempDir(), entry)
			c.await("up_me", true)
			both()

			contains(t, ann.connections(), `"status":"connected"`)
			c.send(http.MethodPost, "/console/connections/up/disconnect", "{}", ann.headers...)
			contains(t, ann.connections(), `"status":"missing"`)
			contains(t, shown(ann.call("up_me", "{}")), "/connect/up")
			answer := shown(bob.call("up_me", "{}"))
			site.with(func() {
				if site.refreshes != 2 || site.revoked == 0 && kind.name != "openapi" {
					t.Errorf("%d refreshes, %d revocations", site.refreshes, site.revoked)
				}
				for _, token := range site.issued {
					if strings.Contains(answer, token) {
						t.Errorf("the client got a token: %s", answer)
					}
				}
			})
			wantNowhere(t, append(site.issued, "s3cret"), far, c.gateway)
		})
	}
}

func TestACallSendsItsUserToConnect(t *testing.T) {
	t.Parallel()
	site := newOAuthSite(t, newEra)
	g := serve(t, withTokens+"services: {up: {url: '"+site.URL+"/mcp', auth: {type: oauth}}}")
	ann := g.agent(g.bearer("ann")...)
	ann.capabilities = `{"elicitation":{"url":{}}}`
	same(t, ann.listed(), "up_connect_account")
	answer := func(action string) string {
		asked := ann.call("up_connect_account", "{}")
		contains(t, shown(asked), `"mode":"url"`, g.url+"/connect/up")
		if action == "accept" {
			defer time.AfterFunc(100*time.Millisecond, func() { ann.connectAs("ann-there") }).Stop()
		}
		more := fmt.Sprintf(`"arguments":{},"requestState":%q,"inputResponses":{"toolfab_connect":{"action":%q}},`, asked.Text("requestState"), action)
		return shown(ann.request("tools/call", "name", "up_connect_account", more))
	}
	contains(t, answer("decline"), `"isError":true`, "/connect/up")
	contains(t, answer("accept"), "Your account is connected")
	g.await("up_me", true)

	site.with(func() { site.down = true })
	site.expire()
	contains(t, shown(ann.call("up_me", "{}")), "has not run", "answered 503")
	site.with(func() { site.down = false })
	contains(t, shown(ann.call("up_me", "{}")), "I am ann-there")
	site.with(func() { clear(site.access); clear(site.refresh) })
	contains(t, shown(ann.call("up_me", "{}")), `"mode":"url"`)
	contains(t, ann.connections(), `"status":"expired"`)

	// A token does not follow its service to another server.
	ann.connectAs("ann-there")
	g.write(withTokens + "services: {up: {url: '" + newOAuthSite(t, newEra).URL + "/mcp', auth: {type: oauth}}}")
	check(t, g.Reload(t.Context()))
	g.await("up_me", false)
	contains(t, ann.connections(), `"status":"expired"`)
}

func TestOnlyTheUserWhoBeganFinishes(t *testing.T) {
	t.Parallel()
	site := newOAuthSite(t, newEra)
	g := serve(t, withTokens+"  tools: {policy: [{users: [eve], action: reject}]}\nservices: {up: {url: '"+site.URL+"/mcp', auth: {type: oauth}}}")
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	began, other := ann.visit("up").submit(""), bob.visit("up")
	other.page = began.page
	contains(t, other.submit("bob-there").page, "not begun in this browser")

	// Someone else has signed in to the same browser since.
	home, _ := url.Parse(g.url)
	for _, cookie := range other.browser.Jar.Cookies(home) {
		began.browser.Jar.SetCookies(home, []*http.Cookie{{Name: cookie.Name, Value: cookie.Value, Path: "/"}})
	}
	contains(t, began.submit("bob-there").page, "Another user began this")
	contains(t, ann.connections(), `"status":"missing"`)
	contains(t, bob.connections(), `"status":"missing"`)
	contains(t, g.agent(g.bearer("eve")...).visit("up").page, "No running service")
}

func TestAnOAuthServerThatWillNotDoSaysWhy(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ metadata, keys, want string }{
		{`"issuer": "https://other.example", "code_challenge_methods_supported": ["S256"]`, "client_id: c", "lenient: true"},
		{`"issuer": "URL"`, "client_id: c", "PKCE"},
		{`"issuer": "URL", "code_challenge_methods_supported": ["S256"]`, "", "/oauth/callback, and give auth its client_id"},
		{`"issuer": "URL"`, "client_id: c, authorization_url: 'http://login.example/a', token_url: 'http://login.example/t'", "must start with https://"},
		{`"issuer": "URL/tenant"`, "client_id: c, lenient: true, scopes: [a, b], params: {prompt: consent}", "prompt=consent&redirect_uri="},
	} {
		site := newOAuthSite(t, newEra)
		site.with(func() { site.metadata = c.metadata })
		g := serve(t, withTokens+"services: {up: {url: '"+site.URL+"/mcp', auth: {type: oauth, "+c.keys+"}}}")
		contains(t, g.agent(g.bearer("ann")...).visit("up").submit("").page, c.want)
	}
}

func TestRacingGatewaysRefreshOnce(t *testing.T) {
	t.Parallel()
	site, c := newOAuthSite(t, newEra), newCompany(t, withKey)
	c.host(t.TempDir(), "{url: '"+site.URL+"/mcp', auth: {type: oauth}}")
	token := c.bearer("ann")
	c.agent(token...).connectAs("ann-there")
	gateways := []*gateway{c.gateway, c.join(withKey), c.join(withKey)}
	for round := 1; round <= 3; round++ {
		site.expire()
		var calls sync.WaitGroup
		for i := range 12 {
			g := gateways[i%len(gateways)]
			g.await("up_me", true)
			calls.Go(func() { contains(t, shown(g.agent(token...).call("up_me", "{}")), "I am ann-there") })
		}
		calls.Wait()
		site.with(func() { same(t, fmt.Sprint(site.refreshes), fmt.Sprint(round)) })
	}
	stranger := c.join(withTokens)
	stranger.await("up_me", true)
	contains(t, shown(stranger.agent(token...).call("up_me", "{}")), "gateway.credential_keys")
}

func TestATaskArrivesAsItsUser(t *testing.T) {
	t.Parallel()
	const asTasks = withKey + "  tasks: {required: [{task: me}]}\n"
	site, c := newOAuthSite(t, oldEra), newCompany(t, asTasks)
	far := c.host(t.TempDir(), "{url: '"+site.URL+"/mcp', auth: {type: oauth}}")
	// It takes jobs too, and has no key.
	keyless := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	keyless.start(fmt.Sprintf("name: keyless\nbroker: {url: 'nats://%s', token: a-token-for-this-test}", c.address), node.Options{WorkerOnly: true})
	second := c.join(asTasks)
	for _, user := range []string{"ann", "bob"} {
		token := c.bearer(user)
		c.agent(token...).connectAs(user + "-there")
		second.await("up_me", true)
		a := second.agent(token...)
		a.capabilities = "{" + mcp.TasksCapability + "}"
		for range 4 {
			site.expire()
			contains(t, shown(a.until(a.begin("up_me", "{}"), `"completed"`)), "I am "+user+"-there")
		}
	}
	contains(t, shown(second.agent(c.bearer("eve")...).call("up_me", "{}")), "/connect/up")
	wantNowhere(t, site.issued, far, keyless, second, c.gateway)
}

func TestSecretsMoveFromAWorkersFile(t *testing.T) {
	t.Parallel()
	c, dir := newCompany(t, withTokens), t.TempDir()
	file := filepath.Join(dir, ".toolfab", "credentials.json")
	check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	check(t, os.WriteFile(file, []byte(`{"version": 1, "secrets": [{"name": "up", "user": "ann", "value": "key-of-ann"}, {"name": "gone", "user": "ann", "value": "kept"}]}`), 0o600))
	far := c.host(dir, overStdio(oldEra, "auth: {per_user: true, env: UP_KEY}"))
	c.await("up_env", true)
	ann, bob := c.agent(c.bearer("ann")...), c.agent(c.bearer("bob")...)
	contains(t, shown(ann.call("up_env", "{}")), "TOOLFAB_USER=ann", "UP_KEY=***")
	soon(t, func() bool {
		left, _ := credential.File{StateDir: filepath.Dir(file)}.Read(t.Context(), "")
		return len(left) == 1 && left[0].Value == "kept"
	})
	contains(t, ann.connections(), `"status":"connected"`)
	contains(t, shown(ann.call("up_count", "{}")), `"text":"1"`)
	contains(t, shown(bob.call("up_env", "{}")), "/connect/up")
	contains(t, bob.visit("up").submit(" ").page, "the secret is empty")
	contains(t, bob.visit("up").submit("bob").page, "Connected")
	contains(t, shown(bob.call("up_env", "{}")), "TOOLFAB_USER=bob", "UP_KEY=bob")

	// A new secret gets a new process.
	contains(t, ann.visit("up").submit("new").page, "Connected")
	contains(t, shown(ann.call("up_env", "{}")), "UP_KEY=new")
	contains(t, shown(ann.call("up_count", "{}")), `"text":"1"`)
	wantNowhere(t, []string{"key-of-ann"}, far, c.gateway)
}

// A shop is an app whose users each have a key.
type shop struct{ app.API }

func (*shop) Name() string { return "shop" }

func (s *shop) ListTools() []*tool.Tool {
	return []*tool.Tool{tool.Func(func(ctx context.Context, _ struct{}) (int, error) {
		key, err := s.UserSecrets()[0].Get(ctx)
		return len(key), err
	}, "The length of your key.", tool.Name("length"))}
}

func TestAnAppsSecretsOutlastAChangeOfKey(t *testing.T) {
	t.Parallel()
	g := serve(t, withTokens, &shop{app.API{Integration: app.APIKey{Key: app.Secret{Name: "SHOP_KEY", PerUser: true}}}})
	ann, bob := g.agent(g.bearer("ann")...), g.agent(g.bearer("bob")...)
	contains(t, ann.visit("shop").submit("eleven-long").page, "Connected")
	contains(t, shown(bob.call("shop_length", "{}")), `"isError":true`, "/connect/shop")

	withKeys := func(keys string) {
		g.write(withTokens + "  credential_keys: [" + keys + "]")
		check(t, g.Reload(t.Context()))
	}
	bucket := store.NewBucket(g.Broker(), jetstream.KeyValueConfig{Bucket: "toolfab_accounts"})
	sealedWith := func() string {
		data, _, err := bucket.Latest(t.Context(), "u.YW5u.c2hvcA")
		check(t, err)
		record, _ := rawjson.Parse(data)
		return record.Object("secrets").Object("SHOP_KEY").Text("key")
	}
	before := sealedWith()
	old := filepath.Join(g.Inventory().StateDir, inventory.KeyFile)
	withKeys(firstKey)
	soon(t, func() bool { return sealedWith() != before })
	check(t, os.Remove(old))
	withKeys(secondKey)
	contains(t, shown(ann.call("shop_length", "{}")), "a key that this gateway lacks")
	before = sealedWith()
	withKeys(secondKey + ", " + firstKey)
	soon(t, func() bool { return sealedWith() != before })
	withKeys(secondKey)
	contains(t, shown(ann.call("shop_length", "{}")), `"text":"11"`)
}
