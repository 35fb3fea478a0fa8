"""Scalar code, or vectors narrower than the CPU's."""

import math

from profroof.analysis.findings import remedies, vectors
from profroof.analysis.findings.cpu import dependency_chain
from profroof.analysis.findings.evidence import CodeEvidence
from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import (
    CLEAR,
    NEEDS_CPU_COUNTS,
    NO_BENCHMARK,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.findings.toolchain import Toolchain
from profroof.analysis.profile.calls import is_installed
from profroof.analysis.roofline import ceilings
from profroof.analysis.roofline.demand import ratio
from profroof.data import units
from profroof.data.machine import L1
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Trait

RULE = Rule("not-vectorized", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

_NARROW_BITS = 128
# Benchmarks repeat to about this.
_ALIKE = 1.05


class NarrowCode(Slowdown, frozen=True):
    scalar_share: float | None
    """Of its FLOPs, if it has any."""
    best_bits: int
    widest_bits: int

    def statement(self) -> Statement:
        evidence: dict[str, float] = {"vector_bits": self.best_bits}
        if self.scalar_share is not None and 2 * self.scalar_share <= 1:
            message = f"Its vectors have {_NARROW_BITS} bits, where this CPU has {self.widest_bits}."
            return Statement(message, "Compile with -march=native.", evidence)
        what = (
            f"{units.percent(self.scalar_share)} of its FLOPs"
            if self.scalar_share
            else "Its loads and stores"
        )
        remedy = (
            "Build with -O3 -march=native if you do not yet. With no trace, it is not known whether the loop"
            " allows"
            " vectors: -fopt-info-vec-missed, or clang's -Rpass-missed=loop-vectorize, tells what is in the"
            " way."
        )
        return Statement(f"{what} are scalar.", remedy, evidence)


@RULE.on(CodeEvidence)
def _check(code: CodeEvidence) -> Outcome:
    costs, widths = code.costs, code.costs.benchmarks.vector_widths
    narrow = sum(flops for kind, flops in costs.mix.flops.items() if kind.width_bits <= _NARROW_BITS)
    scalar = sum(flops for kind, flops in costs.mix.flops.items() if kind.width_bits < _NARROW_BITS)
    dense = costs.known(quantities.DENSE_BYTES)
    sparse = costs.known(quantities.STRIDED_BYTES) + costs.known(quantities.IRREGULAR_BYTES)
    if total := sum(costs.mix.flops.values()):
        is_narrow = 2 * narrow > total
    else:  # Without arithmetic, only a plain sweep is sure to fit vectors.
        is_narrow = 2 * dense > costs.traffic(L1) and (costs.mix.access_bits or math.inf) < _NARROW_BITS
    if not is_narrow or sparse > dense / 4:
        return CLEAR
    if not widths:
        return NO_BENCHMARK
    # Compilers vectorise innermost loops.
    if code.is_outer_loop or is_installed(costs.scope.location.object_file):
        return CLEAR
    options = {width: costs.with_mix(ceilings.widened(costs.mix, width)) for width in widths}
    width = next(each for each in widths if options[each].seconds <= _ALIKE * options[widths[-1]].seconds)
    saving = remedies.opportunity(code, options[width])
    return NarrowCode(ratio(scalar, total), width, widths[-1], saving=saving)


class VectorsFit(Slowdown, frozen=True):
    vector_bits: int
    widest_bits: int | None
    traits: frozenset[Trait]
    toolchain: Toolchain

    def statement(self) -> Statement:
        message = "It is scalar, and its iterations could run side by side."
        if self.vector_bits:
            widest = f", where this CPU has {self.widest_bits}" if self.widest_bits else ""
            message = f"Its vectors have {self.vector_bits} bits{widest}."
        return Statement(
            message + vectors.obstacle(self.traits, self.toolchain),
            vectors.remedy(self.traits, self.toolchain),
            {"vector_bits": self.widest_bits} if self.widest_bits else {},
        )


@RULE.on(ModelledCode)
def _of_model(code: ModelledCode) -> Outcome:
    # Where a reduction holds it up, that is the one finding.
    if vectors.gain(code) <= 1 or dependency_chain.is_cause(code):
        return CLEAR
    widest = (
        max((each.width_bits or 0 for each in code.machine.compute), default=None) if code.machine else None
    )
    bits = round(code.scope.values.get(quantities.VECTOR_BITS, 0))
    return VectorsFit(bits, widest, code.traits, code.toolchain, saving=vectors.saving(code, is_direct=False))
