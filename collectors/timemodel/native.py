"""Calls the model's C. model.h says what each field of these structures is."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from profroof.collectors.isa.operation import Kind, Operation
from profroof.collectors.timemodel import library
from profroof.collectors.timemodel.cores import LINE_BYTES, Constants
from profroof.collectors.timemodel.layout import Change, Is, Unit
from profroof.host.topology import Cache

Records = NDArray[Any]


def _struct(*groups: tuple[str, Any]) -> np.dtype[np.void]:
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()], align=True)


EVENT = _struct(("address", "u8"), ("number", "u4"), ("flags age", "u2"))
_COST = _struct(("latency unit busy slots", "u1"))
OPERATION = _struct(
    *(("flags", "u4"), ("place function loop", "i4"), ("cost", _COST)),
    *(
        ("kind accesses is_last lanes together elements", "u1"),
        ("sources", ("u1", 4)),
        ("addressing", ("u1", 2)),
        ("results", ("u1", 3)),
        ("vector_bytes element_bytes line", "u1"),
    ),
)
STEP = _struct(
    *(("address", "u8"), ("operation", "i4"), ("sources", ("i4", 4)), ("addressing", ("i4", 2))),
    *(("store filled_by iteration run", "i4"), ("flags", "u4"), ("cost", _COST), ("number trips age", "u2")),
    ("kind level bytes used_bytes", "u1"),
)
_CORE = _struct(
    ("width vector_width taken_branches call indirect refill masked_store", "f8"),
    ("reorder_buffer integer_scheduler vector_scheduler load_queue store_queue", "i4"),
    ("load vector_load forward vector_forward blocked_forward far_page", "i4"),
    *(("cached_lines", ("i4", 2)), ("first_sets", "i4"), ("walk", ("f8", 4))),
    *(("walkers same_set same_set_store exposed_share", "f8"), ("latency read write scattered", ("f8", 4))),
    *(("stream", "f8"), ("multiply fma integer_multiply", _COST), ("units", ("u1", len(Unit)))),
)
_UNITS = {
    **dict.fromkeys((Kind.INTEGER, Kind.INTEGER_ADD, Kind.SELECT), Unit.INTEGER),
    **dict.fromkeys((Kind.BRANCH, Kind.JUMP, Kind.CALL, Kind.RETURN), Unit.BRANCH),
    **dict.fromkeys((Kind.ADD, Kind.CONVERT, Kind.COMPARE), Unit.ADD),
    **dict.fromkeys((Kind.MULTIPLY, Kind.FMA, Kind.VECTOR_MULTIPLY, Kind.EXTREME), Unit.MULTIPLY),
    **dict.fromkeys((Kind.DIVIDE, Kind.ROOT), Unit.DIVIDE),
    **dict.fromkeys((Kind.SHUFFLE, Kind.PERMUTE, Kind.TRANSFER, Kind.GATHER), Unit.SHUFFLE),
    **dict.fromkeys((Kind.ATOMIC, Kind.STRING, Kind.SLOW), Unit.SERIAL),
    Kind.VECTOR: Unit.VECTOR,
    Kind.INTEGER_MULTIPLY: Unit.INTEGER_MULTIPLY,
    Kind.INTEGER_DIVIDE: Unit.INTEGER_DIVIDE,
}
_GATHER_SLOTS = 4
# Of a divide or a root of doubles, for one of floats.
_SINGLE_LATENCY = 0.77
# A cache that is fuller than this loses lines whatever their addresses are.
_USABLE_SHARE = 0.75


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(library.build()))


def _at(array: Records) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _cost(operation: Operation, constants: Constants) -> tuple[int, int, int, int]:
    kind, unit = operation.kind, _UNITS.get(operation.kind, Unit.NONE)
    latency, pieces = (
        constants["latencies"][kind.name.lower()],
        operation.vector_bytes / constants["vector_bytes"],
    )
    if unit == Unit.ADD and not constants["units"]["add"]:
        unit = Unit.MULTIPLY
    if unit == Unit.DIVIDE:
        is_double = operation.element_bytes > 4
        latency *= 1 if is_double else _SINGLE_LATENCY
        pieces = constants[kind.name.lower()][is_double] * max(
            operation.vector_bytes / constants["divider_bytes"], 1
        )
    elif unit in (Unit.INTEGER_DIVIDE, Unit.SERIAL):
        pieces = latency / (2 if unit == Unit.INTEGER_DIVIDE else 1)
    slots = _GATHER_SLOTS if kind == Kind.GATHER else 1
    slots += round(operation.masked_lanes * constants["masked_store"] * constants["width"])
    return round(latency), unit, max(round(pieces), 1), slots


def described(operations: Sequence[Operation], constants: Constants) -> Records:
    """As far as that does not depend on where they stand."""

    def padded(registers: tuple[int, ...], size: int) -> tuple[int, ...]:
        return (*registers, *[0] * size)[:size]

    def flags(each: Operation) -> int:
        traits = (
            each.loads,
            each.stores,
            each.vector_bytes > 0,
            each.is_in_frame,
            each.is_indirect,
            each.converts_long,
        )
        return sum(bit.value for bit, is_set in zip(Is, traits, strict=False) if is_set)

    return np.array(
        [
            (
                *(flags(each), 0, 0, -1, _cost(each, constants), each.kind, each.accesses, 0, 0, 1, 1),
                *(padded(each.sources, 4), padded(each.addressing, 2), padded(each.results, 3)),
                *(each.vector_bytes, each.element_bytes, 0),
            )
            for each in operations
        ],
        OPERATION,
    )


def core(constants: Constants, caches: Sequence[Cache]) -> Records:
    found = np.zeros(1, _CORE)
    near, far = constants["near_walk"], max(constants["walk"], constants["near_walk"])
    values = constants | {
        "cached_lines": [_USABLE_SHARE * each.size_bytes // LINE_BYTES for each in caches[:2]],
        "first_sets": caches[0].sets,
        "walk": [near, near, near, far],
        "stream": constants.get("stream", constants["read"][-1]),
        "units": [constants["units"].get(each.name.lower(), 0) for each in Unit],
        **{name: [0, *constants[name]] for name in ("latency", "read", "write", "scattered")},
        **{
            name: _cost(Operation(Kind[name.upper()]), constants)
            for name in ("multiply", "fma", "integer_multiply")
        },
    }
    for name in _CORE.names or ():
        found[name][0] = values[name]
    return found


def link(events: Records, operations: Records, room: int) -> Records:
    steps, places = np.empty(room, STEP), int(operations["place"].max()) + 1
    count = _library().link_steps(_at(events), len(events), _at(operations), places, _at(steps), room)
    if not count:
        raise MemoryError
    return steps[:count]


def simulate(
    steps: Records, first: int, operations: Records, on: Records, changes: Change
) -> NDArray[np.float64]:
    """The cycles of each operation."""
    cycles = np.zeros(len(operations))
    if not _library().simulate(
        _at(steps), len(steps), first, _at(operations), _at(on), int(changes), _at(cycles)
    ):
        raise MemoryError
    return cycles
