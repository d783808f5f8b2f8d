"""The rules on a request's parameters and tools, most of which depend on the model."""

import re

import jsonschema_rs

from harness.anthropic_api.errors import Refusal, require
from harness.anthropic_api.platforms import NEWEST_VERSION
from harness.anthropic_api.thinking import BINDING_BETA

PROPERTY_KEY = r"^[a-zA-Z0-9_.-]{1,64}$"
USE_ADAPTIVE = ' Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'


def check_parameters(request):
    body, model = request.body, request.model
    for name in ("temperature", "top_p", "top_k"):
        if name in body:
            require(request.version != NEWEST_VERSION, f"{name}: Extra inputs are not permitted")
            free = model.version < (4, 7) and request.thinking["type"] == "disabled"
            require(free or (name, body[name]) == ("temperature", 1), f"`{name}` cannot be set for this request.")
    require(
        body["max_tokens"] <= model.max_output_tokens,
        f"max_tokens: {body['max_tokens']} > {model.max_output_tokens}, which is the maximum allowed number of output "
        f"tokens for {request.model_name}",
    )
    require(not body.get("inference_geo") or model.version >= (4, 6), "This model does not support inference_geo.")
    _check_thinking(request)
    _check_tools(request)
    _check_tool_choice(request)


def _check_thinking(request):
    thinking, kind = request.thinking, request.thinking["type"]
    if kind not in request.model.thinking_types:
        require(kind != "adaptive", "adaptive thinking is not supported on this model")
        raise Refusal(f'"thinking.type.{kind}" is not supported for this model.{USE_ADAPTIVE}')
    if "block_binding" in thinking:
        require(BINDING_BETA in request.betas, f"thinking.{kind}.block_binding: Extra inputs are not permitted")
    if kind == "enabled":
        require(
            thinking["budget_tokens"] < request.body["max_tokens"],
            "`max_tokens` must be greater than `thinking.budget_tokens`.",
        )
    if kind in ("disabled", "between_tools") and request.model.version >= (5, 0):
        require(
            request.effort not in ("xhigh", "max"),
            f"output_config.effort '{request.effort}' is not supported when thinking is disabled on this model.",
        )


def _check_tools(request):
    tools = request.body.get("tools", [])
    require(len(request.tools) == len(tools), "tools: Tool names must be unique.")
    require(not tools or not all(tool.get("defer_loading") for tool in tools), "All tools have defer_loading: true")
    for n, tool in enumerate(tools):
        check_input_schema(f"tools.{n}.custom.input_schema", tool["input_schema"])


def check_input_schema(path, schema):
    require("type" in schema, f"{path}.type: Field required")
    require(schema["type"] == "object", f"{path}.type: Input should be 'object'")
    require(
        not schema.keys() & {"oneOf", "allOf", "anyOf"},
        f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level",
    )
    require(
        jsonschema_rs.meta.is_valid(schema | {"$schema": "https://json-schema.org/draft/2020-12/schema"}),
        f"{path}: JSON schema is invalid. It must match JSON Schema draft 2020-12",
    )
    require(
        all(re.fullmatch(PROPERTY_KEY, key) for key in schema.get("properties", {})),
        f"{path}.properties: Property keys should match pattern '{PROPERTY_KEY}'",
    )


def _check_tool_choice(request):
    choice = request.tool_choice
    if choice["type"] not in ("any", "tool"):
        return
    require(request.model.takes_forced_tools, 'tool_choice: type "tool" and "any" are not supported for this model.')
    require(request.thinking["type"] != "enabled", "Thinking may not be enabled when tool_choice forces tool use.")
    require(request.tools, f"tool_choice.{choice['type']} may only be specified while providing tools")
    if "name" in choice:
        require(choice["name"] in request.tools, f"Tool '{choice['name']}' not found in provided tools")
