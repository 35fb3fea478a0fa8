"""Extends the time that was sampled at full speed to the whole run, and tells what counting added to it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from profroof.collectors.protocol import PROGRAM, Row
from profroof.collectors.trace import layout
from profroof.collectors.trace.accounts import Table
from profroof.collectors.trace.totals import Ran
from profroof.data.run import Scope, quantities

# With `benchmarks/counting.py`, these bound what counting adds: for each update of a counter; each call,
# return or indirect jump; each mask or string that is measured; and each instruction that is checked for
# changes.
UPDATE_NS, TRANSFER_NS, MEASUREMENT_NS, CHECK_NS = 0.4, 1.5, 2.0, 1.5
# More for each transfer beside an interpreter, where code notes that it ran.
NOTE_NS = 1.5
# The translations and counters of about so many blocks stay in the core's caches and predictors. Any other
# may miss in each of them whenever it runs; and so does the code that runs after a block's translation.
_RESIDENT_BLOCKS, COLD_NS, FIRST_NS = 2048, 25.0, 10_000.0
# A sample stands for at most so many executions of its block, and then for so many times as much of its
# function.
_MOST_BLOCK_SCALE, _MOST_FUNCTION_SCALE = 20, 4
# A sample of a block that hardly ran is most likely of its first execution. That cost does not come again, so
# it is not scaled up; and so much of it is surely the translation's, and does not count.
_SLOW_INSTRUCTION_NS, _SURELY_FIRST_NS = 2.0, 2000.0
# For code that never ran at full speed. Its error is all of it.
_GUESSED_INSTRUCTION_SECONDS = 0.3e-9
# A region has no time if more than this share of it would be such a guess.
_MOST_GUESSED_SHARE = 0.5
# What a pair of markers may add to a region that the runtime cannot tell from the program's own time.
_MARKERS_SECONDS = 150e-9
# Of the time that scaling adds to a region.
_UNSEEN_ERROR = 0.1


def counting_ns(ran: Ran, writable_files: Iterable[int], *, has_python: bool) -> Table:
    """For each account, as if it had run at full speed throughout."""
    executions, quiet, updates = (ran.column(name) for name in ("executions", "quiet_executions", "updates"))
    accounts = ran.accounts
    each = TRANSFER_NS * accounts.column(layout.TRANSFERS) + MEASUREMENT_NS * accounts.column(
        layout.MEASUREMENTS
    )
    each += NOTE_NS * accounts.column(layout.TRANSFERS) * has_python
    each += CHECK_NS * accounts.lengths * np.isin(accounts.files, list(writable_files))
    each += UPDATE_NS * np.maximum(updates, 0) / np.maximum(quiet, 1)
    each += COLD_NS * (np.argsort(np.argsort(-executions)) >= _RESIDENT_BLOCKS)
    return (each * executions + FIRST_NS * (quiet > 0)).astype(np.int64)


@dataclass
class Scales:
    by_account: dict[int, float]
    borrowed: dict[Scope, float]
    """For each function, the share of its instructions that have the time of its other code."""
    untimed: dict[Scope, float]
    """And the instructions that have none, as a multiple of all others."""
    untimed_instructions: float

    def of(self, account: int) -> float:
        return self.by_account.get(account, 1.0)


def scales(ran: Ran) -> Scales:
    executions, quiet = (np.maximum(ran.column(name), 0) for name in ("executions", "quiet_executions"))
    own = np.clip(executions / np.maximum(quiet, 1), 1, _MOST_BLOCK_SCALE)
    whole, covered = (
        np.bincount(ran.functions, each * ran.accounts.lengths) for each in (executions, quiet * own)
    )
    lent = np.clip(whole / np.maximum(covered, 1), 1, _MOST_FUNCTION_SCALE)
    busy_ns = _SLOW_INSTRUCTION_NS * quiet * ran.accounts.lengths
    seen, unseen = (busy_ns / (busy_ns + each) for each in (_SURELY_FIRST_NS, FIRST_NS))
    scale = seen + unseen * (own * lent[ran.functions] - 1)
    left = np.maximum(whole - covered * lent, 0)
    (timed,) = quiet.nonzero()
    return Scales(
        dict(zip(ran.numbers[timed].tolist(), scale[timed].tolist(), strict=True)),
        dict(zip(ran.scopes, (1 - 1 / lent).tolist(), strict=True)),
        dict(zip(ran.scopes, (left / np.maximum(whole - left, 1)).tolist(), strict=True)),
        float(left.sum()),
    )


def with_untimed_work(timed: list[Row], scales: Scales) -> list[Row]:
    """Code that ran only in bursts has no time of its own, but is part of the program's."""
    guess = scales.untimed_instructions * _GUESSED_INSTRUCTION_SECONDS
    rows = []
    if not any(_is_whole_time(row) and row.scope == PROGRAM for row in timed):
        timed = [Row(PROGRAM, quantities.SECONDS, 0.0, "estimated", 0.0), *timed] if guess else timed
    for row in timed:
        if _is_whole_time(row) and row.scope == PROGRAM:
            row = row._replace(value=row.value + guess, error=(row.error or 0) + guess)
        elif _is_whole_time(row) and row.scope in scales.borrowed:
            unsure = scales.borrowed[row.scope] + scales.untimed[row.scope]
            row = row._replace(error=(row.error or 0) + unsure * row.value)
        rows.append(row)
    return rows


