//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// typeScriptClient lists and calls with the TypeScript SDK, which checks every
// definition and result against its schemas.
const typeScriptClient = `
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const [url, name, args] = process.argv.slice(1);
(async () => {
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  await Promise.all([client.listTools(), client.listPrompts(), client.listResources(), client.listResourceTemplates()]);
  console.log(JSON.stringify(await client.callTool({ name, arguments: JSON.parse(args) })));
  await client.close();
})();`

func TestRealClientsCallRealServersThroughTheGateway(t *testing.T) {
	dir := folder(t, `
services:
  everything: {command: mcp-server-everything}
  files: {command: mcp-server-filesystem, args: [.]}
`)
	if err := os.WriteFile(filepath.Join(dir, "note.txt"), []byte("seen through the gateway"), 0o600); err != nil {
		t.Fatal(err)
	}
	url := serve(t, dir)
	clients := map[string]func(tool, args string) []string{
		"toolfab": func(tool, args string) []string { return []string{"call", url, tool, args} },
		"fastmcp": func(tool, args string) []string { return []string{"call", url, tool, args, "--auth", "none"} },
		"node":    func(tool, args string) []string { return []string{"-e", typeScriptClient, url, tool, args} },
		"mcporter": func(tool, args string) []string {
			return []string{"call", "--http-url", url, "--allow-http", "--tool", tool, "--args", args}
		},
	}
	for program, words := range clients {
		for _, c := range []struct{ tool, args, want string }{
			{"service_everything__task_get-sum", `{"a":20,"b":22}`, "42"},
			{"service_files__task_read_text_file", `{"path":"note.txt"}`, "seen through the gateway"},
			{"service_fastmcp__task_get_tools", `{"brief":true,"name":"*echo"}`, "service_everything__task_echo"},
		} {
			if out := run(t, dir, program, words(c.tool, c.args)...); !strings.Contains(out, c.want) {
				t.Errorf("%s called %s and printed %s", program, c.tool, out)
			}
		}
	}
}
