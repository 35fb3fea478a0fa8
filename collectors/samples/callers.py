"""Turns the sampled stacks into each scope's time with its callees, and its share of each callee."""

import os
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from profroof.collectors.protocol import Place, Row
from profroof.collectors.samples.log import MARKERS, OPENMP_RUNTIME, Log, Stack, ThreadId, Tick
from profroof.collectors.samples.samples import scope_rows
from profroof.data.run import STUBS, Scope, quantities
from profroof.host.binary.symbols import Symbols

_STARTERS = ("libc.", "libc-", "ld-", "libpthread")
_STATIC_STARTERS = (
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "__clone3",
)
_CALL, _CALL_OPCODE = struct.Struct("<Bi"), 0xE8


class Stacks:
    def __init__(self, log: Log, symbols: Symbols) -> None:
        """It completes the log's stacks."""
        self.__setstate__((log, symbols))
        for tick, stacks in zip(log.ticks, list(self._joined()), strict=True):
            tick.callers = stacks

    def __getstate__(self) -> tuple[Log, Symbols]:
        return self._log, self._symbols

    def __setstate__(self, state: tuple[Log, Symbols]) -> None:
        self._log, self._symbols = state
        self._function = cache(lambda place: self._symbols.function(*place))
        self._called = cache(self._direct_target)

    def function_rows(self) -> list[Row]:
        rows = self.rows(self._function)
        direct: Counter[tuple[Scope, Scope]] = Counter()
        nearest = cache(self._nearest_caller)
        for tick in self._log.ticks:
            for thread, callee in tick.timed():
                if callee is not MARKERS and (caller := nearest(callee, tick.callers[thread])):
                    direct[caller, callee] += 1
        return rows + list(_pair_rows(direct, quantities.DIRECT_SAMPLES))

    def rows(self, scope_at: Callable[[Place], Scope | None]) -> list[Row]:
        """For the scopes that have a callee. A function is not its own."""

        @cache
        def calling(callee: Scope, stack: Stack) -> frozenset[Scope]:
            return frozenset(
                filter(None, (scope_at(each) for each in stack if self._function(each) != callee))
            )

        def above(tick: Tick, thread: ThreadId) -> frozenset[Scope]:
            callee = tick.working[thread]
            return frozenset() if callee is MARKERS else calling(callee, tick.callers[thread])

        def around(tick: Tick, thread: ThreadId) -> frozenset[Scope]:
            own = scope_at(tick.places[thread])
            return above(tick, thread) | {own} if own in callers else above(tick, thread)

        beneath = Counter(
            (caller, callee)
            for tick in self._log.ticks
            for thread, callee in tick.timed()
            for caller in above(tick, thread)
        )
        callers = {caller for caller, _ in beneath}
        timed = (
            row._replace(quantity=quantities.with_callees(row.quantity))
            for row in scope_rows(self._log, around, by_thread=False)
        )
        return [
            *timed,
            *_pair_rows(beneath, quantities.CALLEE_SAMPLES),
        ]

    def _joined(self) -> Iterator[dict[ThreadId, Stack]]:
        """A thread that is in one function with its process's first thread works for that one's callers,
        and goes on doing so while that one waits."""
        trimmed, borrowed = cache(self._trimmed), {}
        for tick in self._log.ticks:
            stacks = {thread: trimmed(at, tick.callers.get(thread, ())) for thread, at in tick.places.items()}
            for thread in tick.working:
                if (first := (thread[0], thread[0])) in tick.working and thread != first:
                    leading = (tick.places[first], *stacks[first])
                    functions = set(map(self._function, (tick.places[thread], *stacks[thread])))
                    shared = [
                        index for index, place in enumerate(leading) if self._function(place) in functions
                    ]
                    borrowed[thread] = leading[shared[-1] + 1 :] if shared else ()
            yield {thread: stacks[thread] + borrowed.get(thread, ()) for thread in tick.working}

    def _with_tail_callers(self, place: Place, stack: Stack) -> Iterator[Place]:
        """A function that ends in a jump to another leaves no frame, but the call of it still tells."""
        for inner, call in pairwise((place, *stack)):
            if (called := self._called(call)) and self._function(called) != self._function(inner):
                yield called
            yield call

    def _direct_target(self, call: Place) -> Place | None:
        """Takes the last byte of a call. Other bytes may look like x86's, but lead to no function's start."""
        end = call.offset + 1
        code = self._symbols.code(call.path)[max(end - _CALL.size, 0) : end]
        if len(code) < _CALL.size:
            return None
        opcode, distance = _CALL.unpack(code)
        if opcode != _CALL_OPCODE or not (address := self._symbols.address(call.path, end + distance)):
            return None
        function = self._function(target := Place(call.path, end + distance))
        return target if function.address == address and function.name != STUBS else None

    def _trimmed(self, place: Place, stack: Stack) -> Stack:
        """Without OpenMP's runtime, and what starts a program or a thread."""
        whole = self._with_tail_callers(place, stack)
        stack = tuple(each for each in whole if not OPENMP_RUNTIME.search(each.path))
        while stack and _is_starter(self._function(stack[-1])):
            stack = stack[:-1]
        return stack

    def _nearest_caller(self, callee: Scope, stack: Stack) -> Scope | None:
        """For a library's function, the nearest one outside that library."""
        callers = [each for each in map(self._function, stack) if each != callee and not _is_starter(each)]
        if callee.is_in_library:
            callers = [each for each in callers if each.object_file != callee.object_file] or callers
        return next(iter(callers), None)


def _is_starter(function: Scope) -> bool:
    return (
        os.path.basename(function.object_file or "").startswith(_STARTERS)
        or function.name in _STATIC_STARTERS
    )


def _pair_rows(samples: Counter[tuple[Scope, Scope]], quantity: str) -> Iterator[Row]:
    return (
        Row(caller, quantity, count, "counted", callee=callee) for (caller, callee), count in samples.items()
    )
