//go:build interop

package interop

import (
	"net"
	"strings"
	"testing"
)

// appHost does with the TypeScript SDK what the host of an MCP App does: it
// reads the tool's page, and passes on the call that is written in the page.
const appHost = `
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const assert = require("assert");
const mimeType = "text/html;profile=mcp-app";
(async () => {
  for (const [path, name, poll] of JSON.parse(process.argv[2])) {
    const client = new Client({ name: "host", version: "1" }, { capabilities: { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: [mimeType] } } } });
    await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[1] + path)));
    let tool;
    while (!(tool = (await client.listTools()).tools.find((t) => t.name === name))) await new Promise((done) => setTimeout(done, 50));
    const uri = tool._meta.ui.resourceUri;
    const [page] = (await client.readResource({ uri })).contents;
    assert(uri.startsWith("ui://") && page.uri === uri && page.mimeType === mimeType && page.text.includes("poll-system-stats"), uri);
    assert((await client.callTool({ name, arguments: {} })).structuredContent.hostname);
    assert((await client.callTool({ name: poll, arguments: {} })).structuredContent.memory);
    await client.close();
  }
})();`

func TestARealAppWorksOnTheGatewayAToolsetAndAWorker(t *testing.T) {
	const app = "{command: mcp-system-monitor-server, args: [--stdio]}"
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	listener.Close()
	dir := folder(t, `
broker: {listen: "`+address+`", token: a-token-for-this-test}
services: {near: `+app+`}
gateway:
  naming: short
  toolsets: {remote: {include: {service: worker, tasks: ["get-*", "poll-*"]}}}
`)
	url := serve(t, dir)
	run(t, dir, "node", "-e", appHost, url, `[["", "near_get-system-info", "poll-system-stats"]]`)
	if exported := run(t, dir, "toolfab", "list", url, "--format", "anthropic"); !strings.Contains(exported, "near_get-system-info") || strings.Contains(exported, "poll-system-stats") {
		t.Errorf("a model is given %s", exported)
	}

	// The second copy has the same page URI and the same tools.
	start(t, folder(t, `{broker: {url: "nats://`+address+`", token: a-token-for-this-test}, services: {worker: `+app+`}}`), "worker", "toolfab", "worker")
	run(t, dir, "node", "-e", appHost, url, `[["/remote", "worker_get-system-info", "poll-system-stats"], ["", "worker_get-system-info", "worker_poll-system-stats"]]`)
}
