// An OpenID provider on loopback with registration off, whose one client is
// "toolfab" and returns to the address in the first argument. Anyone may sign in
// under any name. Its access tokens last as many seconds as the second argument
// says, and a refresh token works once. It also serves MCP at /mcp, where the
// tool "me" names the account of the caller's token. GET /refreshes counts those.
const { generateKeyPairSync, randomUUID } = require('node:crypto');
const http = require('node:http');
const { text } = require('node:stream/consumers');
const { Provider } = require('oidc-provider');

const [redirect, seconds] = process.argv.slice(2);
let issuer, provider, refreshes = 0;

function start(port) {
  issuer = `http://127.0.0.1:${port}`;
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  provider = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    clients: [{ client_id: 'toolfab', client_secret: 'the-client-secret', grant_types: ['authorization_code', 'refresh_token'], redirect_uris: [redirect] }],
    // Browsers do not keep cookies apart by port.
    cookies: { keys: [randomUUID()], names: { session: `s${port}`, interaction: `i${port}`, resume: `r${port}` } },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId, email: accountId, email_verified: true }) }),
    claims: { email: ['email', 'email_verified'] },
    conformIdTokenClaims: false,
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    clockTolerance: 0,
    ttl: { AccessToken: Number(seconds), Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    features: {
      devInteractions: { enabled: false },
      revocation: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope: 'read', accessTokenFormat: 'opaque' }) },
    },
  });
  provider.on('refresh_token.consumed', () => refreshes++);
  console.log(`issuer at ${issuer}`);
}

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === 'GET') {
    response.setHeader('Content-Type', 'text/html');
    return response.end('<form method="post"><input id="account" name="account"><button>Continue</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get('account');
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, 'read');
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

async function mcp(request, response) {
  const token = await provider.AccessToken.find(request.headers.authorization?.slice('Bearer '.length) ?? 'none');
  if (token?.aud !== `${issuer}/mcp`) return response.writeHead(401, { 'WWW-Authenticate': `Bearer resource_metadata="${issuer}/resource"` }).end();
  if (request.method !== 'POST') return response.writeHead(405).end();
  const { id, method } = JSON.parse(await text(request));
  if (id === undefined) return response.writeHead(202).end();
  const result = {
    initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'site', version: '1' } },
    ping: {},
    'tools/list': { tools: [{ name: 'me', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: `I am ${token.accountId}` }] },
  }[method];
  response.setHeader('Content-Type', 'application/json');
  return response.end(JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'no such method' } }) }));
}

const server = http.createServer((request, response) => {
  if (request.url.startsWith('/interaction/')) return signIn(request, response);
  if (request.url === '/mcp') return mcp(request, response);
  if (request.url === '/refreshes') return response.end(String(refreshes));
  if (request.url !== '/resource') return provider.callback()(request, response);
  response.setHeader('Content-Type', 'application/json');
  return response.end(JSON.stringify({ resource: `${issuer}/mcp`, authorization_servers: [issuer], scopes_supported: ['read'] }));
});
server.listen(0, '127.0.0.1', () => start(server.address().port));
