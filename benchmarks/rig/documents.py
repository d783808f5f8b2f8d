"""Small agent files and OpenAPI documents that stand for enormous ones."""

import json
from pathlib import Path

_AGENT = "name: sizes\ninstructions: Help.\nmodel: gpt-5-mini\n"
_API = {"openapi": "3.1.0", "servers": [{"url": "http://127.0.0.1:1"}]}


def plain(folder: Path) -> Path:
    return _write(folder / "plain.yaml", _AGENT)


def doubling_merges(folder: Path) -> Path:
    levels = "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 30))
    return _write(folder / "merges.yaml", f"{_AGENT}a0: &a0 {{k: v}}\n{levels}")


def nested_aliases(folder: Path) -> Path:
    levels = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10))
    return _with_api(folder, "aliases", "yaml", f"openapi: 3.1.0\npaths: {{}}\nx-0: &a0 [x]\n{levels}")


def linked_schemas(folder: Path, count: int) -> Path:
    """Each schema refers to three others, so that every operation reaches them all."""
    schemas, paths = {}, {}
    for n in range(count):
        fields = {f"field_{k}": {"type": "string", "description": f"Field {k} of thing {n}."} for k in range(5)}
        links = {f"link_{k}": _reference((n * k + 1) % count) for k in (1, 2, 3)}
        schemas[f"Thing{n}"] = {"type": "object", "properties": fields | links}
        body = {"content": {"application/json": {"schema": _reference(n)}}}
        paths[f"/things/{n}"] = {"post": {"operationId": f"make_{n}", "summary": f"Make {n}.", "requestBody": body}}
    document = _API | {"paths": paths, "components": {"schemas": schemas}}
    return _with_api(folder, f"linked-{count}", "json", json.dumps(document))


def _reference(number: int) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/Thing{number}"}


def _with_api(folder: Path, name: str, suffix: str, document: str) -> Path:
    spec = _write(folder / f"{name}-api.{suffix}", document)
    tools = f'tools: [{{openapi: {{spec: {spec.name}}}}}]\npolicy: {{tools: {{"*": write}}}}\n'
    return _write(folder / f"{name}.yaml", _AGENT + tools)


def _write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path
