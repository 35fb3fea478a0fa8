"""Models a trace, and gives each hot loop and function the result as plain quantities."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from profroof.collectors.protocol import PROGRAM, Place, Row
from profroof.collectors.timemodel import cores, events, native, sharing, windows
from profroof.collectors.timemodel.native import Records
from profroof.collectors.timemodel.passes import Passes
from profroof.collectors.timemodel.program import Program
from profroof.collectors.timemodel.trace import Speed, Trace
from profroof.collectors.timemodel.windows import Figures
from profroof.data.machine import Machine
from profroof.data.run import Scope, quantities
from profroof.data.run.modelled import Part, Seen, Trait

# A scope is modelled if the windows hold so many of its instructions, and it has this share of the run.
_LEAST_INSTRUCTIONS, _LEAST_SHARE = 400, 0.002
# From this share, a loop's dependences are read.
_LEAST_READ_SHARE = 0.005
# A function is modelled if its modelled parts ran this share of its instructions and of its time.
_LEAST_COVERED = 0.65
# A block that the windows met rarely stands for at most so many times as much as the others of its scope.
_MOST_SCALE = 4
# What changes a scope's time by less than this share is left out of the run.
_NEGLIGIBLE = 0.005
# With a busy sibling, a probe issues at under this share of the core's rate. In fewer probes, it is chance.
_SHARED_RATE, _LEAST_SHARED = 0.75, 0.1
_USUAL_CLOCK_HZ = 3e9
_LEAST_TICKS = 4


class Totals(NamedTuple):
    """Of a scope, over the whole run."""

    instructions: float
    seconds: float = 0.0
    threads: int = 1


def rows(
    trace: Trace,
    inner: Mapping[Place, Scope],
    control: Mapping[Place, int],
    totals: Mapping[Scope, Totals],
    machines: Sequence[Machine],
) -> list[Row]:
    """`inner` has the scope of each instruction in a function with loops, and `control` its flags of
    Control."""
    if not trace.windows:
        return []
    model = _Model(trace, inner, control, totals, machines)
    found = [
        Row(scope, quantity, value, "modelled")
        for scope, own in model.with_functions().items()
        for quantity, value in own.items()
        if value > 0
    ]
    if trace.speed:
        found.append(Row(PROGRAM, quantities.CLOCK_HZ, trace.speed.clock_hz, "estimated"))
        found.append(Row(PROGRAM, quantities.SHARED_CORE_SHARE, model.shared_share, "estimated"))
    return found


def shared_share(speed: Speed | None, width: float) -> float:
    """Of the time, that in which another thread ran on the same core."""
    if speed is None:
        return 0.0
    share = float(np.mean(speed.issue_rates < _SHARED_RATE * max(width, np.quantile(speed.issue_rates, 0.9))))
    return share if share >= _LEAST_SHARED else 0.0


class _Model:
    def __init__(
        self,
        trace: Trace,
        inner: Mapping[Place, Scope],
        control: Mapping[Place, int],
        totals: Mapping[Scope, Totals],
        machines: Sequence[Machine],
    ) -> None:
        self._trace, self._inner, self._control, self._totals = trace, inner, control, totals
        self._machines = {each.threads or 1: each for each in machines if each.kind == "cpu"}
        self._alone = self._machines[min(self._machines)] if self._machines else None
        measured_hz = trace.speed.clock_hz if trace.speed else self._alone and cores.clock_hz(self._alone)
        self._clock_hz = measured_hz or _USUAL_CLOCK_HZ
        self._constants = cache(self._constants_for)
        self._core = cache(lambda threads: native.core(self._constants(threads), trace.caches))
        self.shared_share = shared_share(trace.speed, cores.of_this_cpu()["least_nops"])
        functions = [each for scope, each in totals.items() if scope.kind == "function"]
        self._whole = Totals(
            sum(each.instructions for each in functions), sum(each.seconds for each in functions)
        )

    def _constants_for(self, threads: int) -> cores.Constants:
        nearest = min(self._machines, key=lambda each: abs(each - threads), default=1)
        return cores.measured(cores.of_this_cpu(), self._alone, self._machines.get(nearest), self._clock_hz)

    def _scope_at(self, place: Place, function: Scope) -> Scope:
        return self._inner.get(place, function)

    def _of(self, scope: Scope) -> Totals:
        return self._totals.get(scope, Totals(0))

    def _share(self, scope: Scope) -> float:
        """A short run has few samples, so instructions count too."""
        own, whole = self._of(scope), self._whole
        by_work = own.instructions / max(whole.instructions, 1)
        return max(own.seconds / whole.seconds, by_work / 2) if whole.seconds else by_work

    def _program(self) -> Program | None:
        scopes: dict[Scope, int] = {}
        blocks = self._trace.blocks
        scope_of = [
            scopes.setdefault(self._scope_at(each.place, each.function), len(scopes)) for each in blocks
        ]
        chosen = windows.chosen(
            self._trace.windows, np.array(scope_of), np.array(list(map(self._share, scopes)))
        )
        return Program(chosen, blocks, self._scope_at, self._control, self._constants(1)) if chosen else None

    def _columns(self, program: Program, tally: events.Tally) -> Iterator[tuple[str, Figures]]:
        """Each quantity, for each of the program's scopes."""
        scope_of, size = program.scope_of, len(program.scopes)
        instructions = np.array([self._of(each).instructions for each in program.scopes])
        usual = (instructions / np.maximum(np.bincount(scope_of, tally.executions, size), 1))[scope_of]
        scales = np.minimum(program.executions / np.maximum(tally.executions, 1), _MOST_SCALE * usual)
        scales *= (instructions / np.maximum(np.bincount(scope_of, scales * tally.executions, size), 1))[
            scope_of
        ]

        def summed(amounts: Figures) -> Figures:
            return np.bincount(scope_of, amounts * scales, size).astype(float)

        def timed(cycles: Figures) -> Figures:
            return summed(cycles) / self._clock_hz

        def core_of(steps: Records) -> Records:
            return self._core(
                self._of(program.scopes[np.bincount(scope_of[steps["operation"]]).argmax()]).threads
            )

        passes = Passes(program, list(map(core_of, program.windows)), timed)
        least = _NEGLIGIBLE * passes.whole
        for part, seconds in passes.parts(self.shared_share):
            yield f"{quantities.MODELLED_SECONDS}.{part}", seconds
        widths = [rate.width_bits or 0 for rate in self._alone.compute] if self._alone else []
        for remedy, seconds in passes.remedies(
            min(max(widths, default=256) // 8, self._constants(1)["compiled_bytes"])
        ):
            saved = passes.whole - seconds
            yield f"{quantities.SAVED_SECONDS}.{remedy}", saved * (saved > least)
        for resource, cycles in tally.busy(self._constants(1)):
            yield f"{quantities.BUSY_SECONDS}.{resource}", timed(cycles)
        shared = sharing.shared_lines(self._trace.windows)
        for name, counts in tally.seen(shared, self._core(1)["cached_lines"][0][0]):
            yield f"{quantities.SEEN}.{name}", summed(counts).round()

    def _smallest_scopes(self) -> dict[Scope, Counter[str]]:
        found: defaultdict[Scope, Counter[str]] = defaultdict(Counter)
        if program := self._program():
            program.read_loops(lambda scope: self._share(scope) >= _LEAST_READ_SHARE)
            tally = events.Tally(program)
            columns = {name: each.tolist() for name, each in self._columns(program, tally)}
            seen = np.bincount(program.scope_of, tally.executions, len(program.scopes))
            for index, scope in enumerate(program.scopes):
                if seen[index] >= _LEAST_INSTRUCTIONS and self._of(scope).instructions:
                    found[scope].update({name: each[index] for name, each in columns.items()})
                    traits = [Trait.KNOWN, *program.shapes[index].traits] if index in program.shapes else []
                    own = int(self._of(scope).instructions)
                    found[scope].update({f"{quantities.LOOP_TRAIT}.{each}": own for each in traits})
        for scope, share in self._subnormal_shares():
            if scope in found:
                found[scope][f"{quantities.SEEN}.{Seen.SUBNORMAL}"] = round(
                    share * self._of(scope).instructions
                )
        for scope, seconds in self._of_strings():
            found[scope].update(seconds)
        return found

    def _subnormal_shares(self) -> Iterator[tuple[Scope, float]]:
        ticks: defaultdict[Scope, list[bool]] = defaultdict(list)
        for operands, count in Counter(self._trace.operands).items():
            block = self._trace.blocks[operands.block]
            ticks[self._scope_at(block.place, block.function)] += [
                events.is_subnormal(operands, self._trace.blocks)
            ] * count
        return ((scope, sum(each) / len(each)) for scope, each in ticks.items() if sum(each) >= _LEAST_TICKS)

    def _of_strings(self) -> Iterator[tuple[Scope, dict[str, float]]]:
        for string in self._trace.strings:
            scope = self._scope_at(string.place, string.function)
            constants = self._constants(self._of(scope).threads)
            moving = string.read_lines * constants["read"] + string.written_lines * constants["write"]
            cycles = dict(zip((Part.L2, Part.L3, Part.DRAM), moving.tolist(), strict=True))
            cycles[Part.CORE] = max(string.size_bytes / constants["string_bytes"] - moving.sum(), 0)
            yield (
                scope,
                {
                    f"{quantities.MODELLED_SECONDS}.{part}": each / self._clock_hz
                    for part, each in cycles.items()
                },
            )

    def with_functions(self) -> dict[Scope, Mapping[str, float]]:
        smallest = self._smallest_scopes()
        found: dict[Scope, Mapping[str, float]] = dict(smallest)
        by_place = {
            (each.object_file, each.address): each for each in self._totals if each.kind == "function"
        }
        members: defaultdict[Scope, list[Scope]] = defaultdict(list)
        for scope in smallest:
            if scope.kind != "function" and (function := by_place.get((scope.object_file, scope.address))):
                members[function].append(scope)
        for function, scopes in members.items():
            whole, parts = self._of(function), list(map(self._of, scopes))
            covered = sum(each.instructions for each in parts) / max(whole.instructions, 1)
            if (
                covered >= _LEAST_COVERED
                and sum(each.seconds for each in parts) >= _LEAST_COVERED * whole.seconds
            ):
                sums = sum((smallest[each] for each in scopes), Counter[str]())
                found[function] = {name: value / min(covered, 1) for name, value in sums.items()}
        return {scope: own for scope, own in found.items() if self._share(scope) >= _LEAST_SHARE}
