"""A loop that waits for loads which no prefetcher foresees."""

from profroof.analysis.findings import remedies, walks
from profroof.analysis.findings.evidence import CodeEvidence, UnreadCode
from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import (
    CLEAR,
    LEAST_GAIN,
    NEEDS_CPU_COUNTS,
    UNREAD,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.roofline.costs import CHAIN
from profroof.data import units
from profroof.data.machine import L1
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Part, Remedy, Seen

RULE = Rule("latency-bound", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# A prefetch must be so many iterations ahead, and so needs a loop of twice as many.
_PREFETCH_DISTANCE = 16
# Following several chains at once gains about this much, where no array can take their place.
_INTERLEAVED_CHAINS = 3.0
# Of the model's gain by prefetching, the power that comes: a prefetch needs its address sooner than the
# model's.
_PREFETCH_POWER = 0.8
# Where neither remedy pays in the model, the wait must take this share of its time.
_LEAST_COST = 0.5


class PointerChase(remedies.Stall, frozen=True):
    loads: float
    level: str
    missing_share: float
    seconds_per_load: float | None

    def statement(self) -> Statement:
        where = f", and {units.percent(self.missing_share)} of them go to {self.level}" * (self.level != L1)
        count, evidence = units.with_prefix(self.loads, "").strip(), {"dependent_loads": self.loads}
        message = f"Each of {count} loads needs the one before it for its address{where}."
        if self.seconds_per_load is not None:
            message += f" One takes {units.with_prefix(self.seconds_per_load, 's')}."
            evidence["seconds_per_load"] = self.seconds_per_load
        remedy = "Keep the data in an array and walk it in order, or follow several chains at once."
        return Statement(message, remedy, evidence)


class Scatter(remedies.Stall, frozen=True):
    irregular_bytes: float
    level: str
    fetched_bytes: float
    l1_bytes: float

    def statement(self) -> Statement:
        fetched, used = (units.with_prefix(each, "B") for each in (self.fetched_bytes, self.l1_bytes))
        return Statement(
            "Its addresses come from loads or have no stride, so no prefetcher foresees them. It fetches"
            f" {fetched} from {self.level} for {used} of loads and stores.",
            "Sort the indices or the data so that neighbours share lines; or else prefetch some 16 iterations"
            " ahead.",
            {"irregular_bytes": self.irregular_bytes, "fetched_bytes": self.fetched_bytes},
        )


@RULE.on(CodeEvidence, order=10)
def _check(code: CodeEvidence) -> Outcome:
    costs = code.costs
    if loads := costs.known(quantities.CHASED_LOADS):
        return _chase(code, loads)
    if packed := remedies.packed_scatter(costs):
        level = packed.spared_levels[-1]
        saving = remedies.of_stall(code, packed.after, level)
        return Scatter(packed.used_bytes, level, costs.fetched(level), costs.traffic(L1), saving=saving)
    # Scattered accesses waste lines as a stride does.
    return UNREAD if not costs.code and remedies.packed_stride(costs) else CLEAR


def _chase(code: CodeEvidence, loads: float) -> PointerChase:
    costs = code.costs
    lines = {level: costs.fetched(level) / remedies.LINE_BYTES / loads for level in costs.outer_levels}
    level = next((each for each in reversed(lines) if lines[each] > remedies.LEAST_MISSES), L1)
    used = costs.known(quantities.IRREGULAR_BYTES) + costs.known(quantities.DENSE_BYTES)
    packed = costs.with_traffic({each: used / (costs.fetched(each) or 1) for each in costs.outer_levels})
    seconds = code.seconds * (costs.scope.threads or 1) / loads if code.is_timed else None
    saving = remedies.of_stall(code, packed.without(*CHAIN), level)
    return PointerChase(loads, level, min(lines.get(level, 0.0), 1), seconds, saving=saving)


@RULE.on(UnreadCode)
def _unread(code: UnreadCode) -> Outcome | None:
    return None if code.is_fast else UNREAD


class ModelledScatter(Slowdown, frozen=True):
    misses: float
    level: str
    share: float
    prefetch: str | None
    """The intrinsic, if prefetching is the remedy."""
    is_loop: bool

    def statement(self) -> Statement:
        remedy = "Sort the indices or the data, so that neighbours share lines."
        if self.prefetch:
            steps = "iterations" if self.is_loop else "calls"
            remedy = (
                f"Prefetch some {_PREFETCH_DISTANCE} {steps} ahead with {self.prefetch}. Or s{remedy[1:]}"
            )
        return Statement(
            f"No prefetcher foresees {units.with_prefix(self.misses, '').strip()} of its accesses, which go"
            f" as far as"
            f" {self.level}. Waiting for them takes {units.percent(self.share)} of its time.",
            remedy,
            {"scattered_misses": self.misses},
        )


def _runs_long(code: ModelledCode) -> bool:
    """A loop that calls a function with a loop seems to begin anew each time."""
    scope, least = code.scope, 2 * _PREFETCH_DISTANCE
    counted = scope.values.get(quantities.ITERATIONS, 0.0) / scope.calls if scope.calls else None
    return scope.kind != "loop" or (counted or code.trips or 0) >= least


@RULE.on(ModelledCode, order=10)
def _of_model(code: ModelledCode) -> Outcome:
    level, stalled = walks.level(code), walks.memory_share(code)
    if code.toolchain.is_installed:
        return CLEAR
    if walks.chases(code):
        loads = code.seen(Seen.CHASED_LOADS)
        if not loads or stalled + code.share(Part.DEPENDENCIES) < 2 * walks.LEAST_MEMORY_SHARE:
            return CLEAR
        missing = min(code.scope.level_bytes[level].fetched / remedies.LINE_BYTES / loads, 1.0)
        each = code.seconds * (code.scope.threads or 1) / loads if code.is_timed else None
        packed = code.gain(Remedy.PACKED)
        gain = (
            packed
            if level != L1 and code.share(Part.DEPENDENCIES) < walks.LEAST_MEMORY_SHARE
            else min(packed, _INTERLEAVED_CHAINS)
        )
        return PointerChase(loads, level, missing, each, saving=code.saving(gain, moves_less=True))
    misses = code.seen(Seen.SCATTERED_MISSES)
    if (
        not misses
        or walks.strides(code)
        or stalled < 2 * walks.LEAST_MEMORY_SHARE
        or walks.only_conflicts(code)
    ):
        return CLEAR
    prefetched = code.gain(Remedy.PREFETCHED) ** _PREFETCH_POWER
    prefetch = code.toolchain.prefetch if prefetched >= LEAST_GAIN and _runs_long(code) else None
    gain, waiting = prefetched if prefetch else code.gain(Remedy.PACKED), code.share(Part.MEMORY_LATENCY)
    is_only_cost = gain < LEAST_GAIN and waiting >= _LEAST_COST
    saving = code.unpromised(waiting) if is_only_cost else code.saving(gain, moves_less=True)
    return ModelledScatter(misses, level, stalled, prefetch, code.scope.kind == "loop", saving=saving)
