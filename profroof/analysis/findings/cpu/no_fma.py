"""Multiplies and adds that could be fused."""

from msgspec.structs import replace

from profroof.analysis.findings import remedies
from profroof.analysis.findings.evidence import CodeEvidence
from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import (
    CLEAR,
    LEAST_GAIN,
    NEEDS_CPU_COUNTS,
    NO_BENCHMARK,
    Outcome,
    Rule,
    Saving,
    Slowdown,
    Statement,
)
from profroof.analysis.findings.toolchain import ROUNDING
from profroof.analysis.roofline import ceilings
from profroof.analysis.roofline.demand import Demand
from profroof.data import units
from profroof.data.results.assessment import COMPUTE
from profroof.data.results.findings import Cause
from profroof.data.run.modelled import Remedy, Resource

RULE = Rule("no-fma", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# Of the FLOPs: those that could pair up, and those that show that the compiler already fuses what it can.
_LEAST_FUSABLE_SHARE, _MOST_FUSED_SHARE = 0.5, 0.01
# Of the time of the pairs, where arithmetic is busy for the second share of it. Separate adders and
# multipliers could match FMA, but are never all busy.
_LEAST_SAVED, _LEAST_BUSY_SHARE = 0.35, 0.8


class UnfusedPairs(Slowdown, frozen=True):
    fusable_flops: float
    share: float
    build: str = "Compile with -march=native and -ffp-contract=fast"

    def statement(self) -> Statement:
        return Statement(
            f"{units.percent(self.share)} of its FLOPs are multiplies and adds that may pair up, and none is"
            " fused.",
            f"{self.build}. {ROUNDING}",
            {"fusable_flops": self.fusable_flops},
        )


@RULE.on(CodeEvidence, order=60)
def _check(code: CodeEvidence) -> Outcome:
    """Where adders and multipliers are separate, the pipes gain little; but FMA also halves the
    instructions."""
    costs = code.costs
    flops = costs.scope.flops_by("operation")
    fusable, total = _fusable(flops), sum(flops.values())
    if not fusable:
        return CLEAR
    kind = max(costs.mix.flops, key=costs.mix.flops.__getitem__)
    rates = costs.benchmarks.mixes(kind.precision, kind.width_bits)
    if "fma" not in rates:  # With other benchmarks there, the CPU has no FMA.
        return CLEAR if rates else NO_BENCHMARK
    after = costs.with_flops(ceilings.fused(costs.mix.flops))
    demand = after.demand
    if not (flops.get("div") or flops.get("sqrt")):
        fastest = min(total / max(each.best for each in rates.values()), after.seconds_at(COMPUTE))
        demand = Demand(demand.parts | {COMPUTE: fastest, "divider": 0.0})
    saved, most = costs.demand.saving(demand, code.seconds), remedies.saving(code, after).most_seconds
    return UnfusedPairs(
        fusable, fusable / total, saving=Saving(saved, most, is_direct=False, is_promised=False)
    )


def _fusable(flops: dict[str, float]) -> float:
    """Takes them by operation. 0 unless many are."""
    fusable, total = 2 * min(flops.get("add", 0.0), flops.get("mul", 0.0)), sum(flops.values())
    return fusable * (
        fusable > _LEAST_FUSABLE_SHARE * total and flops.get("fma", 0.0) <= _MOST_FUSED_SHARE * total
    )


@RULE.on(ModelledCode, order=60)
def _of_model(code: ModelledCode) -> Outcome:
    flops, build = code.scope.flops_by("operation"), code.toolchain.for_fma()
    has_fma = code.machine and any(each.mix == "fma" for each in code.machine.compute)
    if not (_fusable(flops) and build and has_fma) or code.toolchain.is_installed:
        return CLEAR
    share = _fusable(flops) / sum(flops.values())
    busy = code.busy_share(Resource.ARITHMETIC)
    least = 1 / (1 - _LEAST_SAVED * share * busy) if busy >= _LEAST_BUSY_SHARE else 1.0
    saving = code.saving(max(code.gain(Remedy.FUSED), least), is_direct=False)
    saving = replace(saving, is_by_flags=True, is_promised=code.gain(Remedy.FUSED) >= LEAST_GAIN)
    return UnfusedPairs(_fusable(flops), share, build, saving=saving)
