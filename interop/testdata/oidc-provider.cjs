// An OpenID provider on loopback that gives JWT access tokens to the client
// "robot". POST /rotate replaces its signing key. A token for the scope
// "brief" lasts three seconds.
const { generateKeyPairSync, randomUUID } = require('node:crypto');
const http = require('node:http');
const { Provider } = require('oidc-provider');

function handlerFor(issuer) {
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  return new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    clients: [{ client_id: 'robot', client_secret: 'secret', grant_types: ['client_credentials'], response_types: [], redirect_uris: [] }],
    extraTokenClaims: (_, token) => ({ groups: token.scopes.has('ops') ? ['ops'] : [] }),
    ttl: { ClientCredentials: (_, token) => (token.scopes.has('brief') ? 3 : 600) },
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, resource) => ({ scope: 'ops brief', audience: resource, accessTokenFormat: 'jwt' }),
      },
    },
  }).callback();
}

let issuer, handler;
const server = http.createServer((request, response) => {
  if (request.url !== '/rotate') return handler(request, response);
  handler = handlerFor(issuer);
  return response.end('{}');
});
server.listen(0, '127.0.0.1', () => {
  issuer = `http://127.0.0.1:${server.address().port}`;
  handler = handlerFor(issuer);
  console.log(`issuer at ${issuer}`);
});
