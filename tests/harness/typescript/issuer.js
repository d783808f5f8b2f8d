// An OAuth issuer on loopback with one client. Usage: node issuer.js ID SECRET. It prints "port N" once it listens.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [client_id, client_secret] = process.argv.slice(2);
const server = createServer();
server.listen(0, "127.0.0.1", () => {
  const { port } = server.address();
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id, client_secret, grant_types: ["client_credentials"], redirect_uris: [], response_types: [] }],
    features: {
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      devInteractions: { enabled: false },
    },
    ttl: { ClientCredentials: 600 },
  });
  server.on("request", provider.callback());
  console.log(`port ${port}`);
});
