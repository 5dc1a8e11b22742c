// Lists a gateway's tools with the TypeScript SDK, given only the URL: directly,
// or through mcp-remote. It opens pages with the program in BROWSER.
const { execFile } = require('node:child_process');
const { once } = require('node:events');
const http = require('node:http');
const { UnauthorizedError } = require('@modelcontextprotocol/sdk/client/auth.js');
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');

const [how, url] = process.argv.slice(2);
const newClient = () => new Client({ name: 'interop', version: '1' });

async function signIn() {
  const server = http.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const redirectUrl = `http://127.0.0.1:${server.address().port}/back`;
  const saved = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: 'TypeScript SDK', redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => { saved.client = client; },
    tokens: () => saved.tokens,
    saveTokens: (tokens) => { saved.tokens = tokens; },
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => { saved.verifier = verifier; },
    redirectToAuthorization: (page) => { execFile(process.env.BROWSER, [page.href]); },
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const first = transport(), back = once(server, 'request');
  await newClient().connect(first).catch((error) => { if (!(error instanceof UnauthorizedError)) throw error; });
  const [request, response] = await back;
  await first.finishAuth(new URL(request.url, redirectUrl).searchParams.get('code'));
  await new Promise((sent) => response.end('Signed in.', sent));
  saved.tokens.access_token = 'lost'; // so that it must refresh
  return transport();
}

(async () => {
  const client = newClient();
  await client.connect(how === 'sdk' ? await signIn() : new StdioClientTransport({ command: 'mcp-remote', args: [url], env: process.env }));
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(' '));
  await client.close();
  process.exit(0);
})();
