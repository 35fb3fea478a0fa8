"""The range of a gain: how wide it may be, and what it comes to for the whole program."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# From its low end to its high one. A large gain hangs on the little time that is left.
_WIDEST, _WIDEST_LARGE, _LARGE_GAIN = 1.99, 2.99, 3.0
# A kernel's time over that of the rest may be off by this factor, in a native run and after the change.
_ODDS_ERROR = 1.4
# Of the time of a program's other code, what new flags may save: at least and at most.
_SAVED_BY_FLAGS = -0.05, 0.25
_MOST_SAVED_SHARE = 0.95


class Range(NamedTuple):
    low: float
    expected: float
    high: float

    @property
    def narrowed(self) -> "Range":
        """Its likeliest part, if it is too wide to be of use."""
        low, expected, high = self
        widest = _WIDEST_LARGE if expected > _LARGE_GAIN else _WIDEST
        power = math.log(widest) / math.log(high / low) if high / low > widest else 1.0
        return Range(expected * (low / expected) ** power, expected, expected * (high / expected) ** power)


def of_program(kernels: Sequence[tuple[float, Range]], *, is_by_flags: bool, is_rough: bool) -> Range:
    """Amdahl's law, for kernels with these shares of its time. Threads can make those overlap."""
    share = min(sum(each for each, _ in kernels), 1.0)

    def gain(end: int, odds: float, elsewhere: float) -> float:
        scale = odds / (1 + share * (odds - 1))
        saved = [scale * own * (1 - 1 / each[end]) for own, each in kernels]
        saved.append(elsewhere * is_by_flags * (1 - scale * share))
        return 1 / (1 - min(sum(saved), max(*saved, _MOST_SAVED_SHARE)))

    least, most = _SAVED_BY_FLAGS
    if is_rough:  # Its ends are bounds already.
        return Range(*(gain(end, 1.0, 0.0) for end in range(3)))
    return Range(gain(0, 1 / _ODDS_ERROR, least), gain(1, 1.0, 0.0), gain(2, _ODDS_ERROR, most)).narrowed
