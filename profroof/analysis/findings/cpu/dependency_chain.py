"""A loop-carried dependency."""

import math
from typing import Literal

from msgspec.structs import replace

from profroof.analysis.findings import remedies, vectors, walks
from profroof.analysis.findings.cpu import strided_access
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
from profroof.analysis.findings.toolchain import ROUNDING, Toolchain
from profroof.analysis.roofline.costs import CHAIN
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Part, Remedy, Trait

RULE = Rule("dependency-chain", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# Of the model's time.
_LEAST_DEPENDENT_SHARE = 0.2
# Interleaving by hand keeps about so many chains going.
_INTERLEAVED_CHAINS = 3.0
# In a loop of fewer trips, joining partial results costs what they save.
_LEAST_SUMMED = 8
_RECURRENCES = {Trait.RECURRENCE, Trait.REDUCTION, Trait.SUM_IN_MEMORY}


class Chain(Slowdown, frozen=True):
    """As the loop's code shows it, with no trace."""

    chain_seconds: float
    share: float
    is_timed: bool

    def statement(self) -> Statement:
        share = remedies.of_time(self.share, is_timed=self.is_timed)
        return Statement(
            f"Each iteration waits for a result of the one before. That chain alone takes {share}.",
            "Keep several accumulators, or interleave independent recurrences. For a sum, -ffast-math or"
            " `#pragma omp simd reduction` lets the compiler begin.",
            {"chain_seconds": self.chain_seconds},
        )


@RULE.on(CodeEvidence, order=20)
def _check(code: CodeEvidence) -> Outcome:
    costs = code.costs
    share = costs.chain_seconds / code.seconds
    if share < remedies.LEAST_CHAIN_SHARE or costs.known(quantities.CHASED_LOADS):
        return CLEAR
    saving = remedies.saving(code, costs.without(*CHAIN))
    return Chain(costs.chain_seconds, min(share, 1), code.is_timed, saving=saving)


@RULE.on(UnreadCode)
def _unread(code: UnreadCode) -> Outcome | None:
    return None if code.is_fast else UNREAD


class ModelledChain(Slowdown, frozen=True):
    share: float
    traits: frozenset[Trait]
    way_out: Literal["vectors", "regrouping", "interleaving"]
    toolchain: Toolchain

    def statement(self) -> Statement:
        is_sum = Trait.RECURRENCE not in self.traits
        message = (
            f"Each iteration waits for {'the running result' if is_sum else 'a result'} of the one before,"
            f" which"
            f" takes {units.percent(self.share)} of its time."
        )
        if self.way_out == "vectors":
            message += vectors.obstacle(self.traits, self.toolchain)
            remedy = vectors.remedy(self.traits, self.toolchain)
        elif self.way_out == "regrouping":
            flag = f" {self.toolchain.fast_math} may do that." if self.toolchain.fast_math else ""
            how = "sum the other terms first, and multiply in place of dividing"
            remedy = f"Shorten the chain: {how}.{flag} {ROUNDING}"
        elif Trait.COLLISIONS in self.traits:
            message += " Near iterations update the same element."
            remedy = "Keep several copies of that array, update them in turn, and add them up at the end."
        elif is_sum:
            remedy = f"Keep several partial results in local variables, and join them at the end. {ROUNDING}"
        else:
            remedy = "If it has independent rows or items, work on a few at once."
        return Statement(message, remedy, {"dependent_share": self.share})


def is_cause(code: ModelledCode) -> bool:
    share = min(
        walks.saved_share(code.gain(Remedy.UNCHAINED)),
        code.share(Part.DEPENDENCIES, Part.DIVIDER, Part.CALLS, Part.MEMORY_LATENCY),
    )
    return bool(code.traits & _RECURRENCES) and not walks.chases(code) and share >= _LEAST_DEPENDENT_SHARE


@RULE.on(ModelledCode, order=20)
def _of_model(code: ModelledCode) -> Outcome:
    if code.toolchain.is_installed or not is_cause(code):
        return CLEAR
    unchained, regrouped = code.gain(Remedy.UNCHAINED), code.gain(Remedy.REGROUPED)
    share, is_direct = walks.saved_share(unchained), not strided_access.is_cause(code)
    if vectors.gain(code) >= LEAST_GAIN:
        saving = vectors.saving(code, is_direct=is_direct)
        return ModelledChain(share, code.traits, "vectors", code.toolchain, saving=saving)
    needs_rows = Trait.RECURRENCE in code.traits and Trait.COLLISIONS not in code.traits
    if needs_rows and regrouped >= LEAST_GAIN:
        saving = replace(
            code.saving(regrouped, is_direct=is_direct), is_by_flags=bool(code.toolchain.fast_math)
        )
        return ModelledChain(share, code.traits, "regrouping", code.toolchain, saving=saving)
    if not needs_rows and (code.trips or math.inf) < _LEAST_SUMMED:
        return CLEAR
    saving = code.saving(min(unchained, _INTERLEAVED_CHAINS), is_direct=is_direct)
    saving = replace(saving, is_promised=not needs_rows or _has_rows(code))
    return ModelledChain(share, code.traits, "interleaving", code.toolchain, saving=saving)


def _has_rows(code: ModelledCode) -> bool:
    """A recurrence that only ever goes over the same elements has nothing to be interleaved with. Where the
    data decides when each ends, they do not keep in step."""
    values, moved = code.scope.values, walks.regular_bytes(code.scope)
    is_whole = (
        moved and moved >= values.get(quantities.FOOTPRINT_BYTES, math.inf) * (code.scope.calls or 1) / 2
    )
    return not (is_whole or code.traits & {Trait.REPEATS, Trait.UNBROKEN, Trait.EARLY_EXIT})
