"""Scripted windows for the time model, and a core of round numbers to run them on."""

import numpy as np

from profroof.collectors.isa.operation import Kind, Operation
from profroof.collectors.protocol import Place
from profroof.collectors.timemodel import cores, events, native
from profroof.collectors.timemodel.layout import Event
from profroof.collectors.timemodel.passes import Passes
from profroof.collectors.timemodel.program import Program
from profroof.collectors.timemodel.trace import Block, Window
from profroof.data.run import Scope
from support import SMALL_CACHES

USUAL = cores.of_cpu("", 0, 0)
CORE = USUAL | {
    "width": 4,
    "vector_width": 4,
    "refill": 15,
    "load": 4,
    "vector_load": 4,
    "vector_forward": 6,
    "latency": [14, 50, 300],
    "read": [2, 4, 16],
    "write": [1, 2, 8],
    "scattered": [2, 5, 20],
    "near_walk": 40,
    "walk": 100,
    "walkers": 4,
    "same_set": 10,
    "exposed_share": 0,
    "divide": [4, 8],
    "units": USUAL["units"] | {"add": 2, "vector": 4},
    "latencies": USUAL["latencies"] | {"add": 3, "multiply": 4, "fma": 4},
}
FUNCTION, LOOP = Scope(kind="function", name="f"), Scope(kind="loop", name="f")
INDEX, POINTER, FLAGS, X, Y, Z = range(1, 7)
STEP = Operation(Kind.INTEGER_ADD, (INDEX,), (INDEX, FLAGS))
BRANCH = Operation(Kind.BRANCH, (FLAGS,))
_FAR = 0xFFFF
# In the same line of code as the loop.
_BEFORE = 50


def arithmetic(kind, result, *sources):
    return Operation(kind, sources, (result,), vector_bytes=8, element_bytes=8)


def load(result, addressing=INDEX):
    is_vector = result in (X, Y, Z)
    return Operation(Kind.MOVE, (), (result,), (addressing,), True, accesses=1, vector_bytes=8 * is_vector)


def store(source, addressing=INDEX):
    return Operation(Kind.MOVE, (source,), (), (addressing,), stores=True, accesses=1, vector_bytes=8)


def at(address, flags=0, age=_FAR):
    return address, 8, flags, age


def array(number, element, misses=False):
    """An element of one of several arrays of doubles. The first of each line may miss."""
    return at((number << 24) + 8 * element, Event.MISSES * (misses and element % 8 == 0))


def scattered(turn, flags=Event.MISSES):
    return at((turn * turn * 7919 % 100003) * 4160 + (1 << 32), flags)


class Loop:
    """`accesses` gives those of each iteration. All misses come from `level`. Figures are cycles an
    iteration."""

    def __init__(
        self,
        body,
        accesses=lambda turn: [],
        *,
        level="L2",
        trips=None,
        wrong=(),
        before=(),
        turns=1600,
        control=None,
        start=0,
        core=None,
    ):
        constants = CORE | (core or {})
        body, rows = [*body, STEP, BRANCH], []
        for turn in range(turns):
            if trips and turn % trips == 0:
                rows.append((0, 1, Event.BLOCK, 0))
            rows += [
                (0, 0, Event.BLOCK | Event.JUMPED | Event.MISPREDICTED * (turn in wrong), 0),
                *accesses(turn),
            ]
        lines = 1e9 * (level != "L2"), 1e9 * (level == "DRAM")
        blocks = [
            Block(FUNCTION, Place("", 0), turns, lines, lambda: list(enumerate(body, start))),
            Block(FUNCTION, Place("", _BEFORE), turns, lines, lambda: list(enumerate(before, _BEFORE))),
        ]
        window = Window(np.array([tuple(map(int, each)) for each in rows], native.EVENT))
        self.program = Program(
            [window],
            blocks,
            lambda place, _: FUNCTION if place.offset == _BEFORE else LOOP,
            {Place("", at): each for at, each in (control or {}).items()},
            constants,
        )
        self.program.read_loops(lambda scope: True)
        self.tally = events.Tally(self.program)
        timed = self.tally.executions[0]
        on = native.core(constants, SMALL_CACHES)
        self._passes = Passes(self.program, [on], lambda cycles: np.array([cycles.sum() / timed]))
        self.cycles = self._passes.whole[0]

    def parts(self, shared_share=0.0):
        return {
            str(part): each[0]
            for part, each in self._passes.parts(shared_share)
            if each[0] > 0.03 * self.cycles
        }

    def after(self, remedy, vector_bytes=32):
        return dict(self._passes.remedies(vector_bytes))[remedy][0]

    @property
    def traits(self):
        (shape,) = self.program.shapes.values()
        return set(map(str, shape.traits))
