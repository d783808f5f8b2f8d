// A bank on the official TypeScript SDK, with sessions and an event store. Usage: node bank.js PORT PAYMENTS [stateless]
// It appends each payment to the file PAYMENTS, and prints its port once it listens.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const [port, payments, stateless] = process.argv.slice(2);
const sessions = new Map();
const text = (words) => ({ type: "text", text: words });

function bank() {
  const server = new McpServer({ name: "bank", version: "1" });
  const payment = (name, settings, then) =>
    server.registerTool(name, { inputSchema: { amount: z.number() }, ...settings }, ({ amount }) => {
      appendFileSync(payments, `${name} ${amount}\n`);
      return then();
    });

  payment("pay", {}, () => ({ content: [text("Paid.")] }));
  payment("pay_with_400", {}, () => ({ content: [] })); // The HTTP layer answers this one.
  payment("pay_and_die", {}, async () => {
    await sleep(200); // The client gets the event from which it can resume.
    process.exit(1);
  });
  payment("pay_with_bad_content", {}, () => ({ content: [{ type: "text", text: 7 }] }));
  payment("pay_with_bad_output", { outputSchema: { id: z.string() } }, () => ({
    content: [],
    structuredContent: { id: 7 },
  }));
  server.registerTool("get_order", { outputSchema: { version: z.number() } }, () => ({
    content: [text("On hold: do not ship.")],
    structuredContent: { version: 3 },
  }));
  server.registerTool(
    "edit_page",
    { inputSchema: { title: z.string(), private: z.boolean().optional().meta({ default: false }) } },
    (given) => ({ content: [text(JSON.stringify(given))] }),
  );
  return server;
}

async function open() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: stateless ? undefined : randomUUID,
    eventStore: new InMemoryEventStore(),
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await bank().connect(transport);
  return transport;
}

const http = createServer(async (request, response) => {
  const id = request.headers["mcp-session-id"];
  const body = request.method === "POST" ? await json(request).catch(() => null) : undefined;
  if (body === null) return response.destroy(); // A client that closes its session may hang up in mid-request.
  const transport = id ? sessions.get(id) : await open();
  if (transport && body?.params?.name === "pay_with_400") {
    appendFileSync(payments, `pay_with_400 ${body.params.arguments.amount}\n`);
    response.writeHead(400).end("The receipt could not be printed.");
  } else if (transport) await transport.handleRequest(request, response, body);
  else response.writeHead(400).end("No such session.");
});
http.listen(Number(port), "127.0.0.1", () => console.log(http.address().port));
