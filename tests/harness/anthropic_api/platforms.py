"""Each platform's paths, credentials, versions and size limit."""

import re

from pydantic_core import from_json

from harness.anthropic_api.errors import Refusal, require

MB = 2**20
ROUTES = {
    "/v1/messages": "anthropic",
    "/anthropic/v1/messages": "bedrock",
    "/model/{model:.+}/{action:invoke|invoke-with-response-stream}": "bedrock-runtime",
    "/{v1:(?:v1/)?}projects/{project}/locations/{region}/publishers/anthropic/models/"
    "{model}:{action:rawPredict|streamRawPredict}": "vertex",
}
AUTHORIZATION = {
    "anthropic": r"Bearer \S+",
    "bedrock": r"Bearer \S+|AWS4-HMAC-SHA256 Credential=\S+/bedrock-mantle/aws4_request, .*Signature=\w+",
    "bedrock-runtime": r"Bearer \S+|AWS4-HMAC-SHA256 Credential=\S+/bedrock/aws4_request, .*Signature=\w+",
    "vertex": r"Bearer \S+",
}
MAX_BYTES = {"anthropic": 128 * MB, "bedrock": 20 * MB, "bedrock-runtime": 20 * MB, "vertex": 30 * MB}
NEWEST_VERSION = "2026-10-21"
OLDER_VERSIONS = {"bedrock-runtime": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}
PLATFORM_FIELDS = {"bedrock-runtime": ("anthropic_version", "anthropic_beta"), "vertex": ("anthropic_version",)}


def read(request, raw, route):
    """Fills in the request from its bytes and its path. Returns the body as the Claude API would have been sent it."""
    require(len(raw) <= MAX_BYTES[request.platform], "Request exceeds the maximum allowed number of bytes.", 413)
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(f"The request body is not valid JSON: {error}") from None
    require(isinstance(body, dict), "The request body must be a JSON object.")
    request.body = body
    request.model_name = route.get("model") or str(body.get("model"))
    request.streamed = route.get("action") == "invoke-with-response-stream" or body.get("stream") is True
    _check_credentials(request)
    _check_version(request)
    if request.platform not in PLATFORM_FIELDS:
        return body
    for name in ("model", "stream", "cache_control") if request.platform == "bedrock-runtime" else ("model",):
        require(name not in body, f"{name}: Extra inputs are not permitted")
    common = {name: value for name, value in body.items() if name not in PLATFORM_FIELDS[request.platform]}
    return common | {"model": request.model_name}


def _check_credentials(request):
    if request.platform in ("anthropic", "bedrock") and request.headers.get("x-api-key"):
        return
    authorized = re.fullmatch(AUTHORIZATION[request.platform], request.headers.get("Authorization", ""))
    missing = "x-api-key" if request.platform == "anthropic" else "Authorization"
    require(authorized, f"{missing} header is required", 403 if request.platform == "bedrock-runtime" else 401)


def _check_version(request):
    name = "anthropic_version" if request.platform in PLATFORM_FIELDS else "anthropic-version"
    require(request.version, f"{name}: {'Field' if request.platform in PLATFORM_FIELDS else 'header is'} required")
    versions = [OLDER_VERSIONS.get(request.platform, "2023-06-01")]
    if not request.platform.startswith("bedrock") or request.model.version >= (4, 7):
        versions.append(NEWEST_VERSION)
    require(request.version in versions, f"{name}: {request.version!r} is not a valid version for this model")
