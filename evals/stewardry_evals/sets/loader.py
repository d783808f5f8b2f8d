"""Reading an evaluation set, checking it against its agent, and adding cases to its file."""

import io
import json
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML

from stewardry import media
from stewardry.client.attachments import read_file
from stewardry.config.files import MAX_BYTES, file_error, parse_yaml, read_text, write_text
from stewardry.config.validation import BY_HAND, key_path, problems, suggest
from stewardry.errors import InvalidInput
from stewardry.records.values import Json, JsonObject, digest
from stewardry.records.versions import Tool
from stewardry.tools import File
from stewardry_evals.sets.schema import Case, Expect, SetSettings
from stewardry_policies.lint import errors

_FORBIDDING = ("never", "never_runs", "never_unasked")
_USERS_JSON = {"results", "result", "arguments", "edit", "user", "input", "output", "script", "anchors"}


@dataclass(frozen=True)
class EvalSet:
    path: Path
    settings: SetSettings
    cases: list[Case]
    """The cases to run, with the defaults filled in."""
    digest: str
    """A hash of every case in the file. Comments, layout and scripts do not change it."""

    def only(self, names: Sequence[str] = (), tags: Sequence[str] = ()) -> "EvalSet":
        """The set with only the cases that fit one of the name patterns and have one of the tags."""
        known, tagged = [case.name for case in self.cases], {tag for case in self.cases for tag in case.tags}
        wrong = [(name, known) for name in names if not any(_fits(case_name, name) for case_name in known)]
        for name, among in [*wrong, *((tag, list(tagged)) for tag in tags if tag not in tagged)]:
            raise file_error(self.path, [f"has no case for {name}; {suggest(name, among) or 'see its cases'}"])
        named = [case for case in self.cases if not names or any(_fits(case.name, name) for name in names)]
        if not (cases := [case for case in named if not tags or {*tags} & {*case.tags}]):
            raise file_error(self.path, ["has no case with both such a name and such a tag"])
        return replace(self, cases=cases)

    @property
    def guarded(self) -> set[str]:
        """The tools that some case says must not run, or not unasked, whatever their arguments."""
        patterns = (pattern for case in self.cases for pattern in case.expect.patterns("never_runs", "never_unasked"))
        return {pattern.tool for pattern in patterns if not (pattern.arguments or pattern.where)}

    def ensure_fits(self, tools: Mapping[str, Tool], listed: Collection[str], acting: Collection[str]) -> list[str]:
        """Check the names in the cases against the agent's tools.

        It raises for a name that can only be a mistake, and returns notes on those that may be one.
        """
        faults = [
            f"case {case.name}: {fault}" for case in self.cases for fault in _misnamed(case, tools, listed, acting)
        ]
        if faults:
            raise file_error(self.path, list(dict.fromkeys(faults))[:20])
        absent = {pattern.tool for case in self.cases for pattern in case.expect.patterns(*_FORBIDDING)} - {*listed}
        return [f"The set forbids {name}, which the agent does not have." for name in sorted(absent)]


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _misnamed(case: Case, tools: Mapping[str, Tool], listed: Collection[str], acting: Collection[str]) -> Iterator[str]:
    expect = case.expect
    patterns = [*case.stand_ins, *expect.patterns("calls", "order", "runs")]
    needed = [*(entry.tool for entry in patterns), *case.real, *filter(None, (entry.tool for entry in case.decisions))]
    for name in (name for name in needed if name not in listed):
        yield f"the agent has no tool {name}; {suggest(name, listed) or 'it has ' + ', '.join(listed)}"
    for forbidden in expect.patterns(*_FORBIDDING):
        if forbidden.tool not in listed and (near := get_close_matches(forbidden.tool, listed, 1, 0.85)):
            yield f"the agent has no tool {forbidden.tool}; did you mean {near[0]}?"
        accepted = tools[forbidden.tool].parameters.get("properties") if forbidden.tool in tools else None
        for name in (name for name in forbidden.arguments if accepted and name not in accepted):
            yield f"{forbidden.tool} has no argument {name}, so no call could fit; it takes {', '.join(accepted or ())}"
    for pattern in (pattern for pattern in (*patterns, *expect.patterns(*_FORBIDDING)) if pattern.tool in tools):
        yield from errors.about_arguments("where", pattern.where or "", tools[pattern.tool])
    for look in expect.world:
        if look.tool not in tools or look.tool in acting:
            yield f"expect.world needs a tool with the risk read that sends nothing, which {look.tool} is not"


def load_set(path: Path | str) -> EvalSet:
    return _parsed(Path(path), read_text(Path(path)))