def within_the_program(rows: list[Row]) -> list[Row]:
    """A region is clocked and the program is sampled. In a short run the two may disagree, and neither is
    sure."""
    whole = next((row.value for row in rows if _is_whole_time(row) and row.scope == PROGRAM), None)
    regions = [row.value for row in rows if _is_whole_time(row) and row.scope.kind == "region"]
    if whole is None or max(regions, default=0) <= whole:
        return rows

    def agreed(row: Row) -> Row:
        if not _is_whole_time(row) or not (
            row.scope == PROGRAM or (row.scope.kind == "region" and row.value > whole)
        ):
            return row
        value = max(regions) if row.scope == PROGRAM else row.value
        return row._replace(value=value, error=(row.error or 0) + value - whole)

    return list(map(agreed, rows))


def with_counting(rows: list[Row]) -> list[Row]:
    """Takes the counted rows and the timed ones. Makes COUNTING_SECONDS a part of the wall time, and of its
    error."""
    counting = {row.scope: row.value for row in rows if row.quantity == quantities.COUNTING_SECONDS}
    threads = {row.scope: row.value for row in rows if row.quantity == quantities.THREADS}
    result, cpus = [], len(os.sched_getaffinity(0))
    for row in rows:
        if _is_whole_time(row) and row.scope in counting:
            added = min(counting[row.scope] / min(max(threads.get(row.scope, 1), 1), cpus), row.value)
            result.append(Row(row.scope, quantities.COUNTING_SECONDS, added, "estimated"))
            row = row._replace(error=(row.error or 0) + added)
        if row.quantity != quantities.COUNTING_SECONDS:
            result.append(row)
    return result


def _is_whole_time(row: Row) -> bool:
    return row.quantity == quantities.SECONDS and row.thread is None


def of_region(wall_seconds: float, calls: int, work: Mapping[str, int]) -> tuple[float, float] | None:
    """Its seconds and their error. The wall time is shared out as the threads in it spent theirs."""
    quiet, traced, in_calls, own = (work[name] for name in layout.CYCLES)
    seconds_per_cycle = wall_seconds / max(quiet + traced + in_calls + own, 1)
    instructions, timed = work[quantities.INSTRUCTIONS], max(work["quiet_instructions"], 0)
    scale = min(instructions / timed, _MOST_BLOCK_SCALE) if timed and traced else 1.0
    guess = max(instructions - timed * scale, 0) * _GUESSED_INSTRUCTION_SECONDS if traced else 0.0
    seconds = (quiet * scale + in_calls) * seconds_per_cycle + guess
    if guess > _MOST_GUESSED_SHARE * seconds:
        return None
    unseen = quiet * max(scale - 1, 0) * seconds_per_cycle
    return seconds, min(_UNSEEN_ERROR * unseen + guess + calls * _MARKERS_SECONDS, seconds)


def region_counting_ns(work: Mapping[str, int]) -> int:
    scale = work[quantities.INSTRUCTIONS] / max(work["quiet_instructions"], 1)
    each = TRANSFER_NS * work[layout.TRANSFERS] + MEASUREMENT_NS * work[layout.MEASUREMENTS]
    return int(each + UPDATE_NS * max(work["updates"], 0) * min(scale, _MOST_BLOCK_SCALE))
