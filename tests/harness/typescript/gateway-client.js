// A TypeScript SDK's client of a gateway. Usage: node gateway-client.js 1.x|2.x|tasks URL TOKEN.
// It reads, refunds and adds a note, accepts whatever it is asked, and prints what it saw as JSON.
const [kind, url, token] = process.argv.slice(2);
const clientInfo = { name: "test", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
const MODERN = "2026-07-28";
const seen = { asked: [], waited: [], errors: [] };
const clients = [];

function accept({ params }) {
  seen.asked.push(params.message);
  return { action: "accept", content: {} };
}

async function connect() {
  const capabilities = { elicitation: { form: {} } };
  let client, transport;
  if (kind === "1.x") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
    client = new Client(clientInfo, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, accept);
    transport = new StreamableHTTPClientTransport(new URL(url), options);
  } else {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    client = new Client(clientInfo, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", accept);
    transport = new StreamableHTTPClientTransport(new URL(url), options);
  }
  client.onerror = (error) => seen.errors.push(String(error));
  await client.connect(transport);
  clients.push(client);
  seen.revision = transport.protocolVersion;
  return client;
}

// Has the test approve a call, once the client has seen that it waits.
function approve(name) {
  if (!seen.waited.includes(name)) seen.waited.push(name), console.log("approve");
}

function byWaiting(client) {
  return async (name, args) => {
    let result = await client.callTool({ name, arguments: args });
    while (result._meta["stewardry/status"] === "pending") {
      if (result._meta["stewardry/waits-for"] === "approval") approve(name);
      const call = result._meta["stewardry/call"];
      result = await client.callTool(call ? { name: "wait_for_call", arguments: { call } } : { name, arguments: args });
    }
    return result;
  };
}

async function byTasks(client) {
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { createTaskSessionFromClient, resultFromTaskOutcome } = await import("@modelcontextprotocol/ext-tasks/client");
  // The extension's package leaves it to its host to send a request and to hand back the response.
  const rawDispatch = (request) =>
    new Promise((resolve, reject) => {
      const transport = new StreamableHTTPClientTransport(new URL(url), options);
      transport.onmessage = ({ result, error }) => resolve(error ? { kind: "error", error } : { kind: "result", result });
      transport.start().then(() => transport.send({ jsonrpc: "2.0", id: 1, ...request })).catch(reject);
    });
  const open = async (clientCapabilities) =>
    createTaskSessionFromClient(await connect(), {
      endpointId: url,
      rawDispatch,
      v2RequestFraming: { protocolVersion: MODERN, clientInfo, clientCapabilities },
      onInputRequest: async (request) => accept(request),
      onError: client.onerror,
    });
  // A session without forms makes the call, and one with them takes its task over. So it is the task that asks.
  const [withoutForms, withForms] = [await open({}), await open({ elicitation: { form: {} } })];
  return async (name, args) => {
    let execution = await withoutForms.callTool(name, args);
    if (execution.kind === "task") {
      if (name === "refund") approve(name);
      let reference;
      await execution.handoff((given) => void (reference = given));
      execution = await withForms.resumeTask(reference);
    }
    return resultFromTaskOutcome((await execution.settle()).outcome);
  };
}

const client = await connect();
const call = kind === "tasks" ? await byTasks(client) : byWaiting(client);
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.results = [
  await call("get_order", { order_id: "7" }),
  await call("refund", { order_id: "7", amount: 80 }),
  await call("add_note", { text: "Sorry." }),
].map((result) => result.structuredContent ?? result);
console.log(JSON.stringify(seen));
await Promise.all(clients.map((each) => each.close()));
