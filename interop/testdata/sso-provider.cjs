// An OpenID provider on loopback with no registration. Its one client is the
// gateway whose URL is the argument. Any name and password sign in.
const http = require('node:http');
const { Provider } = require('oidc-provider');

const server = http.createServer().listen(0, '127.0.0.1', () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{
      client_id: 'toolfab', client_secret: 'secret', grant_types: ['authorization_code', 'refresh_token'],
      redirect_uris: [`${process.argv[2]}/oauth/callback`],
    }],
    claims: { openid: ['sub'], email: ['email'], groups: ['groups'] },
    conformIdTokenClaims: false,
    rotateRefreshToken: true,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: ['staff'] }) }),
    features: { registration: { enabled: false } },
  });
  provider.use(async (ctx, next) => { // its pages would fetch a font from the internet
    await next();
    if (typeof ctx.body === 'string') ctx.body = ctx.body.replace(/@import url\(.*?\);/g, '');
  });
  server.on('request', provider.callback());
  console.log(`issuer at ${issuer}`);
});
