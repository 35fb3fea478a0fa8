"""Data that is fetched again and again: by one loop nest, or by loops that take turns."""

import math

from profroof.analysis.findings import remedies, walks
from profroof.analysis.findings.evidence import CodeEvidence, LoopSequence, UnreadCode
from profroof.analysis.findings.modelled import ModelledCode, ranged
from profroof.analysis.findings.rule import (
    CLEAR,
    NEEDS_CPU_COUNTS,
    UNREAD,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.profile.scope import ScopeProfile
from profroof.data import units
from profroof.data.machine import DRAM, L1, LEVELS, Machine
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Part

RULE = Rule("low-reuse", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# A nest that fetches its data this many times over, in one call, could keep it. Past the second figure, one
# whose outer loops touch no data just repeats a sweep.
_LEAST_REFETCHES, _MOST_STENCIL_REFETCHES = 1.5, 5
_TILE_ARRAYS, _TILE_GRAIN = 3, 16
# Footprints are good to about 6% each.
_LEAST_SHARED = 0.15
# An array that passes from one loop to the next is fetched by the first, written back, and fetched again.
_TRIPS_OF_SHARED_DATA = 3


class Refetching(Slowdown, frozen=True):
    footprint_bytes: float
    fetches_per_byte: float
    level: str
    tile: tuple[str, int] | None
    """A cache, and half of what a thread has of it."""

    def statement(self) -> Statement:
        remedy = "Tile the loops, so that a tile's data stays in a cache."
        if self.tile:
            cache, size = self.tile
            side = math.isqrt(size // (8 * _TILE_ARRAYS)) // _TILE_GRAIN * _TILE_GRAIN
            shape = f"{side} x {side} for three arrays of doubles"
            remedy = f"Tile the loops to {units.capacity(size)}, half of {cache}: {shape}."
        return Statement(
            f"Each pass of its nest fetches its {units.with_prefix(self.footprint_bytes, 'B')} of data about"
            f" {units.number(self.fetches_per_byte)} times from {self.level}.",
            remedy,
            {"footprint_bytes": self.footprint_bytes, "fetches_per_byte": self.fetches_per_byte},
        )


class UnfusedLoops(Slowdown, frozen=True):
    loops: int
    swept_bytes: float
    footprint_bytes: float

    def statement(self) -> Statement:
        swept, distinct = (units.with_prefix(each, "B") for each in (self.swept_bytes, self.footprint_bytes))
        return Statement(
            f"Its {self.loops} loops sweep {swept} in turn, of which only {distinct} is distinct, and no"
            " inner cache holds that much.",
            "Fuse the loops, and keep in a register what passes from one to the next.",
            {
                "footprint_bytes": self.footprint_bytes,
                "shared_bytes": self.swept_bytes - self.footprint_bytes,
            },
        )


def _refetches(scope: ScopeProfile) -> dict[str, float]:
    """How often one call of its nest fetches its data, by each level beyond L2 for which that is too
    often."""
    values = scope.values
    footprint, entries = values.get(quantities.FOOTPRINT_BYTES), values.get(quantities.NEST_ENTRIES)
    if not (footprint and entries):
        return {}
    sweeps, afar = scope.calls or 1, [each for each in LEVELS[1:] if each in scope.level_bytes][1:]
    is_fed = 2 * values.get(quantities.NEST_ACCESSES, 0.0) >= sweeps
    sweeps_a_part = 4 * values.get(quantities.DENSE_BYTES, 0.0) < footprint * sweeps and entries > 1
    most = math.inf if is_fed else _MOST_STENCIL_REFETCHES if sweeps_a_part else 0
    found = {level: scope.level_bytes[level].fetched / (footprint * entries) for level in afar}
    return {level: times for level, times in found.items() if _LEAST_REFETCHES <= times < most}


@RULE.on(CodeEvidence, order=40)
def _of_nest(code: CodeEvidence) -> Outcome:
    costs, refetches = code.costs, _refetches(code.costs.scope)
    footprint = costs.scope.values.get(quantities.FOOTPRINT_BYTES)
    if footprint is None:
        return UNREAD if costs.known(quantities.NEST_ENTRIES) and costs.fetches_from_afar else CLEAR
    if (level := max(costs.outer_levels[1:], key=costs.seconds_at, default=None)) not in refetches:
        return CLEAR
    after = costs.with_traffic({each: 1 / times for each, times in refetches.items()})
    tile = _tile(costs.benchmarks.machine)
    return Refetching(footprint, refetches[level], level, tile, saving=remedies.opportunity(code, after))


@RULE.on(ModelledCode, order=40)
def _of_model(code: ModelledCode) -> Outcome:
    refetches = _refetches(code.scope)
    # A stride fetches its lines again too, and has a remedy of its own.
    if not refetches or code.toolchain.is_installed or walks.strides(code) or walks.chases(code):
        return CLEAR
    saved = {level: code.share(Part(level)) * (1 - 1 / times) for level, times in refetches.items()}
    level, streamed = max(saved, key=saved.__getitem__), code.share(Part.DRAM, Part.L3)
    # The wait for those lines goes with them.
    share = sum(saved.values()) * (1 + code.share(Part.MEMORY_LATENCY) / streamed if streamed else 1)
    saving = code.saving(1 / max(1 - share, 0.01), moves_less=True, is_direct=False)
    tile = _tile(code.machine) if code.machine else None
    return Refetching(_footprint(code.scope), refetches[level], level, tile, saving=saving)


def _tile(machine: Machine) -> tuple[str, int] | None:
    for cache in machine.levels:
        if cache.level not in (L1, DRAM) and cache.capacity_bytes:
            return cache.level, cache.capacity_bytes // (machine.threads or 1) // 2
    return None


@RULE.on(LoopSequence)
def _of_sequence(function: LoopSequence) -> Outcome:
    costs, loops = function.costs, function.loops
    swept, footprint = sum(map(_swept, loops)), _footprint(costs.scope)
    shared, entries = swept - footprint, {each.values.get(quantities.NEST_ENTRIES) for each in loops}
    if not (footprint and costs.seconds) or shared < _LEAST_SHARED * swept or len(entries) > 1:
        return CLEAR
    saved, calls = _TRIPS_OF_SHARED_DATA * shared / swept, entries.pop() or 1
    shares = {
        level: max(1 - saved * costs.fetched(level) / costs.traffic(level), 1 / len(loops))
        for level in costs.outer_levels[1:]
        if costs.traffic(level) and sum(_kept_bytes(each, level, calls) for each in loops) < shared / 2
    }
    least = costs.with_traffic(dict.fromkeys(costs.scope.level_bytes, 0.5 / len(loops))).bound_seconds
    seconds = costs.demand.saving(costs.with_traffic(shares).demand, function.seconds)
    gain = function.seconds / max(function.seconds - seconds, 0.01 * function.seconds) if seconds else 1.0
    saving = ranged(function.seconds, gain, least_seconds=least, is_direct=False)
    return UnfusedLoops(len(loops), swept, footprint, saving=saving, location=loops[-1].location)


def _footprint(scope: ScopeProfile) -> float:
    return scope.values.get(quantities.FOOTPRINT_BYTES, 0.0)


def _swept(loop: ScopeProfile) -> float:
    """In one call. A footprint from few bursts can be far too large, but no more is touched than is used."""
    used, entries = walks.regular_bytes(loop), loop.values.get(quantities.NEST_ENTRIES)
    if not (used and entries) or loop.values.get(quantities.IRREGULAR_BYTES):
        return _footprint(loop)
    return min(_footprint(loop), used / entries)


def _kept_bytes(loop: ScopeProfile, level: str, calls: float) -> float:
    """What it touches in a call and does not fetch from this level, as when loops take turns row by row."""
    fetched = loop.level_bytes[level].fetched if level in loop.level_bytes else 0.0
    return max(_swept(loop) - fetched / calls, 0.0)


@RULE.on(UnreadCode)
def _unread(code: UnreadCode) -> Outcome | None:
    return UNREAD if code.costs.fetches_from_afar else None
