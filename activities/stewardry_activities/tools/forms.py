"""A server's question as text that a person can answer, and their message as the answer that the server asked for."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.continuations import ToolAnswer, ToolQuestion
from stewardry.records.values import Json, JsonObject, as_text, cut, read_json

DECLINE = "/decline"
_YES = ("yes", "y", "true", "ok", "done")
_NO = ("no", "n", "false")
_LIMITS = ("format", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_KINDS = {"boolean": "yes or no", "integer": "a whole number", "number": "a number"}


def text_of(tool: str, question: ToolQuestion) -> str:
    """What the user is shown. It says who asks, since the words are not the agent's."""
    fields, lines = _fields(question), [f"The tool {tool} asks: {question.message}"]
    if question.url:
        lines += [f"It wants you to open this address{_host(question.url)}: {question.url}"]
    required = (question.form or {}).get("required", [])
    described = (f"- {name}{_about(field, required=name in required)}" for name, field in fields.items())
    lines += [cut("\n".join(described), 12_000)] if fields else []
    if len(fields) > 1:
        how = "Answer with `field: value` for each field, apart by lines or semicolons"
    else:
        how = "Answer with the value" if fields else "Answer done once you have" if question.url else "Answer yes"
    return "\n".join([*lines, f"{how}, or with {DECLINE}."])


def answer_from(question: ToolQuestion, text: str) -> ToolAnswer:
    """Read a message as the answer to a question. Raises `InvalidInput`, with what does not fit."""
    fields, word = _fields(question), text.strip().lower().rstrip(".!")
    if word == DECLINE or (not fields and word in _NO):
        return ToolAnswer(accepted=False)
    if not fields:
        if word not in _YES:
            raise InvalidInput(f"it should be {'done' if question.url else 'yes'} or {DECLINE}")
        return ToolAnswer(accepted=True, content=None if question.url else {})
    given = {} if len(fields) > 1 and word in _YES else _given(text.strip(), fields)
    for name in given.keys() - fields.keys():
        raise InvalidInput(f"{cut(name, 100)} is not a field; {suggest(name, fields) or 'see the list'}")
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    content = defaults | {name: _typed(value, fields[name]) for name, value in given.items()}
    schemas.validate(question.form or {}, content, formats=True)
    for name, value in content.items():
        if not _is_plain(value):
            raise InvalidInput(f"{name} should be text, a number, yes or no, or a list of choices")
    return ToolAnswer(accepted=True, content=content)


def _is_plain(value: Json) -> bool:
    return all(isinstance(item, str) for item in value) if isinstance(value, list) else not isinstance(value, dict)


def _host(url: str) -> str:
    """Name the host, which an address can hide behind a user name, or disguise with letters of another script."""
    with suppress(ValueError):
        if host := urlsplit(url).hostname:
            return f", at {host.encode('idna').decode()}"
    return ""


def _fields(question: ToolQuestion) -> dict[str, JsonObject]:
    listed = (question.form or {}).get("properties")
    pairs = listed.items() if isinstance(listed, dict) else ()
    return {name: field if isinstance(field, dict) else {} for name, field in pairs}


def _choices(field: JsonObject) -> list[tuple[Json, str]]:
    """Each value that a field or its items may have, with its title."""
    field = field["items"] if isinstance(field.get("items"), dict) else field
    if isinstance(values := field.get("enum"), list):
        titles = field.get("enumNames")
        named = isinstance(titles, list) and len(titles) == len(values)
        return list(zip(values, map(as_text, field["enumNames"] if named else values), strict=True))
    options = field.get("oneOf") or field.get("anyOf")
    return [
        (option["const"], as_text(option.get("title", option["const"])))
        for option in (options if isinstance(options, list) else ())
        if isinstance(option, dict) and "const" in option
    ]


def _about(field: JsonObject, *, required: bool) -> str:
    choices = [title if title == value else f"{as_text(value)} = {title}" for value, title in _choices(field)]
    how_many = "any of" if field.get("type") == "array" else "one of"
    notes = [
        f"default {as_text(field['default'])}" if field.get("default") is not None else "required" * required,
        f"{how_many} {', '.join(choices)}" if choices else _KINDS.get(as_text(field.get("type"))),
        *(f"{key} {as_text(field[key])}" for key in _LIMITS if key in field),
    ]
    said, listed = field.get("description") or field.get("title"), "; ".join(filter(None, notes))
    return (f" ({listed})" if listed else "") + (f": {cut(as_text(said), 500)}" if said else "")


def _given(text: str, fields: dict[str, JsonObject]) -> JsonObject:
    """The fields that a message gives: as a JSON object, as `field: value`, or as the only field's value."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := read_json(text), dict) and (len(fields) > 1 or parsed.keys() == fields.keys()):
            return parsed
    if len(fields) == 1:
        (name,) = fields
        return {name: text.removeprefix(f"{name}:").strip()}
    known = "|".join(map(re.escape, fields))
    before, *parts = re.split(rf"(?:^|[;\n])[ \t]*({known}|\w+)[ \t]*:(?!//)", text)
    if before.strip() or not parts:
        raise InvalidInput(f"it should name each field, as in `{next(iter(fields))}: value`")
    if len(set(parts[::2])) < len(parts[::2]):
        raise InvalidInput("it gives a field twice")
    return {name: value.strip().rstrip(";") for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _typed(value: Json, field: JsonObject) -> Json:
    """What typed text stands for in a field. Anything else is left as it is, for validation to refuse."""
    if not isinstance(value, str):
        return value
    match field.get("type"):
        case "array":
            return [_chosen(item.strip(), field) for item in value.split(",") if item.strip()]
        case "boolean" if (word := value.lower().rstrip(".!")) in _YES + _NO:
            return word in _YES
        case "integer" | "number" if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d{1,15})?", value, re.ASCII):
            return float(value) if "." in value else int(value)
    return _chosen(value, field)


def _chosen(text: str, field: JsonObject) -> Json:
    choices = _choices(field)
    if any(value == text for value, _ in choices):
        return text
    meant = [value for value, title in choices if text.casefold() in (as_text(value).casefold(), title.casefold())]
    return meant[0] if len(meant) == 1 else text
