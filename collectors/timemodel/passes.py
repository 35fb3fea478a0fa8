"""Runs a program's windows: as they are, with one cost after another taken away, and after each remedy."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np

from profroof.collectors.isa.operation import Kind
from profroof.collectors.timemodel import native
from profroof.collectors.timemodel.layout import Change, Is
from profroof.collectors.timemodel.native import Records
from profroof.collectors.timemodel.program import Program
from profroof.collectors.timemodel.windows import Figures
from profroof.data.run.modelled import Part, Remedy, Trait

# The first steps only fill the buffers and start the prefetchers.
_WARM_UP_SHARE = 1 / 8
# A change that could save less than this share of a window's time is not worth a pass.
_LEAST_EFFECT = 0.04
_OVERLAPPING_MISSES, _DIVIDE_CYCLES, _MOST_THREADS = 4, 10, 4
_CHAINS = {Trait.REDUCTION, Trait.RECURRENCE, Trait.SUM_IN_MEMORY, Trait.COLUMNS}
_LEAST_VECTOR_BYTES = 16

IDEALS = {
    Part.BRANCHES: Change.NO_MISPREDICTIONS,
    Part.TLB: Change.NO_TLB_MISSES,
    Part.CONFLICTS: Change.NO_CONFLICTS,
    Part.MEMORY_LATENCY: Change.NO_LATENCY,
    Part.DRAM: Change.NO_DRAM,
    Part.L3: Change.NO_L3,
    Part.L2: Change.NO_L2,
    Part.CALLS: Change.INLINED,
    Part.DIVIDER: Change.NO_DIVIDES,
    Part.DEPENDENCIES: Change.NO_DEPENDENCIES,
}
_REMEDIES = {
    Remedy.BRANCHLESS: Change.BRANCHLESS,
    Remedy.HUGE_PAGES: Change.NO_TLB_MISSES,
    Remedy.PADDED: Change.NO_CONFLICTS,
    Remedy.PREFETCHED: Change.PREFETCHED,
    Remedy.PACKED: Change.PACKED,
    Remedy.INTERCHANGED: Change.PACKED | Change.UNCHAINED,
    Remedy.UNCHAINED: Change.UNCHAINED,
    Remedy.REGROUPED: Change.REGROUPED | Change.RECIPROCALS,
    Remedy.RECIPROCALS: Change.RECIPROCALS,
    Remedy.NO_DIVIDES: Change.NO_DIVIDES,
    Remedy.INLINED: Change.INLINED,
    Remedy.FUSED: Change.FUSED,
    Remedy.OPTIMIZED: Change.OPTIMIZED | Change.INLINED,
}
# The flag that widens vectors brings FMA too.
_VECTOR_REMEDIES = {
    Remedy.VECTORS: Change.FUSED,
    Remedy.INTERLEAVED_VECTORS: Change.FUSED | Change.INTERLEAVED | Change.UNCHAINED,
}
# Code that keeps its variables in its frame takes its pointers and counters from there, in this share of its
# instructions or more.
_FRAME_SHARE = 0.15


def first_step(steps: Records) -> int:
    return max(int(_WARM_UP_SHARE * len(steps)), 1)


class _Runs:
    """Of one window on one core."""

    def __init__(self, steps: Records, program: Program, core: Records) -> None:
        self._steps, self._program, self._operations, self._core = steps, program, program.operations, core
        self._done = {Change(0): self._run(Change(0), self._operations)}
        least = _LEAST_EFFECT * self._done[Change(0)].sum()
        self._felt = Change.SHARED_CORE | Change.NO_DEPENDENCIES
        for changes, cycles in self._greatest_effects():
            self._felt |= changes if cycles > least else 0

    def _greatest_effects(self) -> Iterator[tuple[Change, float]]:
        """Roughly, in cycles. They tell which changes are worth a pass."""
        steps, (core,) = self._steps, self._core
        flags, misses = np.ascontiguousarray(steps["flags"]), steps[steps["level"] > 0]
        kinds, level = np.bincount(steps["kind"], minlength=len(Kind)), misses["level"]

        def count(flag: Is) -> int:
            return int(np.count_nonzero(flags & int(flag)))

        is_sparse = misses["flags"] & Is.SEQUENTIAL == 0
        waits = core["latency"][level] * np.where(is_sparse, 1, core["exposed_share"]) / _OVERLAPPING_MISSES
        costs = waits + core["read"][level] + core["write"][level] + is_sparse * core["same_set"]
        is_recent = misses["age"] < core["cached_lines"][np.minimum(level - 1, 1)]
        yield Change.NO_MISPREDICTIONS | Change.BRANCHLESS, 2 * core["refill"] * count(Is.MISPREDICTED)
        walks = core["walk"][level] * (misses["flags"] & Is.WALK != 0)
        yield Change.NO_TLB_MISSES, walks[is_sparse].sum() + count(Is.WALK | Is.FAR_PAGE) * core["far_page"]
        yield Change.NO_CONFLICTS, costs[is_recent].sum() + core["same_set"] * is_sparse.sum()
        yield Change.NO_LATENCY, waits.sum()
        yield Change.NO_DRAM, costs[level > 2].sum() + count(Is.STREAMS)
        yield Change.NO_L3, costs[level > 1].sum()
        yield Change.NO_L2, costs.sum()
        yield Change.PREFETCHED, costs[is_sparse].sum()
        yield Change.PACKED, costs[misses["used_bytes"] <= 32].sum() + count(Is.ONE_LANE | Is.CHASED)
        divides = kinds[[Kind.DIVIDE, Kind.ROOT, Kind.INTEGER_DIVIDE]].sum()
        yield Change.NO_DIVIDES, _DIVIDE_CYCLES * divides
        yield Change.RECIPROCALS, _DIVIDE_CYCLES * count(Is.KNOWN_DIVISOR)
        yield Change.REGROUPED, int(core["multiply"]["latency"]) * count(Is.MOVABLE)
        yield Change.INLINED, kinds[[Kind.CALL, Kind.RETURN, Kind.SAVE]].sum() * bool(kinds[Kind.RETURN])
        yield Change.FUSED, min(kinds[Kind.ADD], kinds[Kind.MULTIPLY]) * (kinds[Kind.FMA] == 0) / 8
        in_frame = int(np.count_nonzero(flags & int(Is.IN_FRAME | Is.VECTOR) == Is.IN_FRAME))
        yield Change.OPTIMIZED, in_frame * (in_frame > _FRAME_SHARE * len(steps))
        scopes = np.bincount(self._program.scope_of[steps["operation"]])
        shapes = self._program.shapes
        yield (
            Change.UNCHAINED,
            sum(scopes[at] for at, each in shapes.items() if at < len(scopes) and each.traits & _CHAINS),
        )

    def cycles(self, changes: Change, operations: Records | None = None) -> Figures:
        """Of each operation. `operations` are those with lanes."""
        if operations is not None:
            has_lanes = operations["lanes"][self._steps["operation"]].max() > 1
            if not has_lanes or (self._steps["kind"] == Kind.FMA).any():
                changes &= ~Change.FUSED
            if has_lanes:
                return self._run(changes | Change.VECTORIZED, operations)
        changes &= self._felt
        if changes not in self._done:
            self._done[changes] = self._run(changes, self._operations)
        return self._done[changes]

    def _run(self, changes: Change, operations: Records) -> Figures:
        return native.simulate(self._steps, first_step(self._steps), operations, self._core, changes)


class Passes:
    """`summed` turns the cycles of each operation in the windows into those of each scope in the run."""

    def __init__(
        self, program: Program, cores: Sequence[Records], summed: Callable[[Figures], Figures]
    ) -> None:
        """Each window has its core."""
        self._program, self._summed = program, summed
        self._pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS))
        self._runs = list(self._pool.map(_Runs, program.windows, repeat(program), cores))
        self.whole = self._cycles(Change(0))

    def _cycles(self, changes: Change, operations: Records | None = None) -> Figures:
        return self._summed(
            np.sum(list(self._pool.map(lambda each: each.cycles(changes, operations), self._runs)), axis=0)
        )

    def parts(self, shared_share: float) -> Iterator[tuple[Part, Figures]]:
        """A sibling thread was busy for that share of the time. No step of the way may add any."""
        if shared_share:
            yield Part.BUSY_HOST, shared_share * np.maximum(self._cycles(Change.SHARED_CORE) - self.whole, 0)
        left, changes = self.whole, Change(0)
        for part, change in IDEALS.items():
            changes |= change
            after = np.minimum(self._cycles(changes), left)
            yield part, left - after
            left = after
        yield Part.CORE, left

    def remedies(self, vector_bytes: int) -> Iterator[tuple[Remedy, Figures]]:
        """What is left after each."""
        yield from ((remedy, self._cycles(changes)) for remedy, changes in _REMEDIES.items())
        program = self._program
        operations = program.with_lanes(vector_bytes)
        for remedy, changes in _VECTOR_REMEDIES.items():
            yield remedy, self.whole if operations is None else self._cycles(changes, operations)
        operations = program.with_lanes(_LEAST_VECTOR_BYTES, after_interchange=True)
        yield Remedy.INTERCHANGED_VECTORS, self._cycles(_REMEDIES[Remedy.INTERCHANGED], operations)
