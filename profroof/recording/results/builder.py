"""Gathers the results of passes into a Run."""

import platform
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from profroof.collectors.protocol import PROGRAM, Detail, PassResult, Reading, Row
from profroof.data.machine import Machine
from profroof.data.options import RecordOptions
from profroof.data.run import FORMAT_VERSION, Measurement, Pass, Provenance, Run, Scope, quantities
from profroof.data.run.code import Code
from profroof.data.version import VERSION
from profroof.host.binary.symbols import Symbols, as_text
from profroof.host.topology import Topology
from profroof.recording import stopping
from profroof.recording.results import details, excerpts, hot_code
from profroof.recording.results.debug_info import DebugInformation

if TYPE_CHECKING:
    from profroof.collectors.loops.finder import Loops
    from profroof.collectors.timemodel.trace import Trace

_TOTALS = quantities.INSTRUCTIONS, quantities.SECONDS, quantities.THREADS


class RunBuilder:
    def __init__(
        self, command: Sequence[str], topology: Topology, symbols: Symbols, options: RecordOptions
    ) -> None:
        self._options = options
        self._command = [as_text(word) for word in command]
        self._symbols = symbols
        self._provenance = Provenance(
            profroof_version=VERSION,
            created=datetime.now(UTC),
            cpu=topology.cpu_name,
            available_cpus=len(topology.cpus),
            system=f"{platform.system()} {platform.release()} {platform.machine()}",
        )
        self._scopes: dict[Scope, int] = {}
        self._details: dict[int, Detail] = {}
        self._traces: dict[int, Trace] = {}
        self.passes: list[Pass] = []
        self.measurements: list[Measurement] = []
        self.machines: list[Machine] = []
        self.problems: list[str] = []

    def add(self, collector: str, result: PassResult) -> None:
        if collector != "ncu":
            self._scopes.setdefault(PROGRAM, len(self._scopes))
        self.measurements += _measurements(result.rows, len(self.passes), self._scopes)
        if result.detail:
            self._details[len(self.passes)] = result.detail
        if result.trace and result.trace.windows:
            self._traces[len(self.passes)] = result.trace
        outcome = result.outcome
        result.notes += stopping.notes(self._options, result.rows) if not self.passes else []
        problems = result.problems + ([outcome.problem] if outcome.problem else [])
        self.passes.append(
            Pass(
                collector=collector,
                settings=result.settings,
                exit_status=outcome.exit_status,
                wall_seconds=outcome.wall_seconds,
                complete=not problems,
                problems=problems,
                known_misses=result.known_misses,
                notes=result.notes,
            )
        )
        if result.beside:
            result.beside.settings["beside"] = collector
            self.add("perf", replace(result.beside, outcome=outcome))

    @property
    def scopes(self) -> list[Scope]:
        return list(self._scopes)

    def _add_loops(self, functions: set[Scope]) -> "tuple[int, Loops] | None":
        """They are those that the first counting pass ran; a complete one, if there is any."""
        if not functions:
            return None
        from profroof.collectors.isa import work
        from profroof.collectors.loops.finder import Loops

        order = sorted(self._details, key=lambda index: not self.passes[index].complete)
        found = ((index, self._details[index].stretches(functions)) for index in order)
        first, stretches = next((each for each in found if each[1]), (0, []))
        if not stretches or not (architecture := work.architecture(platform.machine())):
            return None
        loops = Loops(self._symbols, architecture, stretches)
        self.measurements += _measurements(loops.rows(), first, self._scopes)
        for index, detail in self._details.items():
            self.measurements += _measurements(detail.loop_rows(functions, loops), index, self._scopes)
        return first, loops

    def _add_model(self, index: int, loops: "Loops") -> None:
        from profroof.collectors.timemodel import rows

        scopes, figures = self.scopes, defaultdict[int, dict[str, float]](dict)
        for row in self.measurements:
            is_wanted = row.pass_index == index or row.quantity != quantities.INSTRUCTIONS
            if row.quantity in _TOTALS and row.thread is row.callee is None and is_wanted:
                figures[row.scope].setdefault(row.quantity, row.value)
        totals = {
            scopes[scope]: rows.Totals(instructions, seconds, max(round(threads), 1))
            for scope, own in figures.items()
            for instructions, seconds, threads in [[own.get(each, 0.0) for each in _TOTALS]]
        }
        found = rows.rows(self._traces[index], loops.scopes, loops.control, totals, self.machines)
        self.measurements += _measurements(found, index, self._scopes)

    def _code(self, hot: set[Scope], counted: "tuple[int, Loops] | None", final: list[Scope]) -> Code | None:
        first, loops = counted or (None, None)
        totals: dict[int, dict[str, float]] = {self._scopes[each]: {} for each in hot}
        for row in self.measurements:
            if row.scope in totals and row.pass_index == first and row.thread is row.callee is None:
                totals[row.scope][row.quantity] = row.value
        timings = {
            index: stacks for index, each in self._details.items() if (stacks := each.sampled_stacks())
        }
        whole = [stacks for index, stacks in timings.items() if self.passes[index].complete]
        evidence = hot_code.Evidence(
            functions=hot,
            counts=self._details[counted[0]].instruction_counts(hot, counted[1]) if counted else {},
            totals={each: totals[self._scopes[each]] for each in hot},
            samples=hot_code.combined(whole or list(timings.values())),
            loops=loops,
            names={scope: final[index].name for scope, index in self._scopes.items()},
        )
        return hot_code.kept(evidence, self._symbols)

    def finish(self, *, is_rank: bool = False) -> Run:
        """A rank's loops keep the lines of their code, by which they are merged with the other ranks'."""
        activity = details.Activity(self.scopes, self.measurements)
        debug = DebugInformation(activity.shares(), self._symbols)
        debug.fetch()
        chosen = activity.chosen()
        functions = activity.searched(chosen, self._symbols)
        counted = self._add_loops(functions)
        if counted and counted[0] in self._traces:
            self._add_model(*counted)
        scopes = details.described(self.scopes, chosen, self._symbols, debug.fetched)
        code = self._code(functions & activity.hot(), counted, scopes) if chosen else None
        scopes = hot_code.at_calling_lines(scopes, code) if code and not is_rank else scopes
        first = self.passes[0]
        self.passes[0] = replace(first, notes=list(dict.fromkeys(first.notes + debug.notes())))
        return self._run(scopes, self.problems, code)

    def so_far(self, problem: str) -> Run:
        """With no loops and no source lines."""
        return self._run(details.described(self.scopes, set(), self._symbols), [*self.problems, problem])

    def _run(self, scopes: list[Scope], problems: list[str], code: Code | None = None) -> Run:
        run = Run(
            format="profroof-run",
            version=FORMAT_VERSION,
            command=self._command,
            provenance=self._provenance,
            exit_status=self.passes[0].exit_status,
            region=self._options.region and as_text(self._options.region),
            problems=problems,
            machines=self.machines,
            passes=self.passes,
            scopes=_linked(scopes),
            measurements=self.measurements,
            code=code,
        )
        return excerpts.attached(run, with_source=self._options.with_source)


