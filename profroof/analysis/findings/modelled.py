"""A loop, or a function with none, as the time model has it; and what a remedy of it may be promised."""

import math

from msgspec import Struct
from msgspec.structs import replace

from profroof.analysis.findings.rule import Saving
from profroof.analysis.findings.toolchain import Toolchain
from profroof.analysis.profile.scope import ScopeProfile
from profroof.analysis.roofline import time_parts
from profroof.data.machine import Machine
from profroof.data.run import quantities
from profroof.data.run.modelled import Part, Remedy, Resource, Seen, Trait

# The real gain of one loop may lie this factor to either side of the model's, and a small one this
# power of it.
_SPREAD, _SMALL_SPREAD_POWER = 2.2, 0.95
_MOST_GAIN = 100.0
_OF_MISSES = {Remedy.HUGE_PAGES, Remedy.PADDED, Remedy.PREFETCHED, Remedy.PACKED}


def ranged(seconds: float, gain: float, *, least_seconds: float = 0.0, is_direct: bool = True) -> Saving:
    """What that gain saves of these seconds. No change leaves less than `least_seconds`."""
    gain = min(max(gain, 1.0), _MOST_GAIN)
    down, up = min(_SPREAD, gain**_SMALL_SPREAD_POWER), min(_SPREAD, gain**2)
    saved, low, high = (seconds * (1 - 1 / each) for each in (gain, gain / down, gain * up))
    return Saving(saved, seconds - least_seconds, is_direct, low, high, is_modelled=True)


def ended(seconds: float, cost: float, least: float, usual: float, most: float = math.inf) -> Saving:
    """For a cost that was measured, and is a part of these seconds. A remedy ends those shares of it. With no
    `most`, the cost may itself be too low."""
    near = ranged(seconds, seconds / max(seconds - usual * cost, seconds / _MOST_GAIN))
    saved, low, high, _ = near.amounts
    return near.with_amounts(saved, max(low, min(least * cost, saved)), min(high, most * cost), cost)


class ModelledCode(Struct, frozen=True, kw_only=True):
    scope: ScopeProfile
    seconds: float
    """The measured time that the model stands for or, unless it `is_timed`, the model's own."""
    is_timed: bool
    toolchain: Toolchain = Toolchain()
    machine: Machine | None = None
    bound_seconds: float = 0.0
    """At the roofs."""
    core_bound_seconds: float = 0.0
    """At those of arithmetic and L1."""

    @property
    def _whole(self) -> float:
        return sum(time_parts.modelled(self.scope).values()) * (self.scope.threads or 1)

    @property
    def instructions(self) -> float:
        return self.scope.values.get(quantities.INSTRUCTIONS) or 1.0

    def share(self, *parts: Part) -> float:
        """Of the model's time."""
        values = self.scope.values
        return sum(values.get(f"{quantities.MODELLED_SECONDS}.{each}", 0.0) for each in parts) / self._whole

    def busy_share(self, resource: Resource) -> float:
        return min(self.scope.parts(quantities.BUSY_SECONDS).get(resource, 0.0) / self._whole, 1.0)

    def seen(self, name: Seen) -> float:
        return time_parts.seen(self.scope, name)

    @property
    def traits(self) -> frozenset[Trait]:
        found = self.scope.parts(quantities.LOOP_TRAIT)
        return frozenset(each for each in Trait if 2 * found.get(each, 0.0) >= self.instructions)

    @property
    def trips(self) -> float | None:
        """Of the machine code's loop, as far as the windows tell. A long loop has more."""
        return self.seen(Seen.ITERATIONS) / self.seen(Seen.RUNS) if self.seen(Seen.RUNS) else None

    def gain(self, remedy: Remedy) -> float:
        """As the model has it. Where that takes longer than the code did, it has overrated the misses."""
        gain = 1 / max(1 - time_parts.saved_share(self.scope, remedy), 1 / _MOST_GAIN)
        measured = min(self.seconds * (self.scope.threads or 1) / self._whole, 1.0)
        return max(gain * measured, 1.0) if remedy in _OF_MISSES else gain

    def unpromised(self, share: float) -> Saving:
        """For a cost of this share of its time, for which no remedy has been modelled."""
        return replace(self.saving(1 / max(1 - share, 1 / _MOST_GAIN), is_direct=False), is_promised=False)

    def saving(self, gain: float, *, moves_less: bool = False, is_direct: bool = True) -> Saving:
        least = self.core_bound_seconds if moves_less else self.bound_seconds
        return ranged(self.seconds, gain, least_seconds=least, is_direct=is_direct)
