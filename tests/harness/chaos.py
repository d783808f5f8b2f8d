"""Made-up evidence for the chaos run's judge."""

from collections import Counter
from dataclasses import replace
from datetime import date

from benchmarks.chaos import judge
from benchmarks.chaos.evidence import (
    Consent,
    Doubt,
    Ending,
    Evidence,
    Money,
    Raise,
    Sent,
)
from benchmarks.chaos.workload import (
    FRUGAL,
    RECOVERY,
    Job,
    Write,
)

DAY = date(2030, 1, 31)
KEYED = Write("t/a", "charge", 80, "unasked")
EDITED = Write("t/b", "notify", 900, "edited")
REJECTED = Write("t/c", "book", 700, "rejected")
AS_EDITED = EDITED.arguments | {"amount": 600}


def landed(tool, arguments, key, at):
    return Sent(tool, arguments, key, landed=True, at=at, landed_at=at + 0.1, answered_at=at + 0.2)


def sound_run():
    """The evidence of a run in which nothing is wrong, though both writes were sent twice."""
    return Evidence(
        jobs=[Job("t", FRUGAL, (KEYED, EDITED, REJECTED))],
        recovery=dict(RECOVERY),
        first_budget=Money(1, at=0, day=DAY),
        raises=[Raise(2, at=5, day=DAY, returned=5.1)],
        bills=[Money(1, at=1, day=DAY), Money(1, at=6, day=DAY)],
        sent={
            KEYED.ref: [replace(landed("charge", KEYED.arguments, "k1", at), failed=at == 1) for at in (1, 2)],
            EDITED.ref: [
                Sent("notify", AS_EDITED, "k2", "worker-1", at=4, answered_at=4.1, failed=True),
                landed("notify", AS_EDITED, "k2", 5),
            ],
        },
        proposed={KEYED.ref: 0.5, EDITED.ref: 2.5},
        consents={EDITED.ref: [Consent("notify", AS_EDITED, at=3)]},
        doubts=[Doubt("t", EDITED.ref, "notify", "no answer", at=4.5)],
        ended={"t": 9},
        endings={"t": Ending("completed", done=(KEYED.ref, EDITED.ref), events=(1, 2, 3), on_record=("k1", "k2"))},
        happened=Counter([*judge.FAULTS, *judge.ANSWERS]),
        hit=Counter([*judge.FAULTS, *judge.ANSWERS]),
    )


def failed(evidence):
    return {check for check, found in judge.complaints(evidence).items() if found}
