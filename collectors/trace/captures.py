"""Reads the windows and the probes that the runtime has left for the time model."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from profroof.collectors.isa.operation import Operation
from profroof.collectors.protocol import Place
from profroof.collectors.timemodel.layout import Event
from profroof.collectors.timemodel.native import EVENT, Records
from profroof.collectors.timemodel.trace import Block, Operands, Speed, String, Trace, Window
from profroof.collectors.trace.accounts import Table, read_sources
from profroof.collectors.trace.layout import Captures, Header, Limit, Probe
from profroof.collectors.trace.shared_file import SharedFile
from profroof.collectors.trace.totals import Ran
from profroof.collectors.trace.x86 import FORM_BYTES
from profroof.host.topology import Cache

# As `struct captures` and `struct captured` begin.
_HEAD, _WINDOW = struct.Struct("<4I4Q"), struct.Struct("<4I4Q")
_OPERANDS = np.dtype([("account", "u4"), ("singles", "u2"), ("doubles", "u2")])
_REGISTERS = np.dtype([("account", "i8"), ("registers", ("i8", 16))])
# The key and the length in `struct form`.
_FORM = struct.Struct("<8x16pB")
_LEAST_PROBES = 3
_LEAST_STRING_BYTES = 1 << 20


def read(shared: SharedFile, ran: Ran, row_of: Table, caches: Sequence[Cache]) -> Trace:
    """`row_of` gives each account's row, or -1."""
    head = shared.read_bytes(Header.CAPTURES, Captures.REGISTERS)
    begun, speeds, probed, _, *times = _HEAD.unpack_from(head)
    windows = list(_windows(shared, min(begun, Limit.WINDOWS), row_of))
    operands = np.frombuffer(head, _OPERANDS, min(probed, Limit.PROBES), _HEAD.size + 8 * Limit.PROBES)
    operands = operands[row_of[operands["account"]] >= 0]
    is_used = np.zeros(len(ran.numbers), bool)
    is_used[row_of[operands["account"]]] = True
    for window in windows:
        is_used[window.events["number"][window.events["flags"] & Event.BLOCK != 0]] = True
    index_of = np.cumsum(is_used) - 1
    for window in windows:
        is_block = window.events["flags"] & Event.BLOCK != 0
        window.events["number"][is_block] = index_of[window.events["number"][is_block]]
    return Trace(
        caches,
        _blocks(shared, ran, np.flatnonzero(is_used), len(caches)),
        windows,
        list(_strings(ran, len(caches))),
        [Operands(int(index_of[row_of[account]]), *masks) for account, *masks in operands.tolist()],
        _speed(np.frombuffer(head, np.uint32, 2 * min(speeds, Limit.PROBES), _HEAD.size), *times),
    )


def registers(shared: SharedFile) -> Records:
    """At some ticks."""
    _, _, _, used, *_ = _HEAD.unpack(shared.read_bytes(Header.CAPTURES, _HEAD.size))
    size = min(used, Limit.PROBES) * _REGISTERS.itemsize
    return np.frombuffer(shared.read_bytes(Header.CAPTURES + Captures.REGISTERS, size), _REGISTERS)


def _windows(shared: SharedFile, count: int, row_of: Table) -> Iterator[Window]:
    """Their blocks go by row. One that a thread is still writing has no events."""
    starts = (
        Header.CAPTURES + Captures.WINDOWS + slot * (_WINDOW.size + Limit.EVENTS * EVENT.itemsize)
        for slot in range(count)
    )
    heads = {start: _WINDOW.unpack(shared.read_bytes(start, _WINDOW.size)) for start in starts}
    latest: dict[int, int] = {}
    for *_, executions, account, _ in heads.values():
        latest[account] = max(latest.get(account, 1), executions)
    for start, (length, _, thread, process, switches, executions, account, _) in heads.items():
        content = shared.read_bytes(start + _WINDOW.size, min(length, Limit.EVENTS) * EVENT.itemsize)
        events = np.frombuffer(bytearray(content), EVENT)
        is_block = events["flags"] & Event.BLOCK != 0
        rows = row_of[events["number"][is_block] % len(row_of)]
        # A block with no row only spins.
        if len(rows) and rows.min() >= 0:
            events["number"][is_block] = rows
            yield Window(events, process, thread, switches, executions / latest[account])


