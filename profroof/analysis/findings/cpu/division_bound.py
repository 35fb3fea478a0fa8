"""A loop that waits for the divider."""

from msgspec.structs import replace

from profroof.analysis.findings import remedies, vectors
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
from profroof.analysis.findings.toolchain import ROUNDING
from profroof.analysis.roofline import ceilings
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import Part, Remedy, Seen

RULE = Rule("division-bound", Cause, NEEDS_CPU_COUNTS, spares_brief_kernels=True)

# Of the model's time.
_LEAST_DIVIDER_SHARE = 0.2
# Sharing ends some of the divides, and gains about this power of what ending all would.
_SHARING_POWER = 0.6
# Divides for each iteration, on average.
_SEVERAL = 1.5


class BusyDivider(Slowdown, frozen=True):
    divides_and_roots: float
    """0 where integers are divided."""
    share: float
    is_timed: bool

    def statement(self) -> Statement:
        count = units.with_prefix(self.divides_and_roots, "").strip()
        what = f"{count} divides and roots" if self.divides_and_roots else "integer divides"
        share = remedies.of_time(self.share, is_timed=self.is_timed)
        return Statement(
            f"Its {what} keep the divider busy for {share}.",
            "Multiply by a reciprocal that is computed once, share one divide among several terms, or compare"
            " squares.",
            {"divides_and_roots": self.divides_and_roots},
        )


@RULE.on(CodeEvidence, order=30)
def _check(code: CodeEvidence) -> Outcome:
    costs = code.costs
    slow = sum(flops for kind, flops in costs.mix.flops.items() if kind.operation in ceilings.SLOW_OPERATIONS)
    if not (slow or costs.known(quantities.DIVIDER_CYCLES)):
        return CLEAR
    after = costs.without(quantities.DIVIDER_CYCLES).with_flops(ceilings.multiplied(costs.mix.flops))
    share = min(costs.throughput_seconds / code.seconds, 1)
    return BusyDivider(slow, share, code.is_timed, saving=remedies.saving(code, after))


@RULE.on(UnreadCode)
def _unread(code: UnreadCode) -> Outcome | None:
    return None if code.is_fast else UNREAD


class ModelledDivider(Slowdown, frozen=True):
    divides_and_roots: float
    integer_divides: float
    repeated_share: float
    """Of its divides, those by a divisor that it has divided by before; 0 unless that is worth a change."""
    share: float
    fast_math: str | None

    def statement(self) -> Statement:
        is_integer = self.integer_divides > self.divides_and_roots
        count = units.with_prefix(max(self.divides_and_roots, self.integer_divides), "").strip()
        what = "integer divides" if is_integer else "divides and roots"
        message = f"Its {count} {what} take {units.percent(self.share)} of its time."
        remedy = f"Share one divide among several terms, or compare squares in place of roots. {ROUNDING}"
        if not self.saving.is_promised:
            how = "Where the same operands come again, keep the roots or the reciprocals in an array."
            remedy = f"{how} Floats take less time than doubles. {ROUNDING}"
        if self.repeated_share:
            message += (
                f" {units.percent(self.repeated_share)} of the divides are by a divisor that came before."
            )
            flag = f", or let {self.fast_math} do that" if self.fast_math else ""
            remedy = f"Compute each reciprocal once and multiply by it{flag}. {ROUNDING}"
        if is_integer:
            remedy = (
                "Make the divisor a constant or a power of two, or keep a counter in place of the remainder."
            )
        return Statement(message, remedy, {"divides_and_roots": self.divides_and_roots})


@RULE.on(ModelledCode, order=30)
def _of_model(code: ModelledCode) -> Outcome:
    share, divides, integers = (
        code.share(Part.DIVIDER),
        code.seen(Seen.DIVIDES),
        code.seen(Seen.INTEGER_DIVIDES),
    )
    if share < _LEAST_DIVIDER_SHARE or code.toolchain.is_installed:
        return CLEAR
    gain = code.gain(Remedy.RECIPROCALS)
    repeated = (
        min(code.seen(Seen.KNOWN_DIVISORS) / max(divides + integers, 1), 1.0) if gain >= LEAST_GAIN else 0.0
    )
    gain = gain if repeated else code.gain(Remedy.NO_DIVIDES) ** _SHARING_POWER
    # Vectors share the divider too, and come first where they gain more, unless the user has ruled them out.
    is_direct = vectors.gain(code) < LEAST_GAIN * gain or code.toolchain.may_forbid_vectors
    # One divide to an iteration or a root has none to share with. A root can only go if it is compared.
    iterations = max(code.seen(Seen.ITERATIONS), code.seen(Seen.ROOTS))
    are_several = divides > 0 and divides >= _SEVERAL * iterations
    can_go = repeated or integers or are_several or 2 * code.seen(Seen.COMPARED_ROOTS) > code.seen(Seen.ROOTS)
    saving = replace(
        code.saving(gain, is_direct=is_direct),
        is_promised=bool(can_go),
        is_by_flags=bool(repeated and divides and code.toolchain.fast_math),
    )
    slow = divides + code.seen(Seen.ROOTS)
    return ModelledDivider(slow, integers, repeated, share, code.toolchain.fast_math, saving=saving)
