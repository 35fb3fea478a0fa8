"""Keeps each instruction of the hot functions with its figures, and the lines that call libraries."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from profroof.collectors.isa import work
from profroof.collectors.protocol import Figures, Place, Sampled
from profroof.data.machine import L1
from profroof.data.run import STUBS, Origin, Scope, quantities
from profroof.data.run.code import (
    Build,
    Code,
    FunctionCode,
    FunctionKey,
    InlineFrame,
    LibraryCall,
    SourceFunction,
)
from profroof.host.binary import builds, demangle
from profroof.host.binary.symbols import Symbols

if TYPE_CHECKING:
    from profroof.collectors.loops.finder import Loops
    from profroof.host.binary.lines import Frames

# Each takes about 110 bytes of the file.
_MOST_INSTRUCTIONS = 10_000
# Beyond so many, one that no sample met is left out if it has less than this share of all executions.
_FEW_INSTRUCTIONS, _RARE_SHARE = 3000, 1e-6
_MOST_CALLS = 500
# Of all samples, for a library's function to get its calling lines.
_CALLED_SHARE = 0.002
# For one calling line to stand for a library's function.
_SOLE_CALLER_SHARE, _SOLE_CALLER_SAMPLES = 0.9, 10
_DIGITS = 4
_TIME = quantities.SECONDS, quantities.SAMPLES
_TOTALS = quantities.FLOPS, quantities.INTEGER_OPERATIONS, quantities.level_bytes(L1)


class Evidence(NamedTuple):
    functions: set[Scope]
    """The hot ones."""
    counts: Mapping[Place, Figures]
    totals: Mapping[Scope, Figures]
    """Of each function, from the pass that gave the `counts`."""
    samples: Mapping[tuple[Place, ...], Sampled]
    loops: "Loops | None"
    names: Mapping[Scope, str]
    """The final ones."""


def kept(evidence: Evidence, symbols: Symbols) -> Code | None:
    architecture = work.architecture(platform.machine())
    return _Keeper(evidence, symbols, architecture).code() if architecture else None


class _Keeper:
    def __init__(self, evidence: Evidence, symbols: Symbols, architecture: work.Architecture) -> None:
        self._evidence, self._symbols, self._architecture = evidence, symbols, architecture
        self._source_functions: dict[tuple[str, str, bool], int] = {}
        self._frames: dict[tuple[int, int, int | None], int] = {}
        self._frame_numbers: dict[Frames, int | None] = {(): None}
        self._builds: list[Build] = []
        self._times: defaultdict[Place, Sampled] = defaultdict(Sampled)
        for stack, sampled in evidence.samples.items():
            self._times[stack[0]] = self._times[stack[0]].plus(sampled)

    def code(self) -> Code | None:
        functions = [self._function(function, places) for function, places in self._hottest()]
        calls = list(self._calls())
        if not functions and not calls:
            return None
        names = demangle.demangled({name for name, _, _ in self._source_functions})
        return Code(
            source_functions=[
                SourceFunction(name=names.get(name, name), file=file, is_own=is_own)
                for name, file, is_own in self._source_functions
            ],
            frames=[InlineFrame(function=at, line=line, caller=caller) for at, line, caller in self._frames],
            builds=self._builds,
            functions=functions,
            calls=calls,
        )

    def _hottest(self) -> Iterator[tuple[Scope, list[Place]]]:
        counts, times, functions = self._evidence.counts, self._times, self._evidence.functions
        places = [
            *counts,
            *(at for at in times if at not in counts and self._symbols.function(*at) in functions),
        ]
        if len(places) > _FEW_INSTRUCTIONS:
            executions = {at: counts.get(at, {}).get(quantities.INSTRUCTIONS, 0) for at in places}
            least = _RARE_SHARE * sum(executions.values())
            places.sort(key=lambda at: (at in times, executions[at]))
            rare = sum(at not in times and executions[at] < least for at in places)
            del places[: min(rare, len(places) - _FEW_INSTRUCTIONS)]
        offsets: defaultdict[str, list[int]] = defaultdict(list)
        for path, offset in sorted(places[-_MOST_INSTRUCTIONS:]):
            offsets[path].append(offset)
        found: defaultdict[Scope, list[Place]] = defaultdict(list)
        for path, own in offsets.items():
            start = 0
            for function, count in self._symbols.functions(path, own):
                found[function] += [Place(path, each) for each in own[start : start + count]]
                start += count
        return iter(found.items())

    def _function(self, function: Scope, places: list[Place]) -> FunctionCode:
        binary = self._symbols.binary(places[0].path)
        addresses = [binary.table.address_of(each.offset) or 0 for each in places]
        code = [binary.image[offset : offset + work.LONGEST_INSTRUCTION_BYTES] for _, offset in places]
        listing, extensions = self._architecture.listed(zip(addresses, code, strict=True))
        texts = [text for _, text in listing]
        chains = [binary.lines.known_frames(each) if binary.lines else () for each in addresses]
        unit = next((each[0].routine.unit for each in chains if each), None)
        if (
            build := builds.of_function(unit, function.name, binary.code.compilers, texts)
        ) not in self._builds:
            self._builds.append(build)
        loops = [self._loop_name(each) for each in places]
        loop_numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, loops)))}
        figures = self._columns(function, places)
        return FunctionCode(
            function=_key(function),
            build=self._builds.index(build),
            extensions=extensions,
            addresses=addresses,
            encodings=[each[:length].hex() for each, (length, _) in zip(code, listing, strict=True)],
            texts=texts,
            frames=[self._frame(binary.path, function, each) for each in chains],
            loops=[loop_numbers.get(each or "") for each in loops],
            loop_names=list(loop_numbers),
            figures=figures,
            origins={quantity: _origin(quantity) for quantity in figures},
        )

    def _columns(self, function: Scope, places: list[Place]) -> dict[str, list[float]]:
        columns: defaultdict[str, list[float]] = defaultdict(lambda: [0] * len(places))
        for index, place in enumerate(places):
            for quantity, amount in self._evidence.counts.get(place, {}).items():
                columns[quantity][index] = amount
        whole = self._evidence.totals.get(function, {}) if columns else {}
        # A function's own figure tells whether a quantity is known, and has corrections that need its size.
        found = {quantity: column for quantity, column in columns.items() if quantity in whole}
        found.pop(quantities.ACCESSES, None)
        for total in filter(whole.__contains__, _TOTALS):
            parts = [column for quantity, column in found.items() if quantity.startswith(f"{total}.")]
            found[total] = list(map(sum, zip(*parts, strict=True))) if parts else [0] * len(places)
        for quantity in filter(_is_traffic, whole):
            column = columns[quantity]
            if (counted := sum(column)) or not whole[quantity]:
                found[quantity] = [each and round(each * whole[quantity] / counted) for each in column]
        if self._times:
            times = [self._times.get(each) for each in places]
            found[quantities.SECONDS] = [_rounded(each.seconds) if each else 0 for each in times]
            found[quantities.SAMPLES] = [each.samples if each else 0 for each in times]
        return found

    def _loop_name(self, place: Place) -> str | None:
        scope = self._evidence.loops.scopes.get(place) if self._evidence.loops else None
        return self._evidence.names.get(scope) if scope and scope.kind == "loop" else None

    def _frame(self, path: str, function: Scope, chain: "Frames") -> int | None:
        if chain not in self._frame_numbers:
            frame, caller = chain[-1], self._frame(path, function, chain[:-1])
            name = frame.function or self._evidence.names.get(function, function.name)
            source = name, frame.file, self._symbols.binary(path).is_own_frame(frame)
            key = self._source_functions.setdefault(source, len(self._source_functions)), frame.line, caller
            self._frame_numbers[chain] = self._frames.setdefault(key, len(self._frames))
        return self._frame_numbers[chain]

    def _calls(self) -> Iterator[LibraryCall]:
        function, samples = self._symbols.function, Counter[Scope]()
        for place, sampled in self._times.items():
            samples[function(*place)] += sampled.samples
        least = _CALLED_SHARE * samples.total()
        found: defaultdict[tuple[Scope, Scope, Place], Sampled] = defaultdict(Sampled)
        own: dict[Place, bool] = {}
        for stack, sampled in self._evidence.samples.items():
            for depth, place in enumerate(stack if samples[function(*stack[0])] >= least else ()):
                if place not in own:
                    own[place] = self._is_own(place)
                if own[place]:
                    if depth:
                        key = function(*stack[0]), function(*stack[depth - 1]), place
                        found[key] = found[key].plus(sampled)
                    break
        longest = sorted(found.items(), key=lambda each: -each[1].seconds)
        return (self._call(*key, sampled) for key, sampled in longest[:_MOST_CALLS])

    def _is_own(self, place: Place) -> bool:
        """Code with no lines is a library's if the rest of its binary has them."""
        binary = self._symbols.binary(place.path)
        if not binary.is_own or self._symbols.function(*place).name == STUBS:
            return False
        if not binary.lines:
            return True
        chain = binary.lines.known_frames(binary.table.address_of(place.offset) or 0)
        start = chain or binary.lines.frames(self._symbols.function(*place).address or 0)
        return any(map(binary.is_own_frame, start))

    def _call(self, function: Scope, entry: Scope, place: Place, sampled: Sampled) -> LibraryCall:
        caller, address = self._symbols.function(*place), self._symbols.address(*place) or 0
        loops = self._evidence.loops
        return LibraryCall(
            function=_key(function),
            entry=_key(entry),
            caller=_key(caller),
            address=address,
            frame=self._frame(place.path, caller, self._symbols.frames(place.path, address)),
            loop_name=self._loop_name(place),
            seconds=_rounded(sampled.seconds),
            samples=sampled.samples,
            calls=loops.executions_up_to(place) if loops and address != caller.address else None,
        )


