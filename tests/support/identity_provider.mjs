// npm's `oidc-provider` over TLS on loopback. `identity_provider.py` starts it.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";

const { library, port, pem, clients, key, claims } = JSON.parse(process.argv[2]);
const { default: Provider } = await import(library);
const people = new Map();
let changes = {};

const provider = new Provider(`https://localhost:${port}`, {
  clients,
  claims,
  jwks: { keys: [key] },
  cookies: { keys: ["for tests"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, accountId) => ({ accountId, claims: () => people.get(accountId) }),
  renderError: (context, error) => { context.body = error; },
  async loadExistingGrant({ oidc }) {  // nobody is asked for consent
    const { accountId } = oidc.session;
    const grant = new provider.Grant({ accountId, clientId: oidc.client.clientId });
    grant.addOIDCScope(oidc.params.scope);
    await grant.save();
    return grant;
  },
});

provider.use(async (context, next) => {
  if (context.path === "/changes") {
    changes = JSON.parse(await text(context.req));
    context.status = 204;
  } else if (!context.path.startsWith("/interaction/")) {
    await next();
    const change = changes[context.path];
    if (change) context.body = typeof change === "string" ? change : { ...context.body, ...change };
  } else if (context.method === "GET") {
    context.body = '<form method="post"><input name="claims"><button>Continue</button></form>';
  } else {
    const person = JSON.parse(new URLSearchParams(await text(context.req)).get("claims"));
    people.set(person.sub, person);
    const result = person.sub ? { login: { accountId: person.sub } } : { error: "access_denied" };
    context.status = 303;
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  }
});

const both = readFileSync(pem);
createServer({ key: both, cert: both }, provider.callback()).listen(port, "127.0.0.1");
