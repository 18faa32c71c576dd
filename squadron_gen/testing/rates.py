"""The statistics of live tests: an interval for a pass rate, and a paired test."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


class PassRate(NamedTuple):
    """A share from 0 to 1, with its 95% interval."""

    rate: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"95% interval {self.low * 100:.0f} to {self.high:.0%}"


def pass_rate(scores: Sequence[float]) -> PassRate:
    """The mean of independent scores from 0 to 1, with Wilson's interval.

    A case's repeats are not independent of each other, so they make one score. Such
    scores vary less than passes and failures do, which leaves the interval on the safe side.
    """
    count, rate = len(scores), fmean(scores)
    weight = _Z**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    margin = _Z * math.sqrt((rate * (1 - rate) + weight / 4) / count) / (1 + weight)
    return PassRate(rate, max(0, centre - margin), min(1, centre + margin))


def paired_p_value(differences: Iterable[int]) -> float:
    """The chance of a total this far from 0, were each as likely to have gone the other way.

    This is the exact two-sided permutation test for pairs. Where every difference has
    the same size, it is the sign test.
    """
    moved = [each for each in differences if each]
    chances = {0: 1.0}
    for size in map(abs, moved):
        after = defaultdict[int, float](float)
        for total, chance in chances.items():
            after[total + size] += chance / 2
            after[total - size] += chance / 2
        chances = after
    seen = abs(sum(moved))
    return min(
        1, sum(chance for total, chance in chances.items() if abs(total) >= seen)
    )