def combined(passes: Sequence[Mapping[tuple[Place, ...], Sampled]]) -> dict[tuple[Place, ...], Sampled]:
    """Of several timings: all their samples, and the mean of their seconds."""
    found: defaultdict[tuple[Place, ...], Sampled] = defaultdict(Sampled)
    for each in passes:
        for stack, (seconds, samples) in each.items():
            found[stack] = found[stack].plus(Sampled(seconds / len(passes), samples))
    return found


def at_calling_lines(scopes: list[Scope], code: Code) -> list[Scope]:
    """Shows the loops of a library's function at the user's line, if only one leads to them."""
    lines = {}
    for function in code.functions:
        seconds, samples = (sum(function.figures.get(each, ())) for each in _TIME)
        calling = code.seconds_by_calling_line(function.function)
        line = max(calling, key=calling.__getitem__, default=None)
        if line and samples >= _SOLE_CALLER_SAMPLES and calling[line] >= _SOLE_CALLER_SHARE * seconds:
            lines[function.function] = line
    own_files = {each.file for each in code.source_functions if each.is_own}

    def moved(scope: Scope) -> Scope:
        if scope.kind != "loop" or scope.source_file in own_files or not (line := lines.get(_key(scope))):
            return scope
        scope = replace(scope, library_file=scope.source_file, library_line=scope.source_line)
        return replace(scope, source_file=line.file, source_line=line.line)

    return list(map(moved, scopes)) if lines else scopes


def _key(function: Scope) -> FunctionKey:
    return FunctionKey(object_file=function.object_file, address=function.address)


def _is_traffic(quantity: str) -> bool:
    kind, *level = quantity.split(".")
    return kind == quantities.BYTES and len(level) == 1 and level != [L1]


def _origin(quantity: str) -> Origin:
    """Traffic is simulated for a whole block, and shared out by its accesses."""
    return "estimated" if quantity == quantities.SECONDS or _is_traffic(quantity) else "counted"


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.{_DIGITS}g}")
