"""Turns what the runtime has left in the shared file into a pass's rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from profroof.collectors.protocol import PROGRAM, Detail, Row, Tracing
from profroof.collectors.regions.log import MarkerLog
from profroof.collectors.samples.sampler import RingSampler
from profroof.collectors.timemodel.trace import Trace
from profroof.collectors.trace import (
    accounts,
    allocation_sites,
    bursts,
    captures,
    evasion,
    extents,
    footprints,
    regions,
    times,
    totals,
)
from profroof.collectors.trace.accounts import Table
from profroof.collectors.trace.allocation_sites import ArrayNames
from profroof.collectors.trace.arrays import Arrays
from profroof.collectors.trace.detail import BlockDetail
from profroof.collectors.trace.layout import EXTENDED_WORDS, SPINS, STRATUM, WORDS, Context, Header
from profroof.collectors.trace.python_lines import PythonLines
from profroof.collectors.trace.python_places import PythonPlaces
from profroof.collectors.trace.server import Server
from profroof.collectors.trace.shared_file import SharedFile
from profroof.data.machine import L1
from profroof.data.run import Scope, quantities
from profroof.host.binary.symbols import Symbols
from profroof.host.topology import Cache

# A loop that spins is taken to lie within so many bytes of its `pause`.
_SPIN_BYTES = 32


class Timing(NamedTuple):
    sampler: RingSampler
    end_ns: int
    waits_in: Callable[[Scope], bool] | None
    only_spins: Callable[[str], bool]
    """Tells the files whose work depends on how long threads wait."""


class Simulated(NamedTuple):
    caches: Sequence[Cache]
    evasion: evasion.Evasion


class Results(NamedTuple):
    rows: list[Row]
    notes: list[str]
    detail: Detail | None = None
    is_unrepeatable: bool = False
    trace: Trace | None = None


def read(
    sums: bytes,
    shared: SharedFile,
    server: Server,
    markers: MarkerLog,
    symbols: Symbols,
    simulated: Simulated,
    timing: Timing | None,
    tracing: Tracing,
) -> Results:
    """`sums` is the runtime's last output."""
    caches = simulated.caches
    table = np.frombuffer(sums, np.int64).reshape(-1, 1 + len(WORDS))
    if not len(table):
        return Results([], markers.notes)
    found = accounts.read(shared, server.forms, server.paths, table[:, 0])
    if timing and (spinning := _spinning(found, timing.only_spins)).any():
        table = table[~spinning]
        found = accounts.read(shared, server.forms, server.paths, table[:, 0])
    numbers, words = table[:, 0].copy(), table[:, 1:]
    functions, scopes = totals.functions_of(found, symbols)
    row_of = np.full(shared.read(Header.ACCOUNTS_USED), -1)
    row_of[numbers] = np.arange(len(numbers))
    contexts = shared.measured_contexts()
    has_gaps = bool(timing and caches and words[:, WORDS.index("quiet_weight")].any())
    if has_gaps:
        strata = _strata(shared, contexts, row_of)
        words = bursts.extended(words, functions, strata, len(caches) - 1, caches[0].line_bytes)
    else:
        words = bursts.as_observed(words)
    if caches:
        threads = sum(_executions(shared, each, row_of) > 0 for each in contexts)
        stored = words[:, 0] * found.column(quantities.level_bytes(L1, "write"))
        evasion.apply(simulated.evasion, words, stored, threads, caches)
    ran = totals.Ran(numbers, found, words, functions, scopes)
    if timing:
        words[:, EXTENDED_WORDS.index("counting_ns")] = times.counting_ns(
            ran, server.writable_files, has_python=bool(server.origins.interpreters)
        )

    rows, is_unrepeatable = totals.rows(ran, (_executions(shared, each, row_of) for each in contexts), caches)
    ranges = extents.read(shared, ran, row_of) if has_gaps else {}
    sizes = footprints.Footprints(footprints.read(shared, contexts), ran, caches, ranges)
    rows += sizes.function_rows()
    marked = regions.read(
        markers, server.ledger, caches, simulated.evasion, ran if has_gaps else None, is_timed=bool(timing)
    )
    rows, notes, timed_detail = rows + marked.rows, markers.notes + marked.notes, None
    if timing:
        scales = times.scales(ran)
        timed = timing.sampler.finish(
            symbols,
            markers,
            end_ns=timing.end_ns,
            waits_in=timing.waits_in,
            scale=scales.of,
            region_scale=marked.seconds,
        )
        timed_rows = times.within_the_program(times.with_untimed_work(timed.rows, scales))
        rows = times.with_counting(totals.joined(rows, timed_rows))
        notes, timed_detail = notes + timed.notes, timed.detail
    else:
        rows += markers.rows()
    if server.origins.interpreters:
        lines = PythonLines(shared, contexts, row_of, ran, server.origins.interpreters)
        rows += times.with_counting(list(lines.rows(caches, _run_seconds(rows) if timing else 0.0)))
    arrays = None
    if caches:
        used = Arrays(shared, contexts, row_of, ran, caches)
        sites = allocation_sites.read(shared, used.owners())
        arrays = (
            used,
            ArrayNames(symbols, server.paths, server.origins.owners, sites, PythonPlaces(shared).line),
        )
    detail = BlockDetail(ran, sizes, arrays, caches, tracing, timed_detail)
    trace = captures.read(shared, ran, row_of, caches) if caches else None
    return Results(
        totals.wanted(rows, tracing), [*notes, *server.origins.notes], detail, is_unrepeatable, trace
    )


def _run_seconds(rows: list[Row]) -> float:
    whole = (PROGRAM, quantities.SECONDS, None)
    return next((row.value for row in rows if (row.scope, row.quantity, row.thread) == whole), 0.0)


def _spinning(found: accounts.Accounts, only_spins: Callable[[str], bool]) -> np.typing.NDArray[np.bool_]:
    """Threads that wait are left to spin, as they would natively. That is no work."""
    spinning = np.isin(found.files, [file for file, path in enumerate(found.paths) if only_spins(path)])
    for row in np.flatnonzero(found.column(SPINS)).tolist():
        spinning |= (found.files == found.files[row]) & (
            np.abs(found.offsets - found.offsets[row]) <= _SPIN_BYTES
        )
    for name in found.names:
        if name.startswith((quantities.FLOPS, quantities.INTEGER_OPERATIONS)):
            spinning &= found.column(name) == 0
    return spinning


def _executions(shared: SharedFile, context: int, row_of: Table) -> Table:
    """Of each row, by one thread."""
    traced = np.frombuffer(shared.read_context(context, Context.TRACED, 8 * len(row_of)), np.int64)
    quiet = np.frombuffer(shared.read_context(context, Context.QUIET, 16 * len(row_of)), np.int64)[::2]
    executions: Table = (traced + quiet)[row_of >= 0]
    return executions


def _strata(shared: SharedFile, contexts: list[int], row_of: Table) -> Table:
    parts = []
    for context in contexts:
        size = shared.context_word(context, Context.STRATA_USED) * 8 * len(STRATUM)
        own = np.frombuffer(shared.read_context(context, Context.STRATA, size), np.int64).reshape(
            -1, len(STRATUM)
        )
        parts.append(np.column_stack([row_of[own[:, 0]], own[:, 1:], np.full(len(own), context)]))
    strata = np.concatenate(parts)
    kept: Table = strata[strata[:, 0] >= 0]
    return kept
