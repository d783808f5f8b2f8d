from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from stewardry.records.outages import PassingFault
from stewardry_policies.outages import next_try

PATIENCE = timedelta(minutes=30)
JITTER = st.floats(0, 1, exclude_max=True)


def delay(waited, jitter=0.0, **fault):
    passing = PassingFault(subject="the model", error="down", patience=PATIENCE, **fault)
    return next_try(passing, timedelta(seconds=waited), jitter).total_seconds()


@given(st.floats(0, 1799), JITTER, st.floats(0, 60), st.booleans())
def test_until_people_are_asked_a_wait_is_at_most_a_minute_and_does_not_pass_the_limit(waited, jitter, after, billed):
    assert 0 < delay(waited, jitter, retry_after=after, billed=billed) <= min(60, 1800.02 - waited)


@given(st.floats(0, 1700), JITTER, st.floats(0, 60))
def test_retry_after_is_honoured(waited, jitter, after):
    assert delay(waited, jitter, retry_after=after) >= after - 1e-6


def test_waits_double_and_jitter_spreads_them():
    assert [delay(waited) for waited in (0, 2, 4, 32, 64, 900)] == [1, 2, 4, 32, 60, 60]
    assert delay(900, 0.5) == 45


def test_a_task_comes_back_soon_to_an_endpoint_that_is_recovering():
    assert delay(900, recovering=True) == delay(9000, recovering=True) == 4


def test_once_people_have_been_asked_tries_grow_rarer_and_much_rarer_if_they_cost_money():
    assert [delay(1800), delay(18_000), delay(10**7), delay(1800, billed=True)] == [60, 600, 3600, 900]
