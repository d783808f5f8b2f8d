// oidc-provider on loopback, with its own login pages. It prints "port N" once it listens.
// A POST to /setup starts it afresh with { clients, accounts, userinfo, ...settings }; all else keeps its default.
// `userinfo` is { status, body }, and stands in for that endpoint's answer, as a faulty issuer's would.
// With `resources: true` it registers any client, and gives JWTs with the account's claims for the resource asked for.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

let serve;
const server = createServer(async (request, response) => {
  if (request.url !== "/setup") return serve(request, response);
  const { accounts, userinfo, resources, ...settings } = await json(request);
  if (accounts) {
    settings.claims = { email: ["email", "email_verified"], profile: ["groups"] };
    settings.findAccount = (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) });
  }
  if (resources) {
    const getResourceServerInfo = (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" });
    settings.features = { registration: { enabled: true }, resourceIndicators: { getResourceServerInfo } };
    settings.extraTokenClaims = (_, token) => accounts[token.accountId];
  }
  // Under this name it is another site than the cockpit, so that a browser's rules for cookies apply.
  const provider = new Provider(`http://localhost:${server.address().port}`, settings);
  provider.use(async (context, next) => {
    await next();
    if (userinfo && context.oidc?.route === "userinfo") Object.assign(context, userinfo);
  });
  serve = provider.callback();
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
