"""Running a set."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from stewardry.agent import Agent, AgentOrPath
from stewardry.config import references
from stewardry.config.files import file_error
from stewardry.config.models import Model
from stewardry.config.variables import expand
from stewardry.errors import InvalidInput
from stewardry.records.costs import format_total
from stewardry.records.credentials import valid_name, valid_value
from stewardry.records.statistics import Figures, summed
from stewardry.records.values import cut
from stewardry.records.versions import AgentVersion
from stewardry.settings import Settings
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models import prices
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.transport import Transport
from stewardry_evals.reports.results import Comparison, Results, Run, Trial, load_run
from stewardry_evals.sets.loader import EvalSet, load_set
from stewardry_evals.sets.schema import Case
from stewardry_evals.trials.agent_under_test import AgentUnderTest
from stewardry_evals.trials.judge import SupportingModels
from stewardry_evals.trials.sandbox import Sandboxes, closing, host, open_sandboxes, together
from stewardry_evals.trials.stand_ins import RealSources
from stewardry_evals.trials.trial import run_trial

Progress = Callable[[Trial, int], None]
"""Called with each trial as it ends, and with how many there will be."""


async def evaluate(
    eval_set: EvalSet | Path | str,
    *,
    agent: AgentOrPath | None = None,
    model: str | None = None,
    against: AgentOrPath | None = None,
    repeat: int = 1,
    parallel: int = 4,
    scripted: bool = False,
    servers: Settings | None = None,
    progress: Progress | None = None,
    interrupted: Callable[[Results], None] | None = None,
) -> Results:
    """Run a set's cases, and return the results.

    `against` is a baseline to compare with: an agent, saved results, or a model's name. The set's `env` is in
    this process's environment while it runs, since Python tools read that. If this is cancelled once trials have
    begun, `interrupted` is given the results so far.
    """
    loaded_set = eval_set if isinstance(eval_set, EvalSet) else load_set(eval_set)
    if min(repeat, parallel) < 1:
        raise InvalidInput("repeat and parallel should be 1 or more.")
    if scripted and (unscripted := [case.name for case in loaded_set.cases if not case.script]):
        raise file_error(
            loaded_set.path, [f"cannot be run scripted, as these have no script: {cut(', '.join(unscripted), 500)}"]
        )
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(_environment(loaded_set))
        real = await stack.enter_async_context(closing(RealSources(os.environ, _credentials(loaded_set))))
        set_agent = loaded_set.path.parent / loaded_set.settings.agent
        under_test = await AgentUnderTest.load(agent or set_agent, real, model)
        baseline = await _baseline(against, agent or set_agent, real, loaded_set.cases, scripted=scripted)
        agents_under_test = [under_test, baseline] if isinstance(baseline, AgentUnderTest) else [under_test]
        tools = {name: tool for tested in reversed(agents_under_test) for name, tool in tested.tools.items()}
        # A version that calls a write a read is just what an evaluation is to catch, without sending it.
        acting = {
            name
            for tested in (*agents_under_test, await AgentUnderTest.load(set_agent, real))
            for name in tested.acting
        } | loaded_set.guarded
        notes = loaded_set.ensure_fits(
            tools, dict.fromkeys(name for tested in agents_under_test for name in tested.listed), acting
        )
        supporting_models = None
        if not scripted:
            supporting_models = _supporting_models(
                loaded_set,
                set_agent,
                agents_under_test,
                await stack.enter_async_context(closing(Transport(os.environ))),
                real.credentials,
            )
        hosting = await stack.enter_async_context(host(servers))
        total = len(loaded_set.cases) * repeat * len(agents_under_test)
        runner = _Runner(
            loaded_set, real, supporting_models, repeat, lambda trial: progress(trial, total) if progress else None
        )
        try:
            for tested in agents_under_test:
                await runner.run(tested, hosting, parallel, acting)
        except asyncio.CancelledError:
            if interrupted:
                interrupted(_results(runner, agents_under_test, baseline, notes).model_copy(update={"partial": True}))
            raise
    return _results(runner, agents_under_test, baseline, notes)


def _results(
    runner: "_Runner",
    agents_under_test: Sequence[AgentUnderTest],
    baseline: AgentUnderTest | Run | None,
    notes: list[str],
) -> Results:
    """The results of the trials that have ended."""
    loaded_set, supporting_models, scripted = runner.chosen, runner.supporting_models, runner.supporting_models is None
    runs = runner.runs()
    earlier = baseline if isinstance(baseline, Run) else next((run for run in runs[1:] if run.trials), None)
    if supporting_models and supporting_models.costs:
        notes.append(
            f"The cost of judges and personas is {format_total(supporting_models.costs)}. It is in no agent's figures."
        )
    models = [
        model for tested in agents_under_test for agent in tested.agents for model in agent.settings.billed_models()
    ]
    for name in dict.fromkeys(prices.unpriced(models, Endpoints(os.environ))):
        notes.append(f"The price of {name} is not known, so neither is its cost.")
    if scripted:
        notes.append("Scripts played the model. This tests the runtime, the policy and the set, and no model's skill.")
    if scripted and any(case.persona or case.expect.judge for case in loaded_set.cases):
        notes.append("Rubrics and personas were skipped, as they need a model.")
    comparison = earlier and Comparison.of(runs[0], earlier)
    return Results(**dict(runs[0]), thresholds=loaded_set.settings.thresholds, against=comparison, notes=notes)


@asynccontextmanager
async def _environment(eval_set: EvalSet) -> AsyncIterator[None]:
    with TemporaryDirectory(prefix="stewardry-eval-") as folder:
        environ = {**os.environ, "SCRATCH": folder}
        try:
            variables = {name: expand(value, environ) for name, value in eval_set.settings.env.items()}
        except InvalidInput as error:
            raise file_error(eval_set.path, [f"env {error}"]) from None
        with patch.dict(os.environ, variables):
            await _reset(eval_set)
            yield


def _credentials(eval_set: EvalSet) -> CredentialReader:
    """The set's own credentials. Those of production are never read."""
    given = {}
    for name, value in eval_set.settings.credentials.items():
        try:
            given[valid_name(name)] = valid_value(expand(value, os.environ))
        except InvalidInput as error:
            raise file_error(eval_set.path, [f"credentials.{name}: {error}"]) from None
    return CredentialReader(given=given)


