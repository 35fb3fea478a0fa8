"""Reads each cache's real capacity off the curve of bandwidth against working-set size."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from profroof.data.machine import FADE_PARTS, MAX_FADE_PER_CAPACITY, SizePoint

# Levels whose bandwidths are closer than this cannot be told apart by them.
_MIN_CONTRAST = 1.12
# Samples repeat to a few percent, so this near a level's own speed is that level alone.
_NONE_MISS, _ALL_MISS = 0.08, 0.93
_EFFECTIVE_MAX_MISSES = 0.1
# Where a larger working set is this much faster than a smaller one, a lucky sample looks like hits. None is
# then
# believed from so many times the nominal size.
_UNSTEADY_RISE, _UNSTEADY_REACH = 1.25, 1.5


class CapacityFit(NamedTuple):
    effective_bytes: int
    fade_bytes: list[int]


def fit(
    points: Sequence[SizePoint], inside_bytes: int, nominal_bytes: int, outer: Mapping[str, float]
) -> CapacityFit | None:
    """`inside_bytes` surely fits the cache. `outer` is the next level's bandwidth for `read` and `update`.

    Each byte is taken to cost the time of the level that serves it. Where the two overlap, there are more
    misses than that implies, so the fit errs towards a larger cache, and a bound stays a bound.
    """
    curves = {
        "read": {each.working_set_bytes: each.read_bytes_per_s for each in points},
        "update": {each.working_set_bytes: each.update_bytes_per_s for each in points},
    }
    limit = MAX_FADE_PER_CAPACITY * nominal_bytes
    least: dict[int, float] = {}
    for pattern, curve in curves.items():
        known = {size: rate for size, rate in curve.items() if rate and inside_bytes <= size}
        reach = limit if _is_steady(known, nominal_bytes) else _UNSTEADY_REACH * nominal_bytes
        beyond = [known.pop(size) for size in list(known) if size >= reach]
        for size, share in _misses(known, outer.get(pattern) and max([outer[pattern], *beyond])).items():
            least[size] = min(share, least.get(size, 1.0))
    if not least:
        return None
    sizes = sorted(least)
    shares = list(accumulate((least[size] for size in reversed(sizes)), min))[::-1]
    misses = [*zip(sizes, shares, strict=True), (min(limit, 3 * sizes[-1] // 2), 1.0)]
    effective = max(size for size, share in misses if share <= _EFFECTIVE_MAX_MISSES)
    return CapacityFit(effective, [_size_at(misses, (part + 0.5) / FADE_PARTS) for part in range(FADE_PARTS)])


def _is_steady(curve: Mapping[int, float], nominal_bytes: int) -> bool:
    rates = [rate for size, rate in sorted(curve.items()) if size >= nominal_bytes]
    return all(
        rate <= _UNSTEADY_RISE * least for rate, least in zip(rates, accumulate(rates, min), strict=True)
    )


def _misses(curve: Mapping[int, float], outer: float | None) -> dict[int, float]:
    """A disturbance only ever lowers a sample, so the best one is the cache's own speed."""
    inner = max(curve.values(), default=0.0)
    if not outer or inner < _MIN_CONTRAST * outer:
        return {}
    shares = {size: (1 / rate - 1 / inner) / (1 / outer - 1 / inner) for size, rate in curve.items()}
    span = _ALL_MISS - _NONE_MISS
    return {size: min(max((share - _NONE_MISS) / span, 0.0), 1.0) for size, share in shares.items()}


def _size_at(misses: Sequence[tuple[int, float]], share: float) -> int:
    (small, fewer), (large, more) = next(pair for pair in pairwise(misses) if pair[1][1] >= share)
    return round(small + (large - small) * (share - fewer) / (more - fewer))
