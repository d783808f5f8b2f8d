// Checks requests against an OpenAPI document with openapi-backend, which shares no code with Stewardry.
// It reads {document, requests} from standard input, and prints each request's operation, errors and values.
import { text } from "node:stream/consumers";
import { OpenAPIBackend } from "openapi-backend";

function forAjv(key, value) {
  // Ajv refuses a `nullable` that has no `type` beside it. Without them all, the document is only stricter.
  if (key === "nullable" && typeof value === "boolean") return undefined;
  // A parameter arrives as text, so "7" would fit both choices of a `oneOf` of integer and string.
  return value?.in && value.schema?.oneOf ? { ...value, schema: { anyOf: value.schema.oneOf } } : value;
}

const { document, requests } = JSON.parse(await text(process.stdin), forAjv);
const ajvOpts = { strict: false, validateFormats: false, logger: false };
const api = new OpenAPIBackend({ definition: document, quick: true, ajvOpts });
await api.init();

const verdicts = requests.map((request) => {
  const operation = api.matchOperation(request);
  if (!operation) return { operation: null };
  const { params, query } = api.router.parseRequest(request, operation);
  const { errors } = api.validateRequest(request, operation);
  return { operation: operation.operationId, errors: errors ?? [], values: { ...params, ...query } };
});
console.log(JSON.stringify(verdicts));
