"""An agent's definition, whether it is written in Python or in a file."""

import os
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from pydantic import BaseModel, ValidationError

from stewardry.config import references
from stewardry.config.agent import AgentSettings
from stewardry.config.files import file_error, parse_yaml, read_text
from stewardry.config.keys import AgentKeys
from stewardry.config.models import ModelSettings
from stewardry.config.python_values import as_document
from stewardry.config.validation import BY_HAND, problems
from stewardry.config.variables import filled
from stewardry.errors import AgentFileError, InvalidInput
from stewardry.records.values import JsonObject, clean

_YAML = (".yaml", ".yml")


class Agent:
    """An agent: its instructions, model, tools and policy.

    It takes the keys of an agent file. Beyond what a file can hold, `tools` may list callables, objects or modules
    with `@tool` members, and other agents; `input` and `output` may be Pydantic classes; and a duration may be a
    `timedelta`. Raises `AgentFileError`, with one line for each mistake.
    """

    settings: AgentSettings
    """With `instructions` filled in, wherever they were written."""
    folder: Path
    """What relative paths start from."""
    origin: str
    """How messages name it."""
    objects: Mapping[int, object]
    """The tools and sub-agents that were given as Python objects, by their place in `tools`."""
    reference: Path | None = None
    """The `module:attribute` from which another process can import this agent, or one above it."""

    def __init__(self, *, folder: Path | str = ".", **keys: Unpack[AgentKeys]) -> None:
        """Relative paths start from `folder`, which is the working directory by default."""
        self.folder, self.origin = Path(folder).resolve(), f"Agent({keys.get('name', '')!r})"
        self._identity: object = object()
        try:
            document, self.objects, self._classes = as_document(keys, Agent)
        except InvalidInput as error:
            raise self.error(str(error)) from None
        self._read(document, os.environ)

    @classmethod
    def load(cls, path: Path | str, environ: Mapping[str, str] = os.environ) -> "Agent":
        """Read an agent file, or import `package.module:attribute`. `environ` fills in a file's `${VAR}`."""
        if references.is_reference(path := Path(path)):
            agent = copy(references.imported(path, Agent))
            agent.origin, agent.reference = str(path), path.absolute()
            return agent
        if not path.exists() and path.suffix.lower() not in _YAML and references.is_importable(Path(f"{path}:agent")):
            raise file_error(path, ["there is no such file; an agent in a module is named as module:attribute"])
        agent = cls.__new__(cls)
        agent.folder, agent.origin, agent._identity = path.parent, str(path), path.resolve()
        agent.objects, agent._classes = {}, {}
        if not isinstance(document := parse_yaml(path, read_text(path)), dict):
            raise agent.error("should be a mapping with name, instructions and model; `stewardry init` writes one")
        agent._read(document, environ)
        return agent

    def _read(self, document: JsonObject, environ: Mapping[str, str]) -> None:
        faults: list[str] = []
        self._environ, document = environ, filled(document, (), environ, faults)
        if faults:
            raise self.error(*faults)
        try:
            self.settings = AgentSettings.model_validate(document, context=BY_HAND)
        except ValidationError as error:
            raise self.error(*problems(error)) from None
        if name := self.settings.instructions_file:
            if not (text := read_text(self.folder / name, prefix=f"{self.origin}: instructions_file ")).strip():
                raise self.error(f"instructions_file {name} is empty")
            self.settings = self.settings.model_copy(update={"instructions": clean(text)})

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def model(self) -> ModelSettings:
        """Its model. Raises `AgentFileError` for a gateway."""
        if self.settings.model is None:
            raise self.error("is a gateway, which has no model to run; `check --replay` tries its policy on past calls")
        return self.settings.model

    @cached_property
    def subagents(self) -> dict[int, "Agent"]:
        """The agents that it has as tools, by their place in `tools`."""
        found = {}
        for index, source in enumerate(self.settings.tools):
            if isinstance(given := self.objects.get(index), Agent):
                found[index] = copy(given)
                found[index].reference = given.reference or self.reference
            elif source.agent:
                found[index] = Agent.load(self.folder / source.agent.file, self._environ)
        return found

    def class_for(self, key: Literal["input", "output"], schema: JsonObject | None) -> type[BaseModel] | None:
        """The class that was given for a key, if `schema` is still that class's. A task may have an older one."""
        return self._classes.get(key) if getattr(self.settings, key) == schema else None

    def changed(self, **settings: Any) -> Self:
        """A copy with some fields of `settings` replaced, unchecked."""
        agent = copy(self)
        agent.settings = self.settings.model_copy(update=settings)
        return agent

    def error(self, *found: str) -> AgentFileError:
        return file_error(self.origin, found)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


AgentOrPath = Agent | Path | str


def load_agents(given: Iterable[AgentOrPath], environ: Mapping[str, str] = os.environ) -> list[Agent]:
    """Each agent once, with those in files and folders loaded, and after them their sub-agents."""
    agents: dict[str, Agent] = {}
    waiting = [
        agent
        for each in given
        for agent in (
            [each] if isinstance(each, Agent) else (Agent.load(path, environ) for path in agent_paths([each]))
        )
    ]
    for agent in waiting:
        if (other := agents.get(agent.name)) is None:
            agents[agent.name] = agent
            waiting += agent.subagents.values()
        elif other._identity != agent._identity:
            raise agent.error(f"name {agent.name} is also the name in {other.origin}; change one of them")
    return list(agents.values())


def agent_paths(paths: Iterable[Path | str]) -> list[Path]:
    """Return each agent file or reference once. A folder stands for the YAML files directly in it."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _YAML)
            if not files:
                raise file_error(path, ["has no .yaml file in it; `stewardry init` writes one"])
        found |= {file.resolve(): file for file in files}
    return list(found.values())
