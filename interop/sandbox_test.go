//go:build interop && linux

package interop

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const sandboxed = `
services:
  files: {command: mcp-server-filesystem, args: [.], sandbox: {write: .}}
  memory:
    command: npx
    args: [--offline, --no, mcp-server-memory]
    cwd: %[1]s/npm
    env: {MEMORY_FILE_PATH: %[2]s/notes/memory.jsonl, npm_config_update_notifier: "false"}
    sandbox: {read: %[1]s/npm, write: notes}
  python: {command: python, args: [server.py], sandbox: {network: "%[3]s"}}
  node:
    sandbox: {read: [greeter, ca.pem], network: "%[3]s"}
    env: {NODE_EXTRA_CA_CERTS: ca.pem, npm_config_update_notifier: "false"}
    tasks:
      fetch: {args: {url: {type: string}}, run: [node, fetch.mjs, "{url}"]}
      older: {args: {url: {type: string}}, run: [node, older.mjs, "{url}"], env: {NODE_OPTIONS: --no-use-env-proxy}}
      npx: {run: [npx, --offline, --yes, --install-links, ./greeter]}
`

const sandboxedPython = `
import ssl, urllib.request
from fastmcp import FastMCP
mcp = FastMCP("python")

@mcp.tool
def fetch(url: str) -> str:
    return urllib.request.urlopen(url, context=ssl._create_unverified_context()).read().decode()

mcp.run(show_banner=False)
`

// As root, the gateway runs as nobody, with the programs mounted where that user can reach them.
const asNobody = `mount --bind "$0" "$1" && shift && chown 65534:65534 . notes && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"`

func TestSandboxedServers(t *testing.T) {
	t.Parallel()
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	listed, other := httptest.NewTLSServer(hello), httptest.NewServer(hello)
	defer listed.Close()
	defer other.Close()
	dir, installed := t.TempDir(), filepath.Join(need(t, "mcp-server-memory"), "../../../..")
	peers := installed
	if os.Geteuid() == 0 {
		peers = t.TempDir()
	}
	const fetch = "console.log(await (await fetch(process.argv[2])).text())"
	run(t, dir, "sh", "-c", `mkdir notes greeter && cp "$0" . && chmod 755 . ..`, need(t, "toolfab"))
	for name, text := range map[string]string{
		"inventory.yaml": fmt.Sprintf(sandboxed, peers, dir, listed.Listener.Addr()), ".env": "SECRET=hunter2", "server.py": sandboxedPython,
		"ca.pem":               string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listed.Certificate().Raw})),
		"greeter/package.json": `{"name": "greeter", "version": "1.0.0", "bin": "greet.js"}`, "greeter/greet.js": "#!/usr/bin/env node\nconsole.log('greetings')",
		"fetch.mjs": fetch,
		// This one loads the preload as a Node that lacks the flag would.
		"older.mjs": `process.allowedNodeEnvironmentFlags = new Set(); await import("node:fs").then(fs => new Function("require", fs.readFileSync("/.sandbox/fetch.cjs", "utf8"))(process.getBuiltinModule));` + fetch,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	command := []string{"env", "HOME=" + dir + "/notes", "XDG_CACHE_HOME=" + dir + "/cache", "XDG_CONFIG_HOME=" + dir + "/config",
		"PATH=" + peers + "/conda/bin:" + peers + "/npm/node_modules/.bin:/usr/bin:/bin", "./toolfab", "serve", "--listen", "127.0.0.1:0"}
	if os.Geteuid() == 0 {
		command = append([]string{"unshare", "--mount", "sh", "-c", asNobody, installed, peers}, command...)
	}
	line := start(t, dir, "Try: toolfab list ", command[0], command[1:]...)
	url := line[strings.LastIndex(line, " ")+1:]
	refused := "refused a connection to " + other.Listener.Addr().String()
	for _, c := range []struct {
		want string
		call []string
	}{
		{"Successfully", []string{"files__task_write_file", "path=notes/new", "content=text"}},
		{"ENOENT", []string{"files__task_read_text_file", "path=.env"}},
		{"EROFS", []string{"files__task_write_file", "path=inventory.yaml", "content=text"}},
		{"Ada", []string{"memory__task_create_entities", `entities=[{"name": "Ada", "entityType": "note", "observations": []}]`}},
		{"hello", []string{"python__task_fetch", "url=" + listed.URL}},
		{"403", []string{"python__task_fetch", "url=" + other.URL}},
		{"hello", []string{"node__task_fetch", "url=" + listed.URL}},
		{refused, []string{"node__task_fetch", "url=" + other.URL}},
		{"hello", []string{"node__task_older", "url=" + listed.URL}},
		{"the sandbox's proxy answered 403", []string{"node__task_older", "url=" + other.URL}},
		{"greetings", []string{"node__task_npx"}},
	} {
		c.call[0] = "service_" + c.call[0]
		out, _ := exec.CommandContext(t.Context(), "toolfab", append([]string{"call", url}, c.call...)...).CombinedOutput() // some must fail
		if !strings.Contains(string(out), c.want) {
			t.Errorf("%q: want %q in:\n%s", c.call, c.want, out)
		}
	}
	if text, _ := os.ReadFile(filepath.Join(dir, "notes", "memory.jsonl")); !strings.Contains(string(text), "Ada") {
		t.Errorf("the memory file holds %q", text)
	}
}
