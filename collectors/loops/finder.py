"""The loops of the chosen functions, as scopes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from profroof.collectors.isa.work import LONGEST_INSTRUCTION_BYTES, Architecture
from profroof.collectors.loops import placement, source, trips
from profroof.collectors.loops.flow import Cycle, Flow, Ran
from profroof.collectors.protocol import Control, Place, Row, Stretch
from profroof.data.run import Scope, quantities
from profroof.host.binary.functions import is_piece_of
from profroof.host.binary.lines import Frames
from profroof.host.binary.symbols import Binary, Symbols

# Of a branch's executions. A window of the trace may miss code that runs less often.
_RARE_WAY = 0.02


class Loops:
    """A loop's scope is named for the function that its source is in. It has the address of the function that
    its code is in."""

    def __init__(self, symbols: Symbols, architecture: Architecture, stretches: Iterable[Stretch]) -> None:
        self._symbols = symbols
        self.scopes: dict[Place, Scope] = {}
        """For each instruction of a function with loops, by its first byte and by its last: its innermost
        loop, or the scope outside them."""
        self.control: defaultdict[Place, int] = defaultdict(int)
        """The flags of Control."""
        self._trips: defaultdict[Scope, list[trips.Trips | None]] = defaultdict(list)
        self._widths: defaultdict[Scope, Counter[int]] = defaultdict(Counter)
        self._evidence: defaultdict[Scope, Counter[str]] = defaultdict(Counter)
        self._is_x86_64 = architecture.elf_machine == "EM_X86_64"
        self._ran = _decoded(symbols, architecture, stretches)
        for path, ran in self._ran.items():
            self._add_file(path, ran)

    def places(self, stretch: Stretch) -> list[Place]:
        """Of each of its instructions."""
        (path, offset), ran = stretch.place, self._ran[stretch.place.path]
        found = []
        for _ in range(stretch.instructions):
            found.append(Place(path, offset))
            offset += ran[offset].work.length if offset in ran else 0
        return found

    def along(self, stretch: Stretch) -> list[Scope | None]:
        return list(map(self.scopes.get, self.places(stretch)))

    def executions_up_to(self, last: Place) -> int | None:
        """Of the instruction that ends with this byte."""
        ran, end = self._ran.get(last.path, {}), last.offset + 1
        starts = (each for each in range(end - LONGEST_INSTRUCTION_BYTES, end) if each in ran)
        return next((ran[each].executions for each in starts if each + ran[each].work.length == end), None)

    def rows(self) -> Iterator[Row]:
        for scope, found in self._evidence.items():
            yield from (Row(scope, quantity, amount, "estimated") for quantity, amount in found.items())
        for scope, widths in self._widths.items():
            yield Row(
                scope, quantities.VECTOR_BITS, max(widths, key=widths.__getitem__, default=0), "counted"
            )
            known = [each for each in self._trips[scope] if each]
            if known and len(known) == len(self._trips[scope]):
                yield Row(scope, quantities.ITERATIONS, sum(each.iterations for each in known), "estimated")
                yield Row(scope, quantities.CALLS, sum(each.entries for each in known), "estimated")

    def _add_file(self, path: str, ran: dict[int, Ran]) -> None:
        offsets, start = sorted(ran), 0
        outside: defaultdict[Scope, list[int]] = defaultdict(list)
        with_loops = set()
        # A function comes once for each of its pieces.
        for function, count in self._symbols.functions(path, offsets):
            flow = Flow({offset: ran[offset] for offset in offsets[start : start + count]})
            if flow.cycles:
                shift = (self._symbols.address(path, offsets[start]) or 0) - offsets[start]
                frames = {
                    each: found for each in flow.ran if (found := self._symbols.frames(path, each + shift))
                }
                scopes = _scopes(function, flow, frames, shift, self._symbols.binary(path))
                self._add_function(path, flow, scopes, frames)
                with_loops.add(function)
            outside[function] += (each for each in flow.ran if (path, each) not in self.scopes)
            start += count
        for function in with_loops:
            self._assign(path, dict.fromkeys(outside[function], replace(function, kind="outside_loops")))

    def _assign(self, path: str, owners: dict[int, Scope]) -> None:
        ran = self._ran[path]
        for offset, scope in owners.items():
            self.scopes[Place(path, offset)] = self.scopes[
                Place(path, offset + ran[offset].work.length - 1)
            ] = scope

    def _add_control(self, path: str, flow: Flow, cycle: Cycle) -> None:
        """A compiler may enter a loop half way, so an iteration begins after the test for its end."""
        starts: list[int] = []
        for offset, ways in flow.branches(cycle):
            counts = [0 if each is None else flow.executions(each) for each in ways]
            if all(counts) and not cycle.blocks.issuperset(ways):
                self.control[Place(path, offset)] = Control.EXIT
                starts += (each for each in cycle.blocks if each in ways)
            elif min(counts) < _RARE_WAY * flow.executions(offset):
                self.control[Place(path, offset)] = Control.ONE_WAY
        header = Place(path, starts[0] if len(starts) == 1 else cycle.header)
        self.control[header] |= Control.HEADER
        usual = (1 - _RARE_WAY) * flow.executions(header.offset)
        for offset in (each for each in cycle.own if flow.executions(each) < usual):
            self.control[Place(path, offset)] |= Control.SKIPPED
        for offset in flow.guarded(cycle):
            self.control[Place(path, offset)] |= Control.GUARDED

    def _add_function(
        self, path: str, flow: Flow, scopes: dict[source.Copy, Scope], frames: dict[int, Frames]
    ) -> None:
        owners = {
            offset: scope for copy, scope in scopes.items() for cycle in copy.cycles for offset in cycle.own
        }
        owners |= {offset: scope for copy, scope in scopes.items() for offset in copy.peeled}
        self._assign(path, owners)
        for cycle in flow.cycles:
            if cycle.is_innermost:
                self._add_control(path, flow, cycle)
            else:
                self.control.update({Place(path, each): Control.OUTER for each in cycle.own})
        # Of loops that are nested on one line, the innermost tells the trips.
        outer = {(cycle.parent, scope) for copy, scope in scopes.items() for cycle in copy.cycles}
        for copy, scope in scopes.items():
            for cycle in (each for each in copy.cycles if (each, scope) in outer):
                if not any(source.is_work(flow.ran[each].work.worth) for each in cycle.own):
                    self.control.update({Place(path, each): Control.AROUND for each in cycle.own})
            own = (offset for cycle in copy.cycles for offset in cycle.own if owners[offset] is scope)
            if not any((cycle, scope) in outer for cycle in copy.cycles):
                self._widths[scope] += trips.work_by_width(flow, [*own, *copy.peeled])
                self._trips[scope].append(trips.trips(flow, copy, frames))
        if self._is_x86_64:
            from profroof.collectors.loops import evidence  # Only this CPU's decoder is installed.

            copies = {cycle: copy for copy in scopes for cycle in copy.cycles}
            for copy, scope in scopes.items():
                self._evidence[scope] += evidence.of_copy(flow, copy, copies, self._symbols.code(path))


def _scopes(
    function: Scope, flow: Flow, frames: dict[int, Frames], shift: int, binary: Binary
) -> dict[source.Copy, Scope]:
    """The loops that are shown at one line are one scope, whose line in the library is the busiest one's."""
    loop, scopes = replace(function, kind="loop"), {}
    shown: defaultdict[placement.Placement, list[source.Copy]] = defaultdict(list)
    copies = source.copies(flow, frames)
    for copy in copies:
        if copy.site:
            symbol, file, line = placement.placed(flow, copy, frames, binary.is_own_frame)
            name = symbol if symbol and not is_piece_of(symbol, function.name) else function.name
            shown[placement.Placement(name, file, line)].append(copy)
        else:
            place = f"{os.path.basename(function.object_file or '')}+{copy.cycles[0].header + shift:#x}"
            scopes[copy] = replace(loop, name=f"{function.name} {place}")

    def instructions(copy: source.Copy) -> int:
        return sum(flow.executions(offset) for cycle in copy.cycles for offset in cycle.own)

    for (name, file, line), together in shown.items():
        scope, site = (
            replace(loop, name=name, source_file=file, source_line=line),
            max(together, key=instructions).site,
        )
        if site and (site.frame.file, site.frame.line) != (file, line):
            scope = replace(scope, library_file=site.frame.file, library_line=site.frame.line)
        scopes |= dict.fromkeys(together, scope)
    return {copy: scopes[copy] for copy in copies}


def _decoded(
    symbols: Symbols, architecture: Architecture, stretches: Iterable[Stretch]
) -> dict[str, dict[int, Ran]]:
    files: defaultdict[str, dict[int, Ran]] = defaultdict(dict)
    for (path, offset), instructions, executions in stretches:
        code, ran = symbols.code(path), files[path]
        for _ in range(instructions):
            known = ran.get(offset)
            work = (
                known.work
                if known
                else architecture.decode(code[offset : offset + LONGEST_INSTRUCTION_BYTES])
            )
            if work is None:
                break
            ran[offset] = Ran(work, executions + (known.executions if known else 0))
            offset += work.length
    return files
