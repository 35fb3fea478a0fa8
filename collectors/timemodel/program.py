"""The code that some windows ran, as the model's operations, and those windows as steps."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from profroof.collectors.isa.operation import Kind, Operation
from profroof.collectors.protocol import Control, Place
from profroof.collectors.timemodel import legality, native, windows
from profroof.collectors.timemodel.cores import LINE_BYTES, Constants
from profroof.collectors.timemodel.layout import Event, Is
from profroof.collectors.timemodel.native import Records
from profroof.collectors.timemodel.trace import Block, Window
from profroof.data.run import Scope
from profroof.data.run.modelled import BARS_VECTORS, Trait

ScopeAt = Callable[[Place, Scope], Scope]
"""The smallest scope that holds an instruction of a function."""

# Of all windows together. Where there are many, each is cut shorter.
_MOST_STEPS = 260_000
_MOST_LANES = 16
# Vectors from this size on were chosen for the CPU.
_WIDE_BYTES = 32
# LLVM gives each iteration of a loop with up to so many instructions several vectors.
_SMALL_BODY, _INTERLEAVED_VECTORS = 32, 4
# A loop is read again while more than this share of its work is in code that was not met.
_MOST_READINGS, _UNREAD_SHARE = 3, 0.2


class Program:
    def __init__(
        self,
        chosen: Sequence[Window],
        blocks: Sequence[Block],
        scope_at: ScopeAt,
        control: Mapping[Place, int],
        constants: Constants,
    ) -> None:
        events = windows.with_levels(chosen, blocks)
        used = np.unique(np.concatenate([windows.blocks_in(each) for each in events])).tolist()
        kinds: dict[Operation, int] = {}
        places: dict[Place, int] = {}
        functions: dict[Scope, int] = {}
        scopes: dict[Scope, int] = {}
        rows, firsts, lengths = (
            list[tuple[int, ...]](),
            np.zeros(len(blocks), np.int64),
            np.zeros(len(blocks), np.int64),
        )
        for index in used:
            block, firsts[index] = blocks[index], len(rows)
            function, last, number = functions.setdefault(block.function, len(functions)), None, 0
            for offset, operation in block.operations():
                place = Place(block.place.path, offset)
                if (scope := scope_at(place, block.function)) is not last:
                    last, number = scope, scopes.setdefault(scope, len(scopes))
                kind = kinds.setdefault(operation, len(kinds))
                at, line = places.setdefault(place, len(places)), offset // LINE_BYTES
                rows.append((kind, at, function, number, block.executions, line))
            lengths[index] = len(rows) - firsts[index]
        kind_of, place_of, function_of, self.scope_of, self.executions, line_of = np.array(rows).T
        self.scopes = list(scopes)
        self.operations = native.described(list(kinds), constants)[kind_of]
        self.operations["place"], self.operations["function"] = place_of, function_of
        self.operations["line"] = line_of.astype(np.uint8)
        self.operations["is_last"][(firsts + lengths - 1)[used]] = 1
        controls = np.array([control.get(each, 0) for each in places])[place_of]
        for name, role in Control.__members__.items():
            self.operations["flags"][controls & role != 0] |= np.uint32(Is[name])
        is_loop = np.array([each.kind == "loop" for each in scopes])[self.scope_of]
        self.operations["loop"] = np.where(is_loop & (controls & Control.AROUND == 0), self.scope_of, -1)
        prefetching = self.scope_of[self.operations["kind"] == Kind.PREFETCH]
        self.operations["flags"][np.isin(self.scope_of, prefetching)] |= np.uint32(Is.PREFETCHED)

        self.windows: list[Records] = []
        """Each as its steps."""
        for each in events:
            is_block = each["flags"] & Event.BLOCK != 0
            room = min(
                int(lengths[each["number"][is_block]].sum()) + len(each) + 1, _MOST_STEPS // len(events)
            )
            each["number"][is_block] = firsts[each["number"][is_block]]
            self.windows.append(native.link(each, self.operations, room))
        self.shapes: dict[int, legality.Shape] = {}
        """By scope."""

    def read_loops(self, wanted: Callable[[Scope], bool]) -> None:
        flags = np.zeros(self.operations["place"].max() + 1, np.uint32)
        for index, scope in enumerate(self.scopes):
            if scope.kind == "loop" and wanted(scope) and (shape := self._shape(index)):
                self.shapes[index] = shape
                flags[list(shape.chased)] |= np.uint32(Is.CHASED)
                flags[list(shape.one_lane)] |= np.uint32(Is.ONE_LANE)
                flags[list(shape.masked)] |= np.uint32(Is.NEEDS_MASK)
                flags[list(shape.movable)] |= np.uint32(Is.MOVABLE)
        for steps in self.windows:
            steps["flags"] |= flags[self.operations["place"]][steps["operation"]]

    def _shape(self, loop: int) -> legality.Shape | None:
        """It may have several copies, and a window may meet only one way through it. Each part is read from
        the window that has most of it."""
        is_unread, shape = self.operations["loop"] == loop, None
        places, weights = self.operations["place"], self.executions * is_unread
        for _ in range(_MOST_READINGS):
            met = [np.flatnonzero(is_unread[each["operation"][1:]]) + 1 for each in self.windows]
            at = int(np.argmax(list(map(len, met))))
            part = (
                legality.shape_of(self.windows[at], self.operations, loop, met[at]) if len(met[at]) else None
            )
            if not part:
                break
            shape = shape.joined(part) if shape else part
            is_unread &= ~np.isin(places, list(part.places))
            if weights[is_unread].sum() <= _UNREAD_SHARE * weights.sum():
                break
        return shape

    def with_lanes(self, vector_bytes: int, *, after_interchange: bool = False) -> Records | None:
        """The operations, with the lanes that vectors of this size give them. None if no loop gets any."""
        operations = self.operations.copy()
        for index, shape in self.shapes.items():
            lifted = {Trait.RECURRENCE, Trait.CARRIED_IN_MEMORY} if after_interchange else set()
            would_gain = Trait.COLUMNS in shape.traits if after_interchange else bool(shape.shared)
            if (shape.traits - lifted) & BARS_VECTORS or not would_gain:
                continue
            width = (
                max(vector_bytes, shape.vector_bytes)
                if shape.vector_bytes < _WIDE_BYTES
                else shape.vector_bytes
            )
            is_own, lanes = self.scope_of == index, min(width // shape.vector_bytes, _MOST_LANES)
            elements = max(shape.vector_bytes // max(shape.element_bytes, 1), 1)
            vectors = _INTERLEAVED_VECTORS if len(shape.places) <= _SMALL_BODY else 1
            operations["lanes"][is_own], operations["elements"][is_own] = lanes, elements
            operations["together"][is_own] = lanes * max(vectors // shape.unrolled, 1)
            operations["lanes"][np.isin(operations["place"], list(shape.unpacking))] = (
                width // shape.element_bytes
            )
        return operations if operations["lanes"].max() > 1 else None
