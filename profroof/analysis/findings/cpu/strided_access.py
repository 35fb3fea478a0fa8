"""A loop that uses a small part of each line that it fetches."""

import math

from msgspec.structs import replace

from profroof.analysis.findings import remedies, vectors, walks
from profroof.analysis.findings.evidence import CodeEvidence
from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import (
    CLEAR,
    LEAST_GAIN,
    NEEDS_CPU_COUNTS,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.findings.toolchain import Toolchain
from profroof.analysis.roofline.costs import CHAIN
from profroof.data import units
from profroof.data.machine import L1
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Remedy, Trait

RULE = Rule("strided-access", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# The model has vectors of 16 bytes after an interchange. Wider ones add this power of what those gain.
_WIDER_POWER = 0.5


class Stride(remedies.Stall, frozen=True):
    line_share: float
    level: str
    fetched_bytes: float
    l1_bytes: float

    def statement(self) -> Statement:
        fetched, used = (units.with_prefix(each, "B") for each in (self.fetched_bytes, self.l1_bytes))
        return Statement(
            f"It uses {units.percent(self.line_share)} of each line that it strides through, and fetches"
            f" {fetched} from {self.level} for {used} of loads and stores.",
            "Interchange the loops, or store each field in an array of its own, so that the innermost loop"
            " walks memory in order.",
            {"line_share": self.line_share, "fetched_bytes": self.fetched_bytes},
        )


@RULE.on(CodeEvidence, order=10)
def _check(code: CodeEvidence) -> Outcome:
    costs = code.costs
    is_latency_bound = costs.known(quantities.CHASED_LOADS) or remedies.packed_scatter(costs)
    if is_latency_bound or not (packed := remedies.packed_stride(costs)):
        return CLEAR
    level = max(reversed(packed.spared_levels), key=costs.seconds_at)
    # An interchange also ends a chain, unless that chain hides the stride altogether.
    is_felt = costs.throughput_seconds > remedies.LEAST_CHAIN_SHARE * costs.chain_seconds
    saving = remedies.of_stall(code, packed.after.without(*CHAIN) if is_felt else packed.after, level)
    share = packed.used_bytes / packed.line_bytes
    return Stride(share, level, costs.fetched(level), costs.traffic(L1), saving=saving)


class ModelledStride(Slowdown, frozen=True):
    line_share: float
    level: str
    fetched_bytes: float
    time_share: float
    toolchain: Toolchain

    def statement(self) -> Statement:
        index = "first" if self.toolchain.language == "fortran" else "last"
        remedy = (
            "Store the arrays that it is given so that the axis which it works along is the contiguous one."
            if self.toolchain.is_installed
            else f"Interchange the loops so that the innermost one runs over the {index} index, or tile them"
            f" if"
            " two arrays disagree. For a structure, store each field in an array of its own."
        )
        message = "It walks down columns, one element at a time, where vectors need rows."
        if self.time_share >= walks.LEAST_MEMORY_SHARE and self.line_share < 1:
            message = (
                f"It uses {units.percent(self.line_share)} of each line that it strides through. Fetching"
                f" those, from as far as {self.level}, takes {units.percent(self.time_share)} of its time."
            )
        return Statement(
            message, remedy, {"line_share": self.line_share, "fetched_bytes": self.fetched_bytes}
        )


def _gain(code: ModelledCode) -> float:
    """An interchange also ends a chain, and lets the compiler vectorise. A new layout does neither."""
    if Trait.COLUMNS not in code.traits or code.toolchain.is_installed:
        return code.gain(Remedy.PACKED)
    scalar, narrow = code.gain(Remedy.INTERCHANGED), code.gain(Remedy.INTERCHANGED_VECTORS)
    if not code.toolchain.vectorizes:
        return scalar
    return narrow * math.pow(max(narrow / scalar, 1.0), _WIDER_POWER * code.toolchain.has_wide_target)


def is_cause(code: ModelledCode) -> bool:
    is_felt = walks.strides(code) and walks.memory_share(code) >= walks.LEAST_MEMORY_SHARE
    # Columns that stay in L1 cost nothing to fetch, but they keep the loop scalar.
    bars_vectors = Trait.COLUMNS in code.traits and _gain(code) >= vectors.gain(code)
    is_padding_enough = walks.only_conflicts(code) and _gain(code) < LEAST_GAIN * code.gain(Remedy.PACKED)
    return (is_felt or bars_vectors) and not is_padding_enough and _gain(code) >= LEAST_GAIN


@RULE.on(ModelledCode, order=10)
def _of_model(code: ModelledCode) -> Outcome:
    if not is_cause(code):
        return CLEAR
    level = walks.level(code)
    return ModelledStride(
        walks.line_share(code),
        level,
        code.scope.level_bytes[level].fetched,
        walks.memory_share(code),
        code.toolchain,
        # A new layout for a library's arguments changes all the code that uses them.
        saving=replace(
            code.saving(_gain(code), moves_less=True), is_promised=not code.toolchain.is_installed
        ),
    )
