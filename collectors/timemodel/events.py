"""Counts what happened in a program's windows, for each operation."""

from collections.abc import Iterator, Sequence

import numpy as np

from profroof.collectors.isa.operation import Kind
from profroof.collectors.timemodel.cores import LINE_BYTES, Constants
from profroof.collectors.timemodel.layout import Is, Unit
from profroof.collectors.timemodel.native import Records
from profroof.collectors.timemodel.passes import first_step
from profroof.collectors.timemodel.program import Program
from profroof.collectors.timemodel.sharing import SharedLines
from profroof.collectors.timemodel.trace import Block, Operands
from profroof.collectors.timemodel.windows import Figures
from profroof.data.run.modelled import Resource, Seen

_COUNTED_KINDS = {
    Seen.BRANCHES: [Kind.BRANCH],
    Seen.DIVIDES: [Kind.DIVIDE],
    Seen.INTEGER_DIVIDES: [Kind.INTEGER_DIVIDE],
    Seen.ROOTS: [Kind.ROOT],
    Seen.CALLS: [Kind.CALL],
    Seen.RETURNS: [Kind.RETURN],
    Seen.ATOMICS: [Kind.ATOMIC],
}
_SLOWED_BY_SUBNORMALS = {Kind.ADD, Kind.MULTIPLY, Kind.FMA, Kind.DIVIDE, Kind.ROOT}


class Tally:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.executions: Figures = np.sum(
            [self._count(each, each["flags"] & Is.FURTHER_LANE == 0) for each in program.windows], axis=0
        )
        """In the part of the windows that is timed."""

    def _count(self, steps: Records, weights: Records) -> Figures:
        (found,) = weights[first_step(steps) :].nonzero()
        found += first_step(steps)
        return np.bincount(steps["operation"][found], weights[found], len(self._program.operations)).astype(
            float
        )

    def seen(self, shared: SharedLines, first_lines: float) -> Iterator[tuple[Seen, Figures]]:
        """L1 holds `first_lines`."""
        operations, sums = self._program.operations, dict[Seen, Figures]()
        for steps in self._program.windows:
            for name, weights in _of_steps(steps, shared, first_lines):
                sums[name] = sums.get(name, 0) + self._count(steps, weights)
        yield from sums.items()
        yield Seen.MISPREDICTED_TARGETS, sums[Seen.MISPREDICTIONS] * (operations["flags"] & Is.INDIRECT != 0)
        yield Seen.MISPREDICTED_EXITS, sums[Seen.MISPREDICTIONS] * (operations["flags"] & Is.EXIT != 0)
        yield Seen.FRAME_ACCESSES, self.executions * (operations["flags"] & Is.IN_FRAME != 0)
        for name, kinds in _COUNTED_KINDS.items():
            yield name, self.executions * np.isin(operations["kind"], kinds)

    def busy(self, constants: Constants) -> Iterator[tuple[Resource, Figures]]:
        """The cycles that each would take if nothing else did."""
        operations, units = self._program.operations, constants["units"]
        cost, is_vector = operations["cost"], operations["flags"] & Is.VECTOR != 0
        yield Resource.ISSUE, self.executions * cost["slots"] / constants["width"]
        computes = np.isin(cost["unit"], [Unit.ADD, Unit.MULTIPLY])
        yield (
            Resource.ARITHMETIC,
            self.executions * computes * cost["busy"] / (units["add"] + units["multiply"]),
        )
        for resource, flag, name in ((Resource.LOADS, Is.LOAD, "load"), (Resource.STORES, Is.STORE, "store")):
            ports = np.where(is_vector, units[f"vector_{name}"], units[name])
            yield resource, self.executions * (operations["flags"] & flag != 0) / ports


def _of_steps(steps: Records, shared: SharedLines, first_lines: float) -> Iterator[tuple[Seen, Records]]:
    flags, misses, index = np.ascontiguousarray(steps["flags"]), steps["level"] > 0, np.arange(len(steps))
    for name, flag in (
        (Seen.MISPREDICTIONS, Is.MISPREDICTED),
        (Seen.PAGE_WALKS, Is.WALK),
        (Seen.CHASED_LOADS, Is.CHASED),
        (Seen.KNOWN_DIVISORS, Is.KNOWN_DIVISOR),
    ):
        yield name, flags & flag != 0
    yield Seen.CONFLICT_MISSES, misses & (steps["age"] < first_lines)
    is_sparse, has_stride = misses & (2 * steps["used_bytes"] <= LINE_BYTES), flags & Is.STRIDED != 0
    yield Seen.STRIDED_MISSES, is_sparse & has_stride
    yield Seen.SCATTERED_MISSES, is_sparse & ~has_stride & (flags & Is.SEQUENTIAL == 0)
    yield Seen.SPARSE_BYTES, (is_sparse & (has_stride | (flags & Is.SEQUENTIAL == 0))) * steps["used_bytes"]
    is_compared = np.zeros(len(steps), bool)
    is_compared[steps["sources"][np.isin(steps["kind"], [Kind.COMPARE, Kind.EXTREME])]] = True
    yield Seen.COMPARED_ROOTS, is_compared & (steps["kind"] == Kind.ROOT)
    yield Seen.ITERATIONS, steps["iteration"] == index
    yield Seen.RUNS, steps["run"] == index
    for name, lines in ((Seen.FALSELY_SHARED, shared.falsely), (Seen.TRULY_SHARED, shared.truly)):
        if lines:
            yield name, np.isin(steps["address"] // LINE_BYTES, lines)


def is_subnormal(found: Operands, blocks: Sequence[Block]) -> bool:
    """An integer in a vector register looks like one too, so the block must compute with that register."""
    return bool(found.singles | found.doubles) and any(
        operation.vector_registers & (found.doubles if operation.element_bytes > 4 else found.singles)
        for _, operation in blocks[found.block].operations()
        if operation.kind in _SLOWED_BY_SUBNORMALS
    )
