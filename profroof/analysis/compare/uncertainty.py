"""How far a figure may move between two recordings of the same program."""

import math
from collections.abc import Iterable
from statistics import stdev

from profroof.analysis.profile.calls import is_installed
from profroof.data.results.assessment import Assessment, LevelPoint
from profroof.data.run import Origin

MIN_REPEATS = 3
# Repeats run back to back, so they cannot show how the host drifts between two recordings. A host that
# scatters them drifts too, by about this many of their standard deviations; and any host by the least share.
_DRIFT_DEVIATIONS = 2.0
_LEAST_DRIFT = 0.03
# A neighbour on a shared host can halve a kernel's speed for a minute, far beyond a recording's scatter.
# Unchanged code shows that. But a quiet host does no such thing, so it takes the blame only up to these.
_MOST_DRIFT_DEVIATIONS, _MOST_DRIFT = 25.0, math.log(2.5)
# Shares of a count. Counters also see other work, and a simulation depends on where the data happens to lie.
_BYTES_ALLOWANCE: dict[Origin | None, float] = {"hardware": 0.025, "estimated": 0.05, "simulated": 0.005}
_FLOPS_ALLOWANCE: dict[Origin | None, float] = {"hardware": 0.005, "estimated": 0.05}
# Threads meet at locks and in the last cache in another order each time.
_THREADS_ALLOWANCE = 0.005
# What the stack's place and the size of the environment move, mostly at start-up.
START_UP_BYTES = 64e3
# Near its capacity, an earlier model of a cache is within so many times the error of a later one.
_OTHER_MODEL_ERRORS = 4
_CONFIDENCE = 0.95


def student(degrees: float) -> float:
    """The factor on a standard error for 95% confidence."""
    from scipy.special import stdtrit

    return float(stdtrit(max(1, math.floor(degrees)), (1 + _CONFIDENCE) / 2))


def is_repeated(kernel: Assessment) -> bool:
    return kernel.time.repeats is not None and len(kernel.time.repeats.values) >= MIN_REPEATS


def most_drift(kernels: Iterable[Assessment]) -> float:
    """Of the logarithm of a time, on the host where these were timed."""
    scatter = max((_deviation(kernel) for kernel in kernels if is_repeated(kernel)), default=0.0)
    return min(_MOST_DRIFT, _MOST_DRIFT_DEVIATIONS * scatter)


def _deviation(kernel: Assessment) -> float:
    assert kernel.time.repeats
    return stdev(map(math.log, kernel.time.repeats.values))


def time_margin(before: Assessment, after: Assessment) -> float:
    """Of the logarithm of two repeated times' ratio: Welch's 95% interval, and the host's drift."""
    deviations, variances, counts = [], [], []
    for kernel in (before, after):
        assert kernel.time.repeats and kernel.time.seconds
        count, deviation = len(kernel.time.repeats.values), _deviation(kernel)
        deviations.append(deviation)
        variances.append(
            max(deviation**2 / count, ((kernel.time.seconds_error or 0) / kernel.time.seconds) ** 2)
        )
        counts.append(count)
    spread = sum(variance**2 / (count - 1) for variance, count in zip(variances, counts, strict=True))
    degrees = sum(variances) ** 2 / spread if spread else 1
    drift = max(_LEAST_DRIFT, _DRIFT_DEVIATIONS * max(deviations))
    return math.hypot(student(degrees + 1e-9) * math.sqrt(sum(variances)), drift)


def flops_error(kernel: Assessment) -> float:
    return _FLOPS_ALLOWANCE.get(kernel.work.flops_origin, 0.0) * (kernel.work.flops or 0.0)


def bytes_error(kernel: Assessment, level: str, has_threads: bool) -> float:
    point = kernel.levels[level]
    share = _BYTES_ALLOWANCE.get(point.origin, 0.0) + (_THREADS_ALLOWANCE if has_threads else 0.0)
    # The loader's and the C library's work on strings goes by where the stack happens to lie.
    is_own = kernel.kind != "program" and not is_installed(kernel.location.object_file)
    is_exact = point.origin == "counted" and is_own and not has_threads
    of_sampling = (point.bytes_error or 0.0) - (point.model_error or 0.0)
    return of_sampling + share * (point.bytes or 0.0) + (0.0 if is_exact else START_UP_BYTES)


def model_error(old: LevelPoint, new: LevelPoint, *, is_same_model: bool) -> float:
    """Of the change in bytes. One model is as wrong of two runs as far as they are alike."""
    both = (old.model_error or 0.0) + (new.model_error or 0.0)
    return (
        min(both, abs((new.bytes or 0.0) - (old.bytes or 0.0)))
        if is_same_model
        else _OTHER_MODEL_ERRORS * both
    )