def imported_run(collector: str, reading: Reading, path: Path) -> Run:
    """Nothing of this computer goes into it, since the file may come from any other."""
    scopes = {PROGRAM: 0} if any(row.scope == PROGRAM for row in reading.rows) else {}
    measurements = _measurements(reading.rows, 0, scopes)
    only_pass = Pass(
        collector=collector,
        settings=reading.settings | {"imported_from": as_text(path.name)},
        exit_status=reading.exit_status,
        complete=not reading.problems,
        problems=reading.problems,
        known_misses=reading.known_misses,
        notes=reading.notes,
    )
    return Run(
        format="profroof-run",
        version=FORMAT_VERSION,
        command=[word for word in reading.command if word.strip()] or [as_text(path.name)],
        provenance=Provenance(profroof_version=VERSION, created=datetime.now(UTC)),
        exit_status=reading.exit_status,
        machines=[],
        passes=[only_pass],
        scopes=_linked(list(scopes)),
        measurements=measurements,
    )


def _measurements(rows: Iterable[Row], pass_index: int, scopes: dict[Scope, int]) -> list[Measurement]:
    """Numbers any scope that is new."""
    return [
        Measurement(
            pass_index=pass_index,
            scope=number,
            quantity=row.quantity,
            value=float(row.value),
            origin=row.origin,
            error=row.error,
            process=row.process,
            thread=row.thread,
            callee=scopes.setdefault(row.callee, len(scopes)) if row.callee else None,
        )
        for scope, own in groupby(rows, attrgetter("scope"))
        for number in [scopes.setdefault(scope, len(scopes))]
        for row in own
    ]


def _linked(scopes: list[Scope]) -> list[Scope]:
    """Where there is a program, it comes first and is the parent of all that have no other."""
    if scopes[:1] != [PROGRAM]:
        return scopes
    return [PROGRAM, *(replace(scope, parent=scope.parent or 0) for scope in scopes[1:])]
