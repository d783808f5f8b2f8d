"""Telling the model how to get the next page, from a response's `Link` header (RFC 8288).

The link is never followed or shown. The model is given the arguments that stand for it, so that the next page is an
ordinary call under the policy, and a key in the link stays out of the prompt.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from stewardry.errors import InvalidInput
from stewardry.records import coercion, schemas
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_activities.tools.openapi.operations import Operation, Parameter
from stewardry_activities.tools.openapi.slashes import TEMPLATE

_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^",<])*)')
_ATTRIBUTE = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;]*))')


def next_page(operation: Operation, requested: str, header: str) -> str | None:
    """Return what the model is told of the page after the URL `requested`, or None if `header` links to none."""
    if (link := _next_link(header)) is None:
        return None
    sent: JsonObject = {}
    linked: JsonObject = {}
    with suppress(ValueError):
        sent, linked = _arguments(operation, requested), _arguments(operation, urljoin(requested, link))
    schema = operation.listed.parameters
    if not (changed := {name: value for name, value in linked.items() if sent.get(name) != value}):
        return "There is a next page, but this tool has no argument that leads to it."
    with suppress(InvalidInput):  # The text itself is then the best that can be said.
        changed = coercion.coerce(changed, schema)
    dropped = [name for name in sent if name not in linked and name not in schema["required"]]
    without = f", without {', '.join(dropped)}" if dropped else ""
    return f"There is a next page. Call this tool again with {as_text(changed)}{without}, and the rest as before."


def _next_link(header: str) -> str | None:
    for link, attributes in _LINK.findall(header):
        relations = [quoted or bare for name, quoted, bare in _ATTRIBUTE.findall(attributes) if name.lower() == "rel"]
        if relations and "next" in relations[0].lower().split():
            return str(link)
    return None


def _arguments(operation: Operation, url: str) -> JsonObject:
    """Read a URL back into the operation's arguments, as text. What is no argument is passed over."""
    parts, schema = urlsplit(url), operation.listed.parameters
    query = parse_qs(parts.query, keep_blank_values=True)
    in_path = dict(_path_values(operation.path.partition("?")[0], parts.path))
    found: JsonObject = {}
    for argument, parameter in operation.parameters.items():
        if parameter.place == "path" and parameter.name in in_path:
            found[argument] = in_path[parameter.name]
        elif parameter.place == "query":
            types = {kind for option in schemas.inside([schema], argument, schema) for kind in schemas.types_of(option)}
            if (value := _query_value(parameter, query, is_list=types - {"null"} == {"array"})) is not None:
                found[argument] = value
    return found


def _path_values(template: str, path: str) -> Iterator[tuple[str, str]]:
    pattern = "([^/]+)".join(map(re.escape, TEMPLATE.split(template)[::2]))
    if found := re.search(f"{pattern}$", path):
        yield from zip(TEMPLATE.findall(template), map(unquote, found.groups()), strict=True)


def _query_value(parameter: Parameter, query: dict[str, list[str]], *, is_list: bool) -> Json:
    if parameter.encoding.style == "deepObject":
        members = (re.fullmatch(rf"{re.escape(parameter.name)}\[([^\[\]]+)\]", name) for name in query)
        return {member[1]: query[member[0]][-1] for member in members if member} or None
    if not (texts := query.get(parameter.name)):
        return None
    if not is_list or parameter.encoding.media_type:
        return texts[-1]
    return texts if parameter.encoding.explode else texts[-1].split(parameter.encoding.delimiter)
