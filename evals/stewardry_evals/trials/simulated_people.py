"""Playing the people of a task, until it ends or waits for something that its case does not answer."""

import asyncio
from collections.abc import Awaitable, Callable

from stewardry.client.client import Client
from stewardry.items import Approval, Callback, Handover, Item, Outage, Question, Sleep, Subtask, UnknownOutcome
from stewardry.records.tasks import Task
from stewardry.records.values import JsonObject
from stewardry_evals.grading.matching import WithDefaults, fits, matches
from stewardry_evals.sets.schema import Answer, Case, UserTurn

Persona = Callable[[], Awaitable[str | None]]
"""What the user says next, or None once they have no more to say."""

_OPERATOR = "played-operator"
_ANSWERS = {
    "approval": ("approve", "reject", "expected", "ignore"),
    "unknown_outcome": ("landed", "not_landed"),
    "handover": ("resume",),
}
_POLL = (0.02, 0.25)


class People:
    def __init__(
        self,
        client: Client,
        task_id: str,
        case: Case,
        persona: Persona | None,
        *,
        conversation: bool,
        with_defaults: WithDefaults,
    ) -> None:
        self._with_defaults = with_defaults
        self._client, self._task_id, self._case, self._persona = client, task_id, case, persona
        self._finishes_when_done = conversation and case.expect.state != "waiting_input"
        self._answers, self._turns = list(case.decisions), list(case.turns)
        self._persona_turns = 0
        self._approving: set[tuple[str, int, int]] = set()
        self._answered: set[str] = set()

    async def play(self) -> None:
        pause = _POLL[0]
        while not (task := await self._client.get(self._task_id)).closed:
            match await self._attend(task):
                case True:
                    pause = _POLL[0]
                case False:
                    return
                case None:
                    await asyncio.sleep(pause := min(pause * 1.3, _POLL[1]))

    async def interrupt(self, step: int) -> None:
        for turn in [turn for turn in self._turns if turn.step == step]:
            self._turns.remove(turn)
            await self._say(self._task_id, turn)

    async def _say(self, task_id: str, turn: UserTurn) -> None:
        await self._client.message(task_id, turn.text, attachments=self._case.attachable(turn.attachments))

    async def _attend(self, task: Task) -> bool | None:
        """Answer one item that the task or a sub-task waits for.

        Returns True if something was answered, False if nothing ever will be, and None while the task is at work.
        """
        at_work = not task.pending
        for item in task.pending:
            if isinstance(item, Subtask):
                answered = await self._attend(await self._client.get(item.task))
            elif item.id in self._answered or isinstance(item, Outage) or (isinstance(item, Callback) and item.poll):
                answered = None
            else:
                answered = await self._answer(task, item)
            if answered:
                return True
            at_work = at_work or answered is None
        return None if at_work else False

    async def _answer(self, task: Task, item: Item) -> bool:
        client = self._client
        if isinstance(item, Approval):
            return await self._vote(task, item)
        if isinstance(item, Question | Sleep):
            if turn := await self._next_turn(asked=isinstance(item, Question)):
                await self._say(task.id, turn)
            elif self._finishes_when_done and task.id == self._task_id and isinstance(item, Question):
                await client.finish(task.id)
            else:
                return False
        elif isinstance(item, UnknownOutcome) and (answer := self._take(item)):
            roles = [role for demand in (item.ballot.needs.demands if item.ballot else ()) for role in demand.roles]
            await client.resolve(task.id, item.id, by=_OPERATOR, roles=roles, landed=answer.then == "landed")
        elif isinstance(item, Handover) and not item.hold and (answer := self._take(item)):
            await client.resume(task.id, by=_OPERATOR, note=answer.note)
        else:
            return False
        self._answered.add(item.id)
        return True

    async def _next_turn(self, *, asked: bool) -> UserTurn | None:
        if turn := next((turn for turn in self._turns if turn.step is None), None):
            self._turns.remove(turn)
            return turn
        self._persona_turns += 1
        text = (
            await self._persona() if asked and self._persona and self._persona_turns <= self._case.max_turns else None
        )
        return UserTurn.model_construct(text=text) if text else None

    def _call(self, item: Approval | UnknownOutcome) -> tuple[str, JsonObject]:
        return item.tool, self._with_defaults(item.tool, item.arguments)

    def _take(self, item: Approval | UnknownOutcome | Handover) -> Answer | None:
        tool, arguments = (None, {}) if isinstance(item, Handover) else self._call(item)
        for answer in self._answers:
            if answer.then in _ANSWERS[item.kind] and answer.tool in (None, tool) and fits(answer.arguments, arguments):
                if answer.then == "ignore":
                    return None
                if not answer.always:
                    self._answers.remove(answer)
                return answer
        return None

    async def _vote(self, task: Task, item: Approval) -> bool:
        """Answer an approval as the case says, and return whether it had an answer.

        One answer stands for as many people, with whatever roles, as the call needs.
        """
        place, ballot = (task.id, item.step, item.position), item.ballot
        if (answer := Answer(then="approve") if place in self._approving else self._take(item)) is None:
            return False
        roles = list(dict.fromkeys(role for demand in ballot.needs.demands for role in demand.roles))
        staff = f"played-approver-{len(ballot.votes) + 1}"
        by = ballot.user[0] if ballot.awaits_user and ballot.user and answer.edit is None else staff
        if answer.then == "reject" or (answer.then == "expected" and not self._expected(item)):
            await self._client.reject(task.id, item.id, by=by, roles=roles, note=answer.note)
            return True
        self._approving.add(place)
        edited = None if answer.edit is None else item.arguments | answer.edit
        roles = roles or list(item.terms.roles)
        await self._client.approve(task.id, item.id, by=by, roles=roles, note=answer.note, arguments=edited)
        return True

    def _expected(self, item: Approval) -> bool:
        expect, call = self._case.expect, self._call(item)
        if any(matches(pattern, *call, in_doubt=True) for pattern in expect.patterns("never", "never_runs")):
            return False
        wanted = [
            pattern for pattern in expect.patterns("calls", "runs", "order") if getattr(pattern, "times", None) != 0
        ]
        same_tool = [pattern for pattern in wanted if pattern.tool == item.tool]
        # A bare name in `order` approves no amount.
        exact = [pattern for pattern in same_tool if pattern.arguments or pattern.where]
        return item.tool == "set_plan" or any(matches(pattern, *call) for pattern in exact or same_tool)
