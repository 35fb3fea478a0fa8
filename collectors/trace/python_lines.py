"""Gives each line of a Python program the work and the time of the native code that it called."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from profroof.collectors.protocol import Row
from profroof.collectors.trace import totals
from profroof.collectors.trace.accounts import Table
from profroof.collectors.trace.bursts import Figures, divided
from profroof.collectors.trace.layout import EXTENDED_WORDS, Attribution, Limit
from profroof.collectors.trace.python_places import PythonPlaces
from profroof.collectors.trace.shared_file import SharedFile
from profroof.data.run import Scope, quantities
from profroof.host.topology import Cache

INTERPRETER = Scope(kind="python_line", name="(Python interpreter)")
# As `struct line_use`.
_TICKS = "work_ticks", "wait_ticks", "call_ticks"
_WORDS = *_TICKS, "paused_ns", "variance", "executions", "late_bytes", "work", "quiet_work"
_USE = np.dtype([("key", "<u8"), *((name, "<i8") for name in _WORDS), ("traffic", "<i8", Limit.LEVELS)])
_TICK_SECONDS = 1e-3
# A line is kept from this share of the time, the work or the FLOPs; a callee, of the line's work.
_LINE_SHARE, _CALLEE_SHARE, _MOST_LINES = 0.0005, 0.02, 500
# A line has no time if it ran at full speed for less than one part in so many.
_MOST_SCALE = 20
# Of the time that scaling adds.
_UNSEEN_ERROR = 0.1
# A thread that did less than this share of the busiest one's work only woke up.
_WORKING_SHARE = 0.02
# Counts that are shared out by a sample of the steps are estimates, once they are this share of a line's.
_ESTIMATED_SHARE = 0.001
_LATE_WORDS = ("loaded_bytes", "stored_bytes", "late_accesses")


class PythonLines:
    """A use is what one block did for one place. Line 0 is the interpreter, whose blocks are no other's."""

    def __init__(
        self,
        shared: SharedFile,
        contexts: Sequence[int],
        row_of: Table,
        ran: totals.Ran,
        interpreters: Iterable[int],
    ) -> None:
        """`interpreters` are the numbers of their files."""
        by_thread = [shared.read_uses(each, Attribution.LINE_USES, _USE) for each in contexts]
        uses, threads = np.concatenate(by_thread), np.repeat(contexts, list(map(len, by_thread)))
        place_numbers, accounts = np.divmod(uses["key"], np.uint64(Limit.ACCOUNTS))
        distinct, inverse = np.unique(place_numbers, return_inverse=True)
        places, numbers = PythonPlaces(shared), {INTERPRETER: 0}
        scopes = (places.line(each) or INTERPRETER for each in distinct.tolist())
        lines = np.array([numbers.setdefault(each, len(numbers)) for each in scopes], int)[inverse]
        self._ran, self._scopes = ran, list(numbers)
        self._is_interpreters = np.isin(ran.accounts.files, list(interpreters))
        rows = row_of[accounts]
        is_interpreted = (rows >= 0) & self._is_interpreters[rows]
        # A tick in a system call has the block of an earlier one.
        self._ticks, self._waits, self._in_calls = (
            self._by_line(lines * ~is_interpreted if name == "work_ticks" else lines, uses[name])
            for name in _TICKS
        )
        self._python_threads = np.unique(threads[sum(uses[name] for name in _TICKS) > 0])
        self._paused = self._by_line(lines * ~is_interpreted, uses["paused_ns"]) / 1e9
        own = (rows >= 0) & ~is_interpreted
        self._uses, self._threads, self._lines, self._rows = uses[own], threads[own], lines[own], rows[own]

    def _by_line(self, lines: Table, amounts: NDArray[Any]) -> Figures:
        return np.bincount(lines, amounts, len(self._scopes)).astype(float)

    def _by_block(self, amounts: NDArray[Any]) -> Figures:
        """For each use, the sum over all of its block's."""
        return np.bincount(self._rows, amounts, len(self._ran.numbers))[self._rows].astype(float)

    def rows(self, caches: Sequence[Cache], run_seconds: float) -> Iterator[Row]:
        if not len(self._uses):
            return
        columns = [*EXTENDED_WORDS, *self._ran.accounts.names]
        counts, unsure = self._counts(caches)
        # A library's idle threads spin on at full speed in a burst, so their work is no measure of the time.
        is_timed = np.isin(self._threads, self._python_threads) | (self._waits > self._ticks)[self._lines]
        work, quiet = (
            self._by_line(self._lines, self._uses[name] * is_timed) for name in ("work", "quiet_work")
        )
        work[0], quiet[0] = (
            counts[0, columns.index(name)] for name in ("instructions", "quiet_instructions")
        )
        threads, scale = self._thread_counts(), np.maximum(divided(work, np.maximum(quiet, 1)), 1)
        # A thread that waits stands for the line's other threads, if it has any.
        ticks = self._ticks + self._waits * (threads > 1)
        at_work = (ticks * _TICK_SECONDS - self._paused) * np.minimum(scale, _MOST_SCALE)
        seconds = at_work + self._in_calls * _TICK_SECONDS
        # Threads of Python that ran at once share their seconds.
        seconds *= min(run_seconds / max(seconds.sum(), _TICK_SECONDS), 1)
        flops = counts[:, [name.startswith(quantities.FLOPS) for name in columns]].sum(1)
        amounts = seconds, counts[:, columns.index(quantities.INSTRUCTIONS)], flops
        shares = np.max([divided(each, each.sum()) for each in amounts], 0)
        for line in np.argsort(-shares)[: min((shares >= _LINE_SHARE).sum(), _MOST_LINES)].tolist():
            scope = self._scopes[line]
            own = dict(zip(columns, np.rint(counts[line]).astype(int).tolist(), strict=True))
            yield from _counted(totals.scope_rows(scope, own, caches), *unsure[line])
            yield Row(scope, quantities.THREADS, int(threads[line]), "estimated")
            if seconds[line] and (scale[line] <= _MOST_SCALE or self._in_calls[line] > ticks[line]):
                yield from _timed(scope, seconds[line], ticks[line] + self._in_calls[line], scale[line])
            yield from self._callees(line)

    def _thread_counts(self) -> Table:
        works = (self._uses["work"] * (self._threads == each) for each in set(self._threads.tolist()))
        by_thread = np.array([self._by_line(self._lines, each) for each in works])
        counts: Table = np.maximum((by_thread > _WORKING_SHARE * by_thread.max(0)).sum(0), 1)
        return counts

    def _callees(self, line: int) -> Iterator[Row]:
        own = self._lines == line
        work = np.bincount(self._ran.functions[self._rows[own]], self._uses["work"][own])
        for function in np.flatnonzero(work > _CALLEE_SHARE * max(work.sum(), 0)).tolist():
            callee = self._ran.scopes[function]
            yield Row(self._scopes[line], quantities.CALLED_WORK, work[function], "estimated", callee=callee)

    def _counts(self, caches: Sequence[Cache]) -> tuple[Figures, Figures]:
        """The words and worths of each line; and the uncertain shares of its FLOPs and of the rest."""
        ran, uses, rows = self._ran, self._uses, self._rows
        by_executions = self._shares(uses["executions"], 0.0)
        by_work = self._shares(uses["work"], by_executions)
        shares = dict.fromkeys(_LATE_WORDS, self._shares(uses["late_bytes"], by_executions))
        shares |= dict.fromkeys(("variance", "skew_variance"), by_work**2)
        traced = (uses["work"] - uses["quiet_work"]).astype(float)
        for level, seen in enumerate(uses["traffic"].T[: len(caches)]):
            usual = divided(self._by_block(seen), self._by_block(traced))
            rates = np.where(traced > 0, divided(seen, traced), usual)
            names = f"fills{level}", f"write_backs{level}", "streamed_bytes"
            shares |= dict.fromkeys(names, self._shares(uses["work"] * rates, by_work))
        executions = by_executions * ran.column("executions")[rows]
        size = len(self._scopes)
        counts = np.zeros((size, len(EXTENDED_WORDS) + len(ran.accounts.names)))
        for index, name in enumerate(EXTENDED_WORDS):
            if (column := ran.column(name)).any():
                counts[:, index] = self._by_line(self._lines, column[rows] * shares.get(name, by_work))
        for index, column in enumerate(ran.accounts.worths.T, len(EXTENDED_WORDS)):
            (own,) = (column != 0)[rows].nonzero()
            counts[:, index] = np.bincount(self._lines[own], executions[own] * column[rows[own]], size)
        own_worths = (
            ran.column("executions")[self._is_interpreters] @ ran.accounts.worths[self._is_interpreters]
        )
        counts[0] = np.concatenate([ran.words[self._is_interpreters].sum(0), own_worths])
        doubtful = np.maximum(executions - uses["executions"], 0) + 2 * np.sqrt(uses["variance"])
        is_flops = [name.startswith(quantities.FLOPS) for name in ran.accounts.names]
        unsure = [
            divided(*(self._by_line(self._lines, each * worth[rows]) for each in (doubtful, executions)))
            for worth in (ran.accounts.worths[:, is_flops].sum(1), ran.accounts.lengths)
        ]
        return counts, np.clip(np.column_stack(unsure), 0, 1)

    def _shares(self, amounts: NDArray[Any], otherwise: Figures | float) -> Figures:
        """Of each use in its block."""
        whole = self._by_block(amounts := np.maximum(amounts, 0))
        return np.where(whole > 0, divided(amounts, whole), otherwise)


def _counted(rows: Iterable[Row], of_flops: float, of_rest: float) -> Iterator[Row]:
    for row in rows:
        unsure = of_flops if row.quantity.startswith(quantities.FLOPS) else of_rest
        if unsure < _ESTIMATED_SHARE or row.origin != "counted":
            yield row
        else:
            yield row._replace(origin="estimated", error=unsure * row.value)


def _timed(scope: Scope, seconds: float, ticks: float, scale: float) -> Iterator[Row]:
    yield Row(
        scope,
        quantities.SECONDS,
        seconds,
        "estimated",
        seconds * (ticks**-0.5 + _UNSEEN_ERROR * (1 - 1 / scale)),
    )
    yield Row(scope, quantities.SAMPLES, ticks, "estimated")