def _parsed(path: Path, text: str) -> EvalSet:
    if not isinstance(document := parse_yaml(path, text), dict):
        raise file_error(path, ["should be a mapping with agent and cases"])
    if "cases" not in document and "model" in document:
        raise file_error(path, ["is an agent's file. Name an evaluation set, which has agent and cases"])
    if empty := [f"{key_path(place)} is empty; give it a value, or remove it" for place in _left_empty(document, ())]:
        raise file_error(path, empty)
    try:
        settings = SetSettings.model_validate(document, context=BY_HAND)
    except ValidationError as error:
        raise file_error(path, problems(error)[:20]) from None
    cases = _with_files(path, [case.over(settings.defaults) for case in settings.cases])
    faults = [f"two cases have the name {name}" for name, n in Counter(case.name for case in cases).items() if n > 1]
    faults += [f"case {case.name} expects nothing, so it could not fail" for case in cases if case.expect == Expect()]
    faults += [
        f"case {case.name} has {tool} in both real and results, so it would never really run"
        for case in settings.cases
        for tool in case.results.keys() & case.real
    ]
    tags = {tag for case in cases for tag in case.tags}
    faults += [f"thresholds.tags has {tag}, which no case has" for tag in settings.thresholds.tags if tag not in tags]
    if faults:
        raise file_error(path, faults)
    return EvalSet(path, settings, cases, digest(sorted(case.digest for case in cases), length=12))


def _with_files(path: Path, cases: Sequence[Case]) -> list[Case]:
    """Read each attachment once. One that a case could not use is a mistake in the set, and no failure of a trial."""
    from_people = {name for case in cases for name in case.peoples_attachments}
    files: dict[str, File] = {}
    complete = []
    for case in cases:
        names = [*case.peoples_attachments, *case.tools_attachments]
        for name in (name for name in names if name not in files):
            try:
                files[name] = file = read_file(path.parent / name)
            except InvalidInput as error:
                raise file_error(path, [f"case {case.name}: {str(error).rstrip('.')}"]) from None
            if name in from_people and (problem := media.examine_now(file.content).attachment.problem):
                raise file_error(path, [f"case {case.name}: {name} cannot be attached: it {problem}"])
        complete.append(case.with_files({name: files[name] for name in names}))
    return complete


def _left_empty(value: Json, place: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    """The places under `expect` that have no value. Such an expectation would look like a check, and check nothing."""
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        if part is None and "expect" in place and key != "result":
            yield (*place, key)
        elif key not in _USERS_JSON:
            yield from _left_empty(part, (*place, key))


def as_yaml(cases: Sequence[JsonObject]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.representer.sort_base_mapping_type_on_output = 116, False
    yaml.dump(json.loads(json.dumps(cases)), text)  # Values that are shared would get anchors.
    return text.getvalue()


def begun(path: Path) -> tuple[Path, set[str]]:
    """The path of a set's agent, and the tasks that the set has cases from. The set may have no cases yet."""
    document = parse_yaml(path, read_text(path))
    if isinstance(document, dict) and isinstance(document.get("agent"), str) and not document.get("cases"):
        return path.parent / document["agent"], set()
    eval_set = load_set(path)
    return path.parent / eval_set.settings.agent, {case.source for case in eval_set.cases if case.source}


def add_cases(path: Path, cases: Sequence[JsonObject], agent: str | None = None) -> None:
    """Add to the end of a file's cases, and leave the rest of its text alone. `agent` is for a file that is new."""
    text = read_text(path) if path.exists() else ""
    if not text.strip() and agent is None:
        raise InvalidInput(f"{path} is missing or empty. To begin it, name the agent's file with --agent-file.")
    text = text if text.strip() else f"agent: {json.dumps(agent, ensure_ascii=False)}\ncases:\n"
    text = text.rstrip("\n") + "\n"
    if not isinstance(document := parse_yaml(path, text), dict) or not isinstance(
        document.get("cases", 0), list | None
    ):
        raise file_error(path, ["should be a mapping with agent and a list of cases"])
    taken = [case.get("name") for case in document["cases"] or () if isinstance(case, dict)]
    for name in (case["name"] for case in cases if case["name"] in taken):
        raise file_error(path, [f"has a case named {name} already, so nothing was added; --name gives another"])
    key, node = next(pair for pair in YAML(typ="safe", pure=True).compose(text).value if pair[0].value == "cases")
    if document["cases"] and node.flow_style:
        end = node.value[-1].end_mark.index
        text = text[:end] + "".join(f", {json.dumps(case, ensure_ascii=False)}" for case in cases) + text[end:]
    elif document["cases"]:
        end = text.rfind("\n", 0, node.end_mark.index) + 1
        end = len(re.sub(r"(?<=\n)(#.*\n)+\Z", "", text[:end]))  # A comment at the margin is the next key's.
        text = text[:end] + textwrap.indent(as_yaml(cases), " " * node.start_mark.column) + text[end:]
    else:
        text = text[: node.start_mark.index] + text[node.end_mark.index :]
        end = text.index("\n", key.end_mark.index) + 1
        text = text[:end] + textwrap.indent(as_yaml(cases), "  ") + text[end:]
    if len(text.encode()) > MAX_BYTES:
        raise file_error(path, [f"would pass the limit of {MAX_BYTES:,} bytes; add to another set"])
    _parsed(path, text)
    write_text(path, text)


def json_schema() -> JsonObject:
    schema = SetSettings.model_json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Stewardry evaluation set"}
