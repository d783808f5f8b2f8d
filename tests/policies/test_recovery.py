"""A simulated tool, with every sequence of faults, against the decisions that guard a write."""

from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from stewardry.calls import Attempt, Result, Settlement
from stewardry.items import Decision
from stewardry.versions import Tool
from stewardry_policies import recovery

OK = Result(status="ok")
ERROR = Result(status="error", message="no")

# What the ledger learns of an attempt, whether it had stopped, and when its effect lands.
FATES = {
    "answered": ("landed", True, "now"),
    "refused": ("refused", True, "never"),
    "unsent": ("unsent", True, "never"),
    "broke before its effect": ("unknown", True, "never"),
    "broke after its effect": ("unknown", True, "now"),
    "timed out, and lands later": ("unknown", False, "later"),
    "timed out, and is lost": ("unknown", False, "never"),
    "worker died after sending": (None, False, "now"),
    "worker died, and it lands later": (None, False, "later"),
    "worker died before sending": (None, False, "never"),
}


def play(kind, fates):
    """Runs a write to its end, with a truthful check and a person who waits for stragglers before answering."""
    tool = Tool(name="pay", description="", parameters={}, risk="write", recovery=kind)
    attempts, effects, resolution, asked = [], [], None, 0
    fates = iter(fates)
    while True:
        move = recovery.next_move(tool, attempts, resolution)
        if isinstance(move, recovery.Check):
            move = recovery.after_check(tool, attempts, OK if "now" in effects else None)
        if isinstance(move, recovery.Done):
            return move.result, len([effect for effect in effects if effect != "never"]), asked
        if isinstance(move, recovery.Ask):
            assert resolution is None, "a person was asked the same thing twice"
            resolution = Decision(outcome="landed" if set(effects) - {"never"} else "not_landed")
            asked += 1
            continue
        outcome, stopped, effect = FATES[next(fates, "answered")]
        effects.append(effect)
        result = OK if outcome == "landed" else ERROR
        settlement = outcome and Settlement(outcome=outcome, result=result, stopped=stopped)
        place = {"step": 1, "position": 0, "number": len(attempts) + 1, "tool": "pay", "arguments": {}}
        attempts.append(Attempt(**place, basis=move.basis, age=timedelta(days=1), settlement=settlement))
        resolution = None


fates = st.lists(st.sampled_from(list(FATES)), max_size=8)


@settings(max_examples=500)
@given(st.sampled_from(["ask", {"check": "paid"}]), fates)
def test_without_a_key_a_write_lands_at_most_once_and_the_model_is_told_the_truth(kind, fates):
    result, effects, _ = play(kind, fates)

    assert effects == (1 if result.status == "ok" else 0)


@settings(max_examples=500)
@given(fates)
def test_with_a_key_the_model_is_told_the_truth(fates):
    result, effects, _ = play("key", fates)

    assert (effects > 0) == (result.status == "ok")


@given(st.lists(st.sampled_from([fate for fate in FATES if fate != "refused"]), max_size=3))
def test_with_a_key_three_faults_need_no_person(fates):
    assert play("key", fates)[2] == 0
