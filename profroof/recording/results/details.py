"""Chooses the functions that get loops and source lines, and gives every scope its final name."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from profroof.data.names import shorter_forms
from profroof.data.run import STUBS, Measurement, Scope, quantities
from profroof.host.binary import demangle
from profroof.host.binary.symbols import Binary, Symbols
from profroof.recording.results.debug_info import is_nameless

# Reading a function's code and debug information takes time, and a program may run thousands.
_NOTABLE_SHARE = 0.01
_NOTABLE_SAMPLES, _NOTABLE_INSTRUCTIONS, _NOTABLE_FLOPS = 100, 1e8, 1e4
_MAX_OWN_FUNCTIONS = 200
# A function's instructions are kept from this share of the time, the instructions or the FLOPs.
_HOT_SHARE = 0.002
# Of all the functions that are not hot, and still get loops.
_COLD_BYTES = 16 << 10
# A library's function that is larger, and does no arithmetic, is an interpreter's dispatch or the like.
_LIBRARY_FUNCTION_BYTES = 16 << 10
# With less, a program is mostly its loading.
_LEAST_SAMPLES, _LEAST_INSTRUCTIONS = 20, 1e7
_LAMBDA = re.compile(r"::(\{lambda\(.*\)#\d+\}|\$_\d+)::operator\(\)(<.*>)?$")
_PARTS = ("loop", "outside_loops")


class Activity:
    """How busy each function was."""

    def __init__(self, scopes: Sequence[Scope], measurements: Sequence[Measurement]) -> None:
        self._scopes = scopes
        figures: dict[str, dict[int, float]] = {
            each: {} for each in (quantities.SAMPLES, quantities.FLOPS, quantities.INSTRUCTIONS)
        }
        for row in measurements:
            if row.quantity in figures:
                figures[row.quantity].setdefault(row.scope, row.value)
        self._was_sampled = bool(figures[quantities.SAMPLES])
        self._samples, self._flops, self._instructions = (
            {index: value for index, value in each.items() if scopes[index].kind == "function"}
            for each in figures.values()
        )

    def chosen(self) -> set[Scope]:
        """The busiest of the executables' own functions, and those in libraries that take a notable share."""
        scopes = self._scopes
        samples, flops, instructions = (
            {index: value for index, value in each.items() if _has_code(scopes[index])}
            for each in (self._samples, self._flops, self._instructions)
        )
        own = [index for index in instructions | samples if not scopes[index].is_in_library]
        own.sort(key=lambda index: (samples.get(index, 0), instructions.get(index, 0)), reverse=True)
        busy = (
            _notable(samples, _NOTABLE_SAMPLES)
            if self._was_sampled
            else _notable(instructions, _NOTABLE_INSTRUCTIONS)
        )
        return {scopes[each] for each in (*own[:_MAX_OWN_FUNCTIONS], *busy, *_notable(flops, _NOTABLE_FLOPS))}

    def hot(self) -> set[Scope]:
        figures = self._samples, self._flops, self._instructions
        return {self._scopes[index] for each in figures for index in _notable(each, 1, _HOT_SHARE)}

    def searched(self, chosen: set[Scope], symbols: Symbols) -> set[Scope]:
        """Those of the `chosen` whose loops are worth the time that it takes to find them."""
        hot, computing = self.hot(), {self._scopes[each] for each in _notable(self._flops, _NOTABLE_FLOPS)}
        found, cold_bytes = set(), 0
        for index in sorted(
            self._samples | self._instructions, key=lambda at: -self._instructions.get(at, 0)
        ):
            if (function := self._scopes[index]) in chosen:
                binary = symbols.binary(function.object_file or "")
                size = binary.table.size_bytes(function.address or 0)
                if function in hot:
                    if size <= _LIBRARY_FUNCTION_BYTES or function in computing or binary.is_own:
                        found.add(function)
                elif cold_bytes + size <= _COLD_BYTES:
                    cold_bytes += size
                    found.add(function)
        return found

    def shares(self) -> dict[Scope, float]:
        """Of the time or else of the instructions; none for a program that hardly ran."""
        for values, least in ((self._samples, _LEAST_SAMPLES), (self._instructions, _LEAST_INSTRUCTIONS)):
            if (whole := sum(values.values())) >= least:
                return {self._scopes[index]: value / whole for index, value in values.items() if value}
        return {}


def _has_code(scope: Scope) -> bool:
    return scope.address is not None and scope.name != STUBS


def _notable(values: dict[int, float], least: float, share: float = _NOTABLE_SHARE) -> list[int]:
    least = max(least, share * sum(values.values()))
    return [index for index, value in values.items() if value >= least]


def described(
    scopes: Sequence[Scope], functions: set[Scope], symbols: Symbols, fetched: Sequence[Binary] = ()
) -> list[Scope]:
    """With demangled names and parents, and with source lines for these functions. The `fetched` binaries
    have got their names since they were measured."""
    owners = {
        (each.object_file, each.address): at for at, each in enumerate(scopes) if each.kind == "function"
    }
    tables = {binary.path: binary.latest_table() for binary in fetched}

    def named(scope: Scope) -> str:
        owner = owners.get((scope.object_file, scope.address))
        if scope.object_file in tables and owner is not None and is_nameless(scopes[owner]):
            found = tables[scope.object_file].function_at(scope.address or 0)
            if found and found.name and scope.name.startswith(scopes[owner].name):
                return found.name + scope.name.removeprefix(scopes[owner].name)
        return scope.name

    raw = [named(scope) if tables else scope.name for scope in scopes]
    compiled = (name for name, each in zip(raw, scopes, strict=True) if each.kind in ("function", *_PARTS))
    names = demangle.demangled({name.partition(" ")[0] for name in compiled})

    def final(scope: Scope, name: str) -> Scope:
        if scope.kind not in ("function", *_PARTS):
            return scope
        owner = owners.get((scope.object_file, scope.address))
        is_placed = scope in functions if scope.kind == "function" else scope.kind == "outside_loops"
        if is_placed and (found := symbols.frames(scope.object_file or "", scope.address or 0)):
            scope = replace(scope, source_file=found[0].file, source_line=found[0].line)
        symbol, space, rest = name.partition(" ")
        name = (names.get(symbol) or demangle.external_name(symbol, scope.source_file)) + space + rest
        if scope.kind == "function":
            return scope if name == scope.name else replace(scope, name=name)
        if scope.kind == "outside_loops":
            name += " (outside loops)"
        elif scope.source_file:
            if lambda_part := _LAMBDA.search(name):
                name = shorter_forms(name[: lambda_part.start()])[0]
            name += f" {os.path.basename(scope.source_file)}:{scope.source_line}"
        return replace(scope, name=name, parent=owner)

    return list(map(final, scopes, raw))
