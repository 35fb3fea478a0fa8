"""Tells from the registers at each tick how far a block's accesses range, which bursts see only a part of."""

from collections.abc import Iterable, Iterator

import numpy as np

from profroof.collectors.isa.operation import Kind
from profroof.collectors.timemodel.native import Records
from profroof.collectors.trace import captures
from profroof.collectors.trace.accounts import Table
from profroof.collectors.trace.shared_file import SharedFile
from profroof.collectors.trace.totals import Ran

_LEAST_TICKS = 8

Extents = list[tuple[float, float]]
"""The lowest and the highest address of each access in a block."""


def read(shared: SharedFile, ran: Ran, row_of: Table) -> dict[int, Extents]:
    """By row, for the blocks that enough ticks met, and all of whose addresses their registers tell."""
    ticks = captures.registers(shared)
    rows = row_of[ticks["account"] % len(row_of)]
    met, counts = np.unique(rows[rows >= 0], return_counts=True)
    met = met[counts >= _LEAST_TICKS]
    found = {}
    for row, codes in zip(met.tolist(), captures.encodings(shared, ran, met), strict=True):
        if spans := _spans(codes(), ticks["registers"][rows == row]):
            found[row] = spans
    return found


def _spans(codes: list[bytes], registers: Records) -> Extents | None:
    """A tick may come anywhere in the block, so a register tells an address only if it merely steps."""
    from profroof.collectors.isa.x86.decoder import decode  # Only this CPU's decoder is installed.

    instructions, replaced = [next(decode(each, 0)) for each in codes], 0
    for code, instruction in zip(codes, instructions, strict=True):
        steps = captures.operation(code).kind == Kind.INTEGER_ADD and not instruction.overwritten
        replaced |= 0 if steps else instruction.changed
    accesses = [each for instruction in instructions for each in instruction.accesses]
    moving = [each for each in accesses if each.vector_index or not each.address.is_fixed]
    if any(each.vector_index or each.address.registers & replaced for each in moving):
        return None
    spans = []
    for access in moving:
        base, displacement, index, scale, *_ = access.address
        addresses = np.full(len(registers), float(displacement))
        addresses += 0 if base is None else registers[:, base]
        addresses += 0 if index is None else scale * registers[:, index].astype(float)
        # So far beyond the outermost of some even samples, their range is expected to end.
        margin = np.ptp(addresses) / (len(addresses) - 1)
        spans.append((addresses.min() - margin, addresses.max() + margin + access.size))
    return spans


def covered_bytes(blocks: Iterable[Extents]) -> float:
    return sum(_apart(sorted(span for each in blocks for span in each)))


def _apart(spans: Extents) -> Iterator[float]:
    reached = -np.inf
    for low, high in spans:
        yield max(high - max(low, reached), 0.0)
        reached = max(reached, high)
