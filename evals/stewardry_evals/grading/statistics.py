"""How sure a rate is. The case is the unit throughout, since repeats of one case are far from independent."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from stewardry.records.oversight import wilson
from stewardry.records.values import Record

Score = tuple[int, int]
"""Of one case: how many trials passed, and how many there were."""


class Rate(Record):
    """A share of cases, with Wilson's 95% interval."""

    value: float
    low: float
    high: float
    cases: int

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def pass_k(scores: Sequence[Score], k: int = 1) -> Rate:
    """The chance that k trials of a case all pass, as a mean over the cases. Each needs at least k trials."""
    passed, n = sum(Fraction(math.comb(c, k), math.comb(trials, k)) for c, trials in scores), len(scores)
    return Rate(value=float(passed / n), low=wilson(float(passed), n), high=1 - wilson(float(n - passed), n), cases=n)


def every_pass_k(scores: Sequence[Score]) -> list[Rate]:
    """`pass_k` for each k from 1 to the fewest trials that any case has."""
    return [pass_k(scores, k + 1) for k in range(min((trials for _, trials in scores), default=0))]


def p_value(differences: Sequence[Fraction]) -> float:
    """How often chance alone gives a sum at least this far from zero, if each case could as well have gone either way.

    This is the paired permutation test, exact and two-sided. With one trial a case, it is McNemar's.
    """
    scale = math.lcm(*(difference.denominator for difference in differences))
    sizes = [abs(int(difference * scale)) for difference in differences if difference]
    ways = Counter({0: 1})
    for size in sizes:
        before, ways = ways, Counter()
        for total, count in before.items():
            ways[total + size] += count
            ways[total - size] += count
    observed = abs(sum(int(difference * scale) for difference in differences))
    return float(Fraction(sum(count for total, count in ways.items() if abs(total) >= observed), 2 ** len(sizes)))
