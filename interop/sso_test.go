//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// freeAddress is for a gateway whose URL others must know before it starts.
func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// startSSOProvider returns the issuer of a provider whose one client is a gateway.
func startSSOProvider(t *testing.T, root string) string {
	_, issuer, _ := strings.Cut(start(t, ".", "issuer at ", "node", "testdata/sso-provider.cjs", root), " at ")
	return issuer
}

// signInAtProvider fills in the provider's login page, and agrees on the next.
func (b tab) signInAtProvider(user string) {
	b.t.Helper()
	b.do(chromedp.SendKeys("[name=login]", user), chromedp.SendKeys("[name=password]", "any\r"))
	b.press("Continue")
}

// runWithBrowser runs a program to its end, hands the page that it opens to
// visit, and returns its stdout.
func runWithBrowser(t *testing.T, visit func(page string), program string, args ...string) string {
	t.Helper()
	opener := filepath.Join(t.TempDir(), "open")
	if err := os.WriteFile(opener, []byte("#!/bin/sh\nprintf %s \"$1\" >\"$0.new\" && mv \"$0.new\" \"$0.page\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), need(t, program), args...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "BROWSER="+opener), &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for visited := false; ; {
		select {
		case err := <-ended:
			if err != nil || !visited {
				t.Fatalf("%s %q: %v, having opened a page: %v\n%s%s", program, args, err, visited, &stdout, &stderr)
			}
			return stdout.String()
		case <-time.After(50 * time.Millisecond):
			if page, err := os.ReadFile(opener + ".page"); err == nil && !visited {
				visited = true
				visit(string(page))
			}
		}
	}
}

func TestSingleSignOn(t *testing.T) {
	address := freeAddress(t)
	root := "http://" + address
	dir := folder(t, fmt.Sprintf(`
services:
  lab: {tasks: {greet: {description: Greet., run: [echo, hello]}}}
gateway:
  auth:
    sso: {issuer: %q, client_id: toolfab, secret: secret, user_claim: email, require: '"staff" in user.groups'}`, startSSOProvider(t, root)))
	run(t, dir, "toolfab", "check")
	start(t, dir, "Try: toolfab list ", "toolfab", "serve", "--listen", address)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("MCP_REMOTE_CONFIG_DIR", t.TempDir())
	contains := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}

	b := openTab(t, root+"/#/tokens")
	b.press("Sign in with")
	b.signInAtProvider("ann")
	b.do(chromedp.SendKeys("#token-name", "nightly\r"))
	b.see(".who", "ann@example.com")
	b.see("td", "nightly")
	b.see("pre", "tf_")
	own := b.eval(`document.querySelector("pre").innerText.trim()`)
	contains(run(t, dir, "toolfab", "list", root+"/mcp", "--auth", own), "greet")
	b.press("Overview")
	b.see("pre", root+"/mcp")
	if snippet := b.eval(`document.querySelector("pre").innerText`); strings.Contains(snippet, "Bearer") {
		t.Errorf("the snippet is not the bare URL: %s", snippet)
	}

	agree := func(page string) {
		b.do(chromedp.Navigate(page))
		b.see("dd", root+"/mcp")
		b.press("Allow")
		b.press("Continue") // at the provider, which knows ann by now
	}
	contains(runWithBrowser(t, agree, "node", "testdata/sso-client.cjs", "sdk", root+"/mcp"), "greet")
	contains(runWithBrowser(t, agree, "node", "testdata/sso-client.cjs", "mcp-remote", root+"/mcp"), "greet")
	runWithBrowser(t, agree, "toolfab", "login", root+"/mcp")
	contains(run(t, dir, "toolfab", "list", root+"/mcp"), "greet")
	contains(run(t, dir, "toolfab", "user", "show", "ann@example.com"), "4 logins, 1 token")

	run(t, dir, "toolfab", "user", "disable", "ann@example.com")
	contains(run(t, dir, "toolfab", "user", "show", "ann@example.com"), "holds nothing")
	if out, err := exec.Command("toolfab", "list", root+"/mcp", "--auth", own).CombinedOutput(); err == nil {
		t.Errorf("her token still works: %s", out)
	}
	b.do(chromedp.Navigate(root))
	b.press("Sign in with")
	b.press("Continue")
	b.do(chromedp.WaitVisible("main > header"))
	b.see("p", "the user is disabled")
}
