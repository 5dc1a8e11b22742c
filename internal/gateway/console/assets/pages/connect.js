// How to connect each editor. With single sign-on the URL is enough. Otherwise
// the snippets name a variable, and never hold the token.
import { absolute } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { shellWord } from "../lib/format.js";
import { card, code, jsonBlock, tabs, textBlock } from "../lib/widgets.js";

function snippets(session, toolset) {
  const needsToken = Boolean(session.user) && !session.sso;
  const url = absolute(toolset ? `mcp/${toolset}` : "mcp");
  const name = toolset ? `toolfab-${toolset}` : "toolfab";
  const headers = (token) => needsToken && { headers: { Authorization: `Bearer ${token}` } };
  const header = session.user ? ' \\\n  --header "Authorization: Bearer $TOOLFAB_TOKEN"' : "";
  const inFile = (file, block) => [h("p", "Add to ", code(file), ":"), block];
  const inShell = (command) => [h("p", "Run:"), textBlock(command)];
  const prompt = needsToken && { inputs: [{ id: "toolfab-token", type: "promptString", description: "Toolfab token", password: true }] };
  const bridge = { command: "toolfab", args: ["connect", url, ...(needsToken ? ["--auth", "YOUR_TOKEN"] : [])] };
  return [
    ["Claude Code", () => inShell(`claude mcp add --transport http ${name} ${shellWord(url)}${needsToken ? header : ""}`)],
    ["Claude Desktop", () => inFile("claude_desktop_config.json", jsonBlock({ mcpServers: { [name]: bridge } }))],
    ["Cursor", () => inFile(".cursor/mcp.json", jsonBlock({ mcpServers: { [name]: { url, ...headers("${env:TOOLFAB_TOKEN}") } } }))],
    ["VS Code", () => inFile(".vscode/mcp.json", jsonBlock({ ...prompt, servers: { [name]: { type: "http", url, ...headers("${input:toolfab-token}") } } }))],
    ["Codex", () => inFile("~/.codex/config.toml",
      textBlock(`[mcp_servers.${name}]\nurl = ${JSON.stringify(url)}${needsToken ? '\nbearer_token_env_var = "TOOLFAB_TOKEN"' : ""}`))],
    ["Gemini CLI", () => inFile("~/.gemini/settings.json", jsonBlock({ mcpServers: { [name]: { httpUrl: url, ...headers("${TOOLFAB_TOKEN}") } } }))],
    ["Windsurf", () => inFile("~/.codeium/windsurf/mcp_config.json", jsonBlock({ mcpServers: { [name]: { serverUrl: url, ...headers("${env:TOOLFAB_TOKEN}") } } }))],
    ["Zed", () => inFile("settings.json", jsonBlock({ context_servers: { [name]: { url, ...headers("YOUR_TOKEN") } } }))],
    !toolset && ["curl", () => inShell(`curl ${shellWord(absolute("api/openapi.json"))}${header}`)],
  ].filter(Boolean);
}

export function connectCard(session) {
  const signedIn = Boolean(session.user);
  const editors = h("div");
  const show = (toolset) => fill(editors, tabs("Editor", snippets(session, toolset)));
  const choice = session.toolsets && h("select", { "aria-label": "Toolset", onchange: (event) => show(event.target.value) },
    h("option", { value: "" }, "All tools"), session.toolsets.map((name) => h("option", { value: name }, `Toolset ${name}`)));
  show("");
  return card("Connect an editor", signedIn && h("span.muted", session.sso ? "Each opens a browser to sign in" : "Each needs a token of yours"), [choice && h("p", choice), editors]);
}