def _place(ran: Ran, row: int) -> Place:
    return Place(ran.accounts.paths[ran.accounts.files[row]], int(ran.accounts.offsets[row]))


def encodings(shared: SharedFile, ran: Ran, rows: Table) -> list[Callable[[], list[bytes]]]:
    """For each of those blocks, what gives its instructions."""
    sources = read_sources(shared, ran.numbers[rows])
    firsts, ends = sources["first"].tolist(), (sources["first"] + sources["instructions"]).tolist()
    numbers = np.frombuffer(shared.read_bytes(Header.INSTRUCTIONS, 4 * max(ends, default=0)), np.uint32)
    forms = shared.read_bytes(Header.FORMS, (int(numbers.max(initial=0)) + 1) * FORM_BYTES)
    return [partial(_encoded, numbers[first:end], forms) for first, end in zip(firsts, ends, strict=True)]


def _encoded(numbers: Records, forms: bytes) -> list[bytes]:
    found = (_FORM.unpack_from(forms, number * FORM_BYTES) for number in numbers.tolist())
    return [key.ljust(length, b"\0") for key, length in found]


def _blocks(shared: SharedFile, ran: Ran, rows: Table, levels: int) -> list[Block]:
    """Most are in no window that gets chosen, so their instructions are decoded on demand."""
    fills = np.column_stack([ran.column(f"fills{level}")[rows] for level in (1, levels - 1)]).tolist()
    return [
        Block(
            ran.scopes[ran.functions[row]],
            place := _place(ran, row),
            max(int(ran.words[row, 0]), 0),
            (beyond_second, from_memory),
            partial(_operations, place.offset, codes),
        )
        for row, codes, (beyond_second, from_memory) in zip(
            rows.tolist(), encodings(shared, ran, rows), fills, strict=True
        )
    ]


def _operations(offset: int, codes: Callable[[], list[bytes]]) -> list[tuple[int, Operation]]:
    found = []
    for code in codes():
        found.append((offset, operation(code)))
        offset += len(code)
    return found


@cache
def operation(code: bytes) -> Operation:
    from profroof.collectors.isa.x86.operations import operation_of  # Only this CPU's decoder is installed.

    return operation_of(code)


def _strings(ran: Ran, levels: int) -> Iterator[String]:
    """A masked access has a size of at most a line."""
    sizes = np.maximum(ran.column("loaded_bytes"), ran.column("stored_bytes"))
    is_string = (sizes >= _LEAST_STRING_BYTES) & (sizes > 64 * ran.words[:, 0] * ran.accounts.lengths)
    for row in np.flatnonzero(is_string).tolist():
        reads, writes = (
            np.array([ran.column(f"{name}{level}")[row] for level in (0, 1, levels - 1)], float)
            for name in ("fills", "write_backs")
        )
        served = (np.maximum(-np.diff(each, append=0), 0) for each in (reads, writes))
        yield String(ran.scopes[ran.functions[row]], _place(ran, row), float(sizes[row]), *served)


def _speed(
    probes: np.typing.NDArray[np.uint32], first_ns: int, first_cycles: int, last_ns: int, last_cycles: int
) -> Speed | None:
    """A probe's times are in the time stamp counter's cycles."""
    chains, issues = probes.reshape(-1, 2)[probes[1::2] > 0].T
    if len(chains) < _LEAST_PROBES or last_ns <= first_ns or last_cycles <= first_cycles:
        return None
    per_count = Probe.CHAIN_CYCLES / float(np.median(chains))
    counts_per_s = 1e9 * (last_cycles - first_cycles) / (last_ns - first_ns)
    return Speed(per_count * counts_per_s, Probe.NOPS / (issues * per_count))