async def _reset(eval_set: EvalSet) -> None:
    if not (command := eval_set.settings.before):
        return
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    pipes: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT}
    try:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=eval_set.path.parent, env=os.environ | {"PATH": path}, **pipes
        )
    except OSError as error:
        raise file_error(eval_set.path, [f"before: {command[0]} cannot be run: {error.strerror}"]) from None
    output, _ = await process.communicate()
    if process.returncode:
        raise file_error(
            eval_set.path, [f"before exited with {process.returncode}: {output[-2000:].decode(errors='replace')}"]
        )


async def _baseline(
    against: AgentOrPath | None, agent: AgentOrPath, real: RealSources, cases: Sequence[Case], *, scripted: bool
) -> AgentUnderTest | Run | None:
    if against is None:
        return None
    if isinstance(against, Agent) or references.is_importable(Path(against)):
        return await AgentUnderTest.load(against, real)
    match Path(against).suffix.lower():
        case ".yaml" | ".yml":
            return await AgentUnderTest.load(Path(against), real)
        case ".json":
            run = load_run(Path(against))
            if {trial.case_digest for trial in run.trials}.isdisjoint(case.digest for case in cases):
                raise file_error(Path(against), ["has none of these cases as they are now, so nothing can be paired"])
            return run
    if scripted or Path(against).exists():
        raise InvalidInput(f"against takes an agent, results in .json, or a model unless scripted; not {against}.")
    return await AgentUnderTest.load(agent, real, str(against))


def _supporting_models(
    eval_set: EvalSet,
    set_agent: Path,
    agents_under_test: Sequence[AgentUnderTest],
    transport: Transport,
    credentials: CredentialReader,
) -> SupportingModels:
    """The judge and the played user. They default to the model of the set's own agent.

    Whichever versions are compared, the same models judge them and talk to them.
    """
    default = Agent.load(set_agent).model

    def filled(model: Model | None) -> Model:
        return default.beside(model.model_copy(update={"name": expand(model.name, os.environ)})) if model else default

    judge, user = filled(eval_set.settings.judge), filled(eval_set.settings.user_model)
    needed = [judge] * any(case.expect.judge for case in eval_set.cases) + [user] * any(
        case.persona for case in eval_set.cases
    )
    for under_test in agents_under_test:
        under_test.ensure_credentials(*needed)
    return SupportingModels(transport, judge, user, agents_under_test[0].version.policy.mask, credentials)


@dataclass(frozen=True)
class _Begun:
    """One version's run, while it is under way."""

    version: AgentVersion
    started_at: datetime
    ended: list[tuple[Trial, list[Figures]]] = field(default_factory=list)


@dataclass(frozen=True)
class _Runner:
    chosen: EvalSet
    real: RealSources
    supporting_models: SupportingModels | None
    repeat: int
    progress: Callable[[Trial], None]
    _begun: list[_Begun] = field(default_factory=list)

    async def run(self, under_test: AgentUnderTest, servers: Settings, parallel: int, acting: Collection[str]) -> None:
        scripted = self.supporting_models is None
        self._begun.append(_Begun(under_test.version, datetime.now(UTC)))
        planned = [(case, number + 1) for case in self.chosen.cases for number in range(self.repeat)]
        parallel_trials, serial_trials = (
            [pair for pair in planned if bool(pair[0].real) == real] for real in (False, True)
        )
        count = max(1, min(parallel, len(parallel_trials)))
        async with open_sandboxes(count, servers, under_test, self.real, acting=acting, scripted=scripted) as sandboxes:
            await together(self._trial(sandboxes, *pair) for pair in parallel_trials)
            try:
                for pair in serial_trials:  # They change a world that all trials share.
                    await _reset(self.chosen)
                    await self._trial(sandboxes, *pair)
            finally:
                if serial_trials:
                    await _reset(self.chosen)

    def runs(self) -> list[Run]:
        return [self._so_far(begun) for begun in self._begun]

    def _so_far(self, begun: _Begun) -> Run:
        version = begun.version
        place = {case.name: index for index, case in enumerate(self.chosen.cases)}
        return Run(
            set=str(self.chosen.path),
            set_digest=self.chosen.digest,
            agent=version.name,
            version=version.id,
            model=version.model.name if version.model else "",
            scripted=self.supporting_models is None,
            started_at=begun.started_at,
            trials=sorted((trial for trial, _ in begun.ended), key=lambda trial: (place[trial.case], trial.number)),
            figures=summed(entry for _, figures in begun.ended for entry in figures),
            partial=len(begun.ended) < len(place) * self.repeat,
        )

    async def _trial(self, sandboxes: Sandboxes, case: Case, number: int) -> None:
        async with sandboxes.one() as sandbox:
            trial, figures = await run_trial(sandbox, case, number, self.supporting_models)
            self._begun[-1].ended.append((trial, figures))
        self.progress(trial)
