import pytest
from hypothesis import given
from hypothesis import strategies as st

from stewardry.records.oversight import Agreement
from stewardry_policies.budgets import Quote, admit


@given(st.integers(0, 200), st.lists(st.tuples(st.integers(1, 30), st.integers(0, 30), st.booleans()), max_size=40))
def test_calls_that_cost_no_more_than_their_estimate_never_pass_the_budget(budget, calls):
    spent, under_way = 0, []
    for estimated, margin, settle_first in calls:
        if settle_first and under_way:
            spent += under_way.pop(0).estimated
        quote = Quote(estimated, estimated + margin)
        if admit(quote, budget, spent, sum(each.most for each in under_way)) == "go":
            under_way.append(quote)

        assert spent + sum(each.estimated for each in under_way) <= budget
        assert len(under_way) < 2 or spent + sum(each.most for each in under_way) <= budget


@pytest.mark.parametrize(
    ("agreed", "judged", "bound", "promoted"),
    [
        (0, 0, 0, None),
        (10, 10, 0.7225, None),
        (72, 72, 0.9493, None),
        (73, 73, 0.95, "guarded"),
        (96, 100, 0.9016, None),
    ],
)
def test_promotion_waits_for_the_lower_bound_and_not_the_rate(agreed, judged, bound, promoted):
    tool = Agreement(agent="a", tool="t", mode="shadow", judged=judged, agreed=agreed, unmarked=0)

    assert (round(tool.lower_bound, 4), tool.promote_to) == (bound, promoted)


@pytest.mark.parametrize(("approved", "promoted"), [(0, None), (73, "auto")])
def test_the_marks_that_ended_shadow_do_not_end_guarded_too(approved, promoted):
    counts = {"judged": 73 + approved, "agreed": 73 + approved, "asked": approved, "approved": approved}

    assert Agreement(agent="a", tool="t", mode="guarded", unmarked=0, **counts).promote_to == promoted
