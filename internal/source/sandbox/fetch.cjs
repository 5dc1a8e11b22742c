// Sends fetch through the sandbox's proxy, in a Node too old for NODE_USE_ENV_PROXY.
const direct = globalThis.fetch;
if (direct && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const proxy = new URL(process.env.HTTP_PROXY || "http://127.0.0.1:3128");
  const connect = ({ hostname, protocol, port, servername }, done) => {
    const secure = protocol === "https:";
    const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (secure ? 443 : 80)}`;
    require("node:http")
      .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: false })
      .once("error", done)
      .once("connect", ({ statusCode }, socket) => {
        if (statusCode !== 200) {
          socket.destroy();
          return done(new Error(`the sandbox's proxy answered ${statusCode} for ${path}`));
        }
        if (!secure) return done(null, socket);
        const tls = require("node:tls").connect({ socket, host: hostname, servername: servername || undefined });
        tls.once("error", done).once("secureConnect", () => done(null, tls.off("error", done)));
      })
      .end();
  };
  let dispatcher;
  globalThis.fetch = function fetch(resource, options) {
    if (!dispatcher) {
      new Response(); // loads Node's HTTP client, whose Agent class has no public name
      const Agent = globalThis[Symbol.for("undici.globalDispatcher.1")].constructor;
      dispatcher = new Agent({ connect });
    }
    return direct(resource, { dispatcher, ...options });
  };
}
