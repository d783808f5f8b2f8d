"""Reading agent files."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from stewardry.config.agent import AgentSettings
from stewardry.config.files import file_error, parse_yaml, read_text
from stewardry.config.validation import BY_HAND, key_path, problems
from stewardry.errors import AgentFileError, InvalidInput
from stewardry.records.values import Json, JsonObject, clean

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_NEVER_EXPANDED = {"instructions", "impact", "description", "hint", "error_hint", "because", "match", "goal"}
"""In prose `${…}` is text, as in "Refund ${amount}"."""
_NEVER_EXPANDED |= {"api_key_env", "secret_env"}  # It would put the secret where its name belongs.
_NEVER_ENTERED = {("output",), ("secrets",), ("success",), ("policy", "preferences")}
_GUARDS: dict[str | int, list[str]] = {
    "policy": [
        "rules",
        "phases",
        "roles",
        "signed",
        "bind",
        "grounded",
        "requires",
        "precheck",
        "once_per",
        "untrusted",
        "withheld",
    ],
    "triggers": ["when", "key"],
}
"""Keys that may not be left empty, since they would look like a guard and be none. Others take their default."""
_EXPANDED_ON_USE = {"base_url", "url", "servers", "headers", "query", "oauth", "command", "env", "apprise"}
"""These may hold secrets, so they keep their `${VAR}` wherever they are stored or shown."""


@dataclass(frozen=True)
class AgentFile:
    path: Path
    settings: AgentSettings
    """With `instructions` filled in, wherever they were written."""

    def error(self, *found: str) -> AgentFileError:
        return file_error(self.path, found)


def expand(template: str, environ: Mapping[str, str]) -> str:
    """The text with each `${VAR}` and `${VAR:-default}` filled in."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is None and name not in environ:
            raise InvalidInput(f"uses ${{{name}}}, which is not set; export {name}, or write ${{{name}:-default}}")
        return environ.get(name) or default or ""

    return _VARIABLE.sub(value, template)


def unexpand(text: str, template: str, environ: Mapping[str, str]) -> str:
    """The text with the value of each variable that `template` uses turned back into `${VAR}`."""
    for name in variables(template):
        if len(value := environ.get(name, "").strip()) >= 6:
            for form in (value, quote(value, safe=""), json.dumps(value)[1:-1], value.replace("/", "\\/")):
                text = text.replace(form, f"${{{name}}}")
    return text


def variables(template: str) -> list[str]:
    return [name for name, _ in _VARIABLE.findall(template)]


def json_schema() -> JsonObject:
    """The agent file's JSON Schema, for editors."""
    schema = AgentSettings.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Stewardry agent"}


def load_agents(paths: Iterable[Path | str], environ: Mapping[str, str] = os.environ) -> list[AgentFile]:
    """The agents in some files and folders, and after them the sub-agents that they name."""
    agents: dict[str, AgentFile] = {}
    files = agent_paths(paths)
    for path in files:
        agent = load_agent(path, environ)
        if other := agents.get(agent.settings.name):
            raise agent.error(f"name {agent.settings.name} is also the name in {other.path}; change one of them")
        agents[agent.settings.name] = agent
        for subagent_file in (path.parent / source.agent.file for source in agent.settings.tools if source.agent):
            files += [subagent_file] if subagent_file.resolve() not in map(Path.resolve, files) else []
    return list(agents.values())


def agent_paths(paths: Iterable[Path | str]) -> list[Path]:
    """Return each agent file once. A folder stands for the YAML files directly in it."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
            if not files:
                raise file_error(path, ["has no .yaml file in it; `stewardry init` writes one"])
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def load_agent(path: Path, environ: Mapping[str, str] = os.environ) -> AgentFile:
    if not isinstance(document := parse_yaml(path, read_text(path)), dict):
        raise file_error(path, ["should be a mapping with name, instructions and model; `stewardry init` writes one"])
    faults: list[str] = []
    document = _fill(document, (), environ, faults)
    if faults:
        raise file_error(path, faults)
    try:
        settings = AgentSettings.model_validate(document, context=BY_HAND)
    except ValidationError as error:
        raise file_error(path, problems(error)) from None
    if settings.instructions_file:
        text = read_text(path.parent / settings.instructions_file, prefix=f"{path}: instructions_file ")
        if not text.strip():
            raise file_error(path, [f"instructions_file {settings.instructions_file} is empty"])
        settings = settings.model_copy(update={"instructions": clean(text)})
    return AgentFile(path, settings)


def _fill(value: Json, location: tuple[str | int, ...], environ: Mapping[str, str], faults: list[str]) -> Json:
    """The document with variables filled in, and without keys that were left empty."""
    match value:
        case _ if location in _NEVER_ENTERED or location[:2] + location[3:] == ("policy", "tools", "examples"):
            return value
        case dict() if location[-1:] == ("parameters",):
            return {k: v and _fill(v, (*location, k), environ, faults) for k, v in value.items()}
        case dict():
            for empty in ((*location, k) for k, v in value.items() if v is None):
                if location == ("policy", "tools"):
                    faults.append(f"{key_path(empty)} is empty; give it a risk")
                elif len(empty) > 2 and not set(empty).isdisjoint(_GUARDS.get(empty[0], ())):
                    faults.append(f"{key_path(empty)} is empty; give it a value, or quote a value that has a comma")
            return {k: _fill(v, (*location, k), environ, faults) for k, v in value.items() if v is not None}
        case list():
            return [_fill(item, (*location, index), environ, faults) for index, item in enumerate(value)]
        case str() if location[-1] not in _NEVER_EXPANDED:
            try:
                filled = expand(value, environ)
            except InvalidInput as error:
                faults.append(f"{key_path(location)} {error}")
                return value
            return filled if location[0] == "policy" or _EXPANDED_ON_USE.isdisjoint(location) else value
    return value
