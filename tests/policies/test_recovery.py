"""One write, sent to a model of a service through any sequence of faults, against the decisions that guard it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stewardry.config.policy import CheckRecovery
from stewardry.items import Decision
from stewardry.records.calls import SEND_WINDOW, Attempt, Result, Settlement
from stewardry.records.versions import Tool
from stewardry.tools import ToolContext, ToolError
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import ErrorStatus, Lost, Reported, Unsent
from stewardry_policies import recovery
from stewardry_policies.gate import earlier_writes

HOUR = timedelta(hours=1)
OK = Settlement(outcome="landed", result=Result(status="ok"))
SETTLES_WITHIN = timedelta(minutes=1)
KEYED = Tool(name="pay", description="", parameters={}, risk="write", recovery="key")
TIMED_OUT = Lost("no answer in time")


def status(code):
    return ErrorStatus(f"HTTP {code}", code, passing=code == 429, retry_after=None)


@cache
def settlement_of(error, resend):
    async def call(invocation):
        raise error.with_traceback(None)

    runner = ToolRunner(KEYED, SimpleNamespace(call=call), SimpleNamespace(name="pay"))
    context = ToolContext(idempotency_key="key", task_id="task", agent="refunds", user={})
    with ThreadPoolExecutor(1) as thread:  # `asyncio.run` would unset the loop that other tests share.
        return thread.submit(asyncio.run, runner.send({}, context, resend=resend)).result()


@dataclass(frozen=True)
class Fault:
    effect: str
    """When the service acts: now, late or never."""
    answer: object
    """An exception; `ok`; `late`, which comes after the timeout; or `none`, as when the worker dies."""


harmless = st.sampled_from([Unsent("refused"), ToolError("No."), *map(status, (400, 402, 404, 409, 422, 429))])
doubtful = st.sampled_from(
    [Lost("cut"), Reported("-32602"), "none", *map(status, (301, 303, 307, 408, 499, 500, 502, 503, 504))]
)
faults = st.lists(
    st.one_of(
        st.builds(Fault, st.just("never"), harmless),
        st.builds(Fault, st.sampled_from(["never", "now", "late"]), doubtful),
        st.builds(Fault, st.sampled_from(["now", "late"]), st.just("late")),
    ),
    max_size=6,
)
pauses = st.lists(st.sampled_from([timedelta(), timedelta(minutes=5), timedelta(days=2)]), max_size=8)
people = st.lists(st.sampled_from(["right", "landed", "not_landed", "failed"]), max_size=4)
tools = st.builds(
    lambda how, settles: Tool(
        name="pay", description="", parameters={}, risk="write", recovery=how, settles_within=settles
    ),
    st.sampled_from(["ask", "key", CheckRecovery(check="paid")]),
    st.sampled_from([None, SETTLES_WITHIN]),
)


@dataclass
class Service:
    """If it takes keys, it forgets each after six hours, and until then answers a repeat as `on_repeat` says."""

    keyed: bool
    on_repeat: object
    effects: list = field(default_factory=list)
    """When each is visible."""
    key_seen: timedelta | None = None

    def take(self, fault, now):
        if isinstance(fault.answer, Unsent):
            return fault.answer
        if self.keyed and self.key_seen is not None and now - self.key_seen < 6 * HOUR:
            return self.on_repeat if fault.answer == "ok" else fault.answer
        if fault.effect != "never":
            self.effects.append(now + SETTLES_WITHIN * (fault.effect == "late"))
            self.key_seen = now
        return fault.answer


@dataclass
class Run:
    tool: Tool
    service: Service
    now: timedelta = timedelta()
    rows: list = field(default_factory=list)
    """For each attempt: when it was claimed, its basis and its settlement."""
    late: list = field(default_factory=list)
    questions: int = 0
    misled: bool = False
    """Whether a person gave a wrong answer."""
    answer: Decision | None = None
    alarm: str | None = None

    @property
    def attempts(self):
        place = {"step": 1, "position": 0, "tool": "pay", "arguments": {}}
        return [
            Attempt(**place, number=number, basis=basis, age=self.now - at, settlement=settlement)
            for number, (at, basis, settlement) in enumerate(self.rows, 1)
        ]

    def play(self, faults, pauses, people):
        faults, pauses, people = iter(faults), iter(pauses), iter(people)
        while True:
            self.now += next(pauses, timedelta())
            move = recovery.next_move(self.tool, self.attempts, self.answer)
            if isinstance(move, recovery.Check):
                found = any(visible <= self.now for visible in self.service.effects)
                move = recovery.after_check(self.tool, self.attempts, OK.result if found else None)
            if isinstance(move, recovery.Done | recovery.GiveUp):
                self.hear_late_answers()
                return move.result
            if isinstance(move, recovery.Ask):
                self.ask(next(people, "right"))
            else:
                self.send(move.basis, next(faults, Fault("now", "ok")))

    def ask(self, says):
        assert self.answer is None, "a person was asked the same thing twice"
        self.questions += 1
        landed = bool(self.service.effects)
        outcome = ("landed" if landed else "not_landed") if says == "right" else says
        self.misled |= (outcome == "landed") != landed
        self.answer = Decision(outcome=outcome, by="ana")

    def send(self, basis, fault):
        resend, answer = recovery.is_resend(self.attempts), self.service.take(fault, self.now)
        if answer == "late":
            self.late.append(len(self.rows))
            answer = TIMED_OUT
        settlement = OK if answer == "ok" else None if answer == "none" else settlement_of(answer, resend)
        self.rows.append((self.now, basis, settlement))
        self.now, self.answer = self.now + SEND_WINDOW, None

    def hear_late_answers(self):
        for index in self.late:
            self.rows[index] = (*self.rows[index][:2], OK)
        self.alarm = recovery.surprise(self.tool, self.attempts, self.answer)


def run(tool, faults, pauses=(), people=(), on_repeat="ok"):
    played = Run(tool, Service(tool.recovery == "key", on_repeat))
    return played, played.play(faults, pauses, people)


@settings(max_examples=2000)
@given(tools, faults, pauses, people, st.sampled_from(["ok", status(409), status(500), Reported("key in use")]))
def test_a_write_happens_at_most_once_or_a_person_has_been_told(tool, faults, pauses, people, on_repeat):
    played, result = run(tool, faults, pauses, people, on_repeat)
    effects, last = len(played.service.effects), played.attempts[-1].settlement

    if played.misled:
        assert played.questions
        answered = sum(attempt.landed for attempt in played.attempts)
        assert played.alarm or min(effects, answered) <= 1, "it is known to have landed twice, and nobody is told"
        return
    assert effects <= 1
    assert played.alarm is None
    if result.status == "ok":
        assert effects == 1
    elif effects:  # The model has heard of an error and may call again, which must ask.
        assert last.outcome in earlier_writes.counted_as_repeats(repeatable=True, errors_final=False)


CUT = Fault("now", status(504))


@given(
    st.lists(st.builds(Fault, st.sampled_from(["never", "now"]), st.sampled_from(["none", status(502)])), max_size=3)
)
def test_with_a_key_three_faults_need_no_person(faults):
    assert run(KEYED, faults)[0].questions == 0


@pytest.mark.parametrize(("halt", "sends"), [(timedelta(minutes=59), 2), (HOUR, 1), (timedelta(days=2), 1)])
def test_a_key_is_relied_on_only_for_its_lifetime(halt, sends):
    played, _ = run(KEYED, [CUT], pauses=[timedelta(), halt])

    assert (len(played.rows), played.questions, len(played.service.effects)) == (sends, 2 - sends, 1)


def test_the_shorter_key_lifetime_of_the_tasks_version_and_todays_holds():
    brief = KEYED.model_copy(update={"key_lifetime": HOUR / 2})

    assert {recovery.safest(*pair).key_lifetime for pair in [(KEYED, brief), (brief, KEYED)]} == {HOUR / 2}


def test_a_person_is_told_why_a_refused_resend_is_still_in_doubt():
    played = Run(KEYED.model_copy(update={"recovery": "ask"}), Service(True, status(409)))
    played.send("first", CUT)
    played.send("person", Fault("now", "ok"))

    assert recovery.next_move(played.tool, played.attempts, None) == recovery.Ask(
        "The write was sent again and refused, perhaps because an earlier attempt has landed: HTTP 409. "
        "The first in doubt had got: HTTP 504."
    )


@pytest.mark.parametrize("late", [status(402), status(429)])
def test_people_are_told_if_a_write_that_they_confirmed_turns_out_not_to_have_been_taken(late):
    played = Run(KEYED, Service(True, "ok"))
    played.send("first", Fault("never", late))

    assert str(late) in recovery.surprise(KEYED, played.attempts, Decision(outcome="landed", by="ana"))
