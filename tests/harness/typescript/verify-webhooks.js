// Reads [{ sender, secret, body, headers }] on standard input, and prints whether each sender's own SDK takes it.
import { json } from "node:stream/consumers";
import { verify } from "@octokit/webhooks-methods";
import "@shopify/shopify-api/adapters/web-api";
import { ApiVersion, LogSeverity, shopifyApi } from "@shopify/shopify-api";
import { Webhook } from "svix";

const verifiers = {
  github: ({ secret, body, headers }) => verify(secret, body, headers["X-Hub-Signature-256"]),
  async shopify({ secret, body, headers }) {
    const { webhooks } = shopifyApi({
      apiKey: "key",
      apiSecretKey: secret,
      apiVersion: ApiVersion.Unstable,
      hostName: "localhost",
      isEmbeddedApp: false,
      logger: { level: LogSeverity.Error },
    });
    const rawRequest = new Request("http://localhost/", { method: "POST", headers, body });
    return (await webhooks.validate({ rawBody: body, rawRequest })).valid;
  },
  svix({ secret, body, headers }) {
    try {
      new Webhook(secret).verify(body, headers);
      return true;
    } catch {
      return false;
    }
  },
};

const webhooks = await json(process.stdin);
console.log(JSON.stringify(await Promise.all(webhooks.map((webhook) => verifiers[webhook.sender](webhook)))));
