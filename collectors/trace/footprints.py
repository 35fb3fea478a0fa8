"""Estimates how many distinct lines some blocks touched, from the runtime's HyperLogLog of each.

Only the sampled class of lines is in them, and only what bursts met. The standard error is about 3%, and more
under 64 KiB.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from profroof.collectors.protocol import PROGRAM, Row
from profroof.collectors.regions.layout import MAPPED_PATH
from profroof.collectors.trace import extents
from profroof.collectors.trace.layout import Context, Header, Limit
from profroof.collectors.trace.shared_file import SharedFile
from profroof.collectors.trace.totals import Ran
from profroof.data.run import Scope, quantities
from profroof.host.topology import Cache

# Flajolet, Fusy, Gandouet and Meunier (2007) give these.
_REGISTERS = Limit.FOOTPRINT_REGISTERS
_BIAS, _BIAS_REGISTERS = 0.7213, 1.079
_FEW_PER_REGISTER = 2.5
_ERROR_SHARE = 2 * 1.04 / math.sqrt(_REGISTERS)
_WEIGHED = ("quiet_weight", "traced_weight", "fills0")
_ROUNDS = 30
# Bursts that fetched each of their lines so many times have seen all of a sweep.
_TELLING_FETCHES = 3
# Ticks whose addresses range over less than this share of what the bursts saw have missed some.
_AGREEING_SHARE = 0.8


def read(
    shared: SharedFile, contexts: Iterable[int]
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.uint8]]]:
    """For each context, the accounts that have a footprint, and the registers of its two halves."""
    for context in contexts:
        content = shared.read_context(context, Context.FOOTPRINT_OF, 4 * shared.read(Header.ACCOUNTS_USED))
        numbers = np.frombuffer(content, np.int32) - (Limit.UNNOTED_ACCESSES + 1)
        (noted,) = (numbers >= 0).nonzero()
        size = (int(numbers.max(initial=-1)) + 1) * 2 * _REGISTERS
        halves = np.frombuffer(shared.read_context(context, Context.FOOTPRINTS, size), np.uint8)
        yield noted, halves.reshape(-1, 2, _REGISTERS)[numbers[noted]]


class Footprints:
    def __init__(
        self,
        contexts: Iterable[tuple[NDArray[np.int64], NDArray[np.uint8]]],
        ran: Ran,
        caches: Sequence[Cache],
        ranges: Mapping[int, extents.Extents],
    ) -> None:
        """`ranges` are by row."""
        self._ran, self._ranges = ran, ranges
        self._line_bytes = caches[0].line_bytes if caches else 0
        self._registers: dict[int, NDArray[np.uint8]] = {}
        for accounts, registers in contexts if caches else ():
            rows = np.minimum(np.searchsorted(ran.numbers, accounts), len(ran.numbers) - 1)
            found = ran.numbers[rows] == accounts
            for row, own in zip(rows[found].tolist(), registers[found], strict=True):
                self._registers[row] = np.maximum(self._registers.get(row, own), own)

    def function_rows(self) -> list[Row]:
        functions = {row: self._ran.scopes[self._ran.functions[row]] for row in self._registers}
        return self.rows(dict.fromkeys(self._registers, PROGRAM)) + self.rows(
            {row: scope for row, scope in functions.items() if scope.object_file != MAPPED_PATH}
        )

    def rows(self, owners: Mapping[int, Scope | None]) -> list[Row]:
        """Takes the scope of each row of what ran. One that touched too few lines to tell gets no row."""
        grouped: defaultdict[Scope, list[int]] = defaultdict(list)
        for row, scope in owners.items():
            if scope and row in self._registers:
                grouped[scope].append(row)
        return [self._row(scope, rows) for scope, rows in grouped.items()]

    def _row(self, scope: Scope, rows: list[int]) -> Row:
        seen, lines, could_miss = self._from_bursts(rows)
        if ranges := [self._ranges[row] for row in rows if row in self._ranges]:
            others = [row for row in rows if row not in self._ranges]
            ranged, rest = extents.covered_bytes(ranges) / self._line_bytes, self._from_bursts(others)[1]
            if _AGREEING_SHARE * seen < ranged + rest < max(lines, could_miss):
                lines = max(round(ranged + rest), seen)
        error = _ERROR_SHARE * lines + lines - seen + Limit.CLASSES
        return Row(
            scope, quantities.FOOTPRINT_BYTES, lines * self._line_bytes, "estimated", error * self._line_bytes
        )

    def _from_bursts(self, rows: list[int]) -> tuple[int, int, int]:
        """The lines that they saw; those with the likely others; and the most that they leave possible."""
        if not rows:
            return 0, 0, 0
        halves = np.max([self._registers[row] for row in rows], 0)
        seen, odd, even = (distinct_lines(each) * Limit.CLASSES for each in (halves.max(0), *halves))
        quiet, traced, fetched = (int(self._ran.column(word)[rows].sum()) for word in _WEIGHED)
        if min(quiet, traced) <= 0:
            return seen, seen, seen
        share = traced / (quiet + traced)
        lines = _with_unseen(seen, odd, even, fetched, share)
        return seen, lines, fetched if fetched * share < _TELLING_FETCHES * seen else lines


def _with_unseen(seen: int, odd: int, even: int, fetched: int, traced_share: float) -> int:
    """Lines that both halves of the bursts met are used all along. Any others may be like those that only the
    gaps met. With one burst, each time that L1 `fetched` a line is taken as a chance to have seen it."""
    if odd and even:
        single = 2 * seen - odd - even
        most = seen + (single > 2 * _ERROR_SHARE * seen) * single * (1 / traced_share - 1)
        return round(max(seen, min(most, fetched)))
    lines = float(seen)
    for _ in range(_ROUNDS):
        lines = seen / (1 - (1 - traced_share) ** max(fetched / max(lines, 1), 1))
    return round(lines)


def distinct_lines(registers: NDArray[np.uint8]) -> int:
    size, empty = len(registers), (registers == 0).sum()
    lines = _BIAS / (1 + _BIAS_REGISTERS / size) * size**2 / np.exp2(-registers.astype(float)).sum()
    return round(size * math.log(size / empty) if empty and lines < _FEW_PER_REGISTER * size else lines)
