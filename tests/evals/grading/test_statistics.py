from fractions import Fraction
from itertools import combinations, permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stewardry_evals.grading.checks import _one_each
from stewardry_evals.grading.matching import fits
from stewardry_evals.grading.statistics import p_value, pass_k


@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1, max_size=8), st.integers(1, 4))
def test_pass_k_is_the_share_of_all_choices_of_k_trials_in_which_all_pass(cases, k):
    choices = [all(chosen) for trials in cases for chosen in combinations(trials, k)]
    rate = pass_k([(sum(trials), 4) for trials in cases], k)

    assert rate.value == pytest.approx(sum(choices) / len(choices))
    assert 0 <= rate.low <= rate.value <= rate.high <= 1


def test_the_interval_is_wilsons():
    rate = pass_k([(1, 1)] * 81 + [(0, 1)] * 182)  # The first example of Newcombe's 1998 comparison of intervals.
    assert (round(rate.low, 4), round(rate.high, 4)) == (0.2553, 0.3662)


@given(st.lists(st.fractions(-1, 1, max_denominator=4), max_size=8))
def test_the_p_value_is_what_trying_every_sign_gives(differences):
    sums = [sum(signed) for signed in product(*((each, -each) for each in differences))]
    assert p_value(differences) == float(Fraction(sum(abs(s) >= abs(sum(differences)) for s in sums), len(sums)))


@given(st.lists(st.lists(st.integers(0, 3), unique=True), max_size=4))
def test_expectations_each_get_a_call_of_their_own_whenever_that_is_possible(fitting):
    possible = any(
        all(c in f for c, f in zip(calls, fitting, strict=True)) for calls in permutations(range(4), len(fitting))
    )
    assert (len(_one_each(fitting)) == len(fitting)) == possible


@pytest.mark.parametrize(
    ("wanted", "found", "fit"),
    [
        (80, "80.00", True),
        ({"a": {"b": 1}}, {"a": {"b": 1.0, "c": 2}}, True),
        (1, True, False),
        ("07", "7", False),
        (2**63 + 1, float(2**63), False),
        ([1], [1, 2], False),
        (1, "sNaN", False),
    ],
)
def test_what_fits(wanted, found, fit):
    assert fits(wanted, found) is fit


def test_a_rate_is_not_rounded_to_below_its_threshold():
    assert pass_k([(4, 5)] * 3).value == 0.8
