//go:build interop

package interop

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// An accountUser has a browser, and a token for their agent.
type accountUser struct {
	tab
	name, token string
}

func TestUsersConnectTheirOwnAccounts(t *testing.T) {
	const tokenLife = 3 * time.Second
	listen, broker := unusedAddress(t), unusedAddress(t)
	root := "http://" + listen
	site := func(life time.Duration) string {
		_, issuer, _ := strings.Cut(start(t, ".", "issuer at ", "node", "testdata/account-site.cjs", root+"/oauth/callback", fmt.Sprint(life.Seconds())), " at ")
		return issuer
	}
	company, upstream := site(time.Hour), site(tokenLife)
	hub := folder(t, fmt.Sprintf(`
broker: {listen: %q, workers: [{name: far, token: the-token-of-the-far-worker, services: [git]}]}
gateway:
  listen: %q
  naming: short
  auth:
    tokens: true
    sso: {issuer: %q, client_id: toolfab, secret: the-client-secret, user_claim: email}`, broker, listen, company))
	far := folder(t, fmt.Sprintf(`
name: far
broker: {url: "nats://%s", token: the-token-of-the-far-worker}
services:
  git: {url: "%s/mcp", auth: {type: oauth, client_id: toolfab, secret: the-client-secret}}`, broker, upstream))

	// until repeats a call while its tool is not listed yet.
	until := func(u accountUser, name, want string) {
		t.Helper()
		for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
			out, _ := exec.CommandContext(t.Context(), need(t, "toolfab"), "call", root+"/mcp", name, "--auth", u.token).CombinedOutput()
			if strings.Contains(string(out), want) {
				return
			} else if strings.Contains(string(out), "I am ") || time.Since(began) > 30*time.Second {
				t.Fatalf("%s got %s, want %s", u.name, out, want)
			}
		}
	}
	refreshes := func() string {
		resp, err := http.Get(upstream + "/refreshes")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		count, _ := io.ReadAll(resp.Body)
		return string(count)
	}
	ann, bob := accountUser{name: "ann@corp.example"}, accountUser{name: "bob@corp.example"}
	both := func() {
		t.Helper()
		until(ann, "git_me", "I am ann-at-git")
		until(bob, "git_me", "I am bob-at-git")
	}
	start(t, far, "waiting for the broker", "toolfab", "worker")
	for _, u := range []*accountUser{&ann, &bob} {
		u.token = strings.TrimSpace(run(t, hub, "toolfab", "token", "create", u.name))
		u.tab = openTab(t, "about:blank")
	}

	connected := t.Run("before the restart", func(run *testing.T) { // whose end stops the gateway
		start(run, hub, "Try: toolfab list ", "toolfab", "serve")
		until(ann, "git_connect_account", root+"/connect/git")
		for account, u := range map[string]accountUser{"ann-at-git": ann, "bob-at-git": bob} {
			u.t = run
			u.do(chromedp.Navigate(root+"/connect/git"), chromedp.SendKeys("#account", u.name+"\r"), chromedp.WaitVisible(`//h1[starts-with(., "Connect your account")]`))
			u.see("body", u.name)
			u.press("Connect")
			u.do(chromedp.SendKeys("#account", account+"\r"), chromedp.WaitVisible(`//h1[starts-with(., "Connected to git")]`))
		}
		both()
		before := refreshes()
		time.Sleep(tokenLife)
		if both(); refreshes() == before {
			run.Error("no token was renewed")
		}
	})
	if !connected {
		return
	}
	start(t, hub, "Try: toolfab list ", "toolfab", "serve")
	time.Sleep(tokenLife)
	both()
	for _, u := range []accountUser{ann, bob} {
		u.do(chromedp.Navigate(root + "/#/connections"))
		u.see(".connection", "Your own account, since")
	}

	if shown := run(t, hub, "toolfab", "user", "show", ann.name); !strings.Contains(shown, "a connected account") {
		t.Errorf("user show printed %s", shown)
	}
	run(t, hub, "toolfab", "user", "disable", ann.name)
	until(ann, "git_me", "401")
	until(bob, "git_me", "I am bob-at-git")
	run(t, hub, "toolfab", "user", "enable", ann.name)
	ann.token = strings.TrimSpace(run(t, hub, "toolfab", "token", "create", ann.name))
	until(ann, "git_me", root+"/connect/git")

	bob.press("Disconnect")
	bob.see(".connection", "not connected")
	until(bob, "git_me", root+"/connect/git")
}
