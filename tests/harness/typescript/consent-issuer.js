// oidc-provider on loopback, as the issuer of a service's tokens. It prints "port N" once it listens.
// It registers clients, binds tokens to a resource, rotates refresh tokens, and revokes a grant if one is used twice.
// A POST to /setup starts it afresh with { clients }. GET /grants lists each token request's type, or its error.
// A POST to /hold makes token requests wait until the next one, or with { status } fail.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const SERVICE = { client_id: "service", client_secret: "secret", grant_types: [], redirect_uris: [], response_types: [] };
let serve, grants, held, failing;

function setUp({ clients }) {
  const provider = new Provider(`http://localhost:${server.address().port}`, {
    clients: [SERVICE, ...clients],
    features: {
      registration: { enabled: true },
      revocation: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "orders refunds" }) },
    },
    rotateRefreshToken: true,
    ttl: { AccessToken: 600, RefreshToken: 3600, Grant: 3600, Session: 3600, Interaction: 600, IdToken: 600 },
  });
  provider.on("grant.success", (context) => grants.push(context.oidc.params.grant_type));
  provider.on("grant.error", (_, error) => grants.push(error.error));
  [serve, grants, held, failing] = [provider.callback(), [], null, null];
}

const server = createServer(async (request, response) => {
  if (request.url === "/grants") return response.end(JSON.stringify({ grants, held: held?.length ?? 0 }));
  if (request.url === "/setup") return setUp(await json(request)), response.end();
  if (request.url === "/hold") {
    const { status, release } = await json(request);
    held?.forEach((each) => each());
    [held, failing] = [release || status ? null : [], status];
    return response.end();
  }
  if (request.url === "/token" && failing) return response.writeHead(failing).end('{"error": "invalid_grant"}');
  if (request.url === "/token" && held) await new Promise((resolve) => held.push(resolve));
  serve(request, response);
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
