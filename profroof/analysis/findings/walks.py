"""Tells which of the causes that share the symptom of missing the caches a modelled loop has."""

from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.profile.scope import ScopeProfile
from profroof.data.run import quantities
from profroof.data.run.modelled import Part, Remedy, Seen, Trait

# Of the model's time: what its misses must cost for their pattern to be the cause.
LEAST_MEMORY_SHARE = 0.15
# Padding is the smaller change, and is named alone if it saves this share of what a new order would.
_AS_GOOD = 0.85
# Of its misses. At the ends of a window, and of a row, any walk leaves some lines half used.
_LEAST_STRIDED_SHARE = 0.15
_MEMORY = Part.TLB, Part.CONFLICTS, Part.MEMORY_LATENCY, Part.DRAM, Part.L3, Part.L2


def memory_share(code: ModelledCode) -> float:
    return code.share(*_MEMORY)


def chases(code: ModelledCode) -> bool:
    return Trait.CHASE in code.traits


def strides(code: ModelledCode) -> bool:
    lines = (
        max((count.fetched for name, count in code.scope.level_bytes.items() if name != "L1"), default=0) / 64
    )
    others = max(code.seen(Seen.SCATTERED_MISSES), _LEAST_STRIDED_SHARE * lines)
    return not chases(code) and code.seen(Seen.STRIDED_MISSES) > others


def hides_stride(code: ModelledCode) -> bool:
    """Vectors that load whole lines and keep a few lanes look dense in the trace, but not in the code."""
    has_stride = bool(code.scope.values.get(quantities.STRIDED_BYTES)) and not strides(code)
    return has_stride and 2 * memory_share(code) > 1


def regular_bytes(scope: ScopeProfile) -> float:
    """Of the lines that its walks in order and its strides go over, in the whole run."""
    return sum(
        scope.values.get(each, 0.0) for each in (quantities.DENSE_BYTES, quantities.STRIDED_LINE_BYTES)
    )


def saved_share(gain: float) -> float:
    return 1 - 1 / gain


def only_conflicts(code: ModelledCode) -> bool:
    """A walk down columns wastes most of each line, unless padding lets L1 keep them for the next column."""
    would_stay = 2 * code.seen(Seen.CONFLICT_MISSES) > code.seen(Seen.STRIDED_MISSES)
    if Trait.COLUMNS in code.traits and strides(code) and not would_stay:
        return False
    return saved_share(code.gain(Remedy.PADDED)) >= _AS_GOOD * saved_share(code.gain(Remedy.PACKED)) > 0


def line_share(code: ModelledCode) -> float:
    """Of each line that its sparse accesses fetch, how much is used."""
    misses = code.seen(Seen.STRIDED_MISSES) + code.seen(Seen.SCATTERED_MISSES)
    return min(code.seen(Seen.SPARSE_BYTES) / (64 * misses), 1.0) if misses else 1.0


def level(code: ModelledCode) -> str:
    """The outermost that serves a tenth of its misses."""
    fetched = {name: count.fetched for name, count in code.scope.level_bytes.items() if name != "L1"}
    return next((name for name in reversed(fetched) if 0 < max(fetched.values()) <= 10 * fetched[name]), "L1")
