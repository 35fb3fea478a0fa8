"""What the rules make of a piece of code, and how that adds up over the pieces of a larger one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from profroof.analysis.findings import catalogue
from profroof.analysis.findings.rule import LEAST_GAIN, Rule, Slowdown, Unknown
from profroof.data.results.assessment import Location

# What is unknown of a part with this share is unknown of the whole. It is small, as a stall that the counts
# do not show can make the part take many times as long.
_NOTABLE_SHARE = 0.05
# What a saving that cannot be promised weighs beside one that can.
_UNPROMISED = 0.5

Causes = dict[Rule, Slowdown]


class Breakdown(NamedTuple):
    """Each rule that is neither named nor unknown is clear."""

    seconds: float
    """What the causes save is a part of this."""
    causes: Causes
    """However little they gain, since those of several loops add up."""
    unknown: dict[Rule, Unknown]

    @property
    def named(self) -> Causes:
        """The likeliest first."""
        ranked = sorted(
            self._with_vectors_together().items(),
            key=lambda each: (not each[1].saving.is_direct, -each[1].saving.seconds),
        )
        return {rule: each for rule, each in ranked if self._gains_enough(each)}

    def _gains_enough(self, cause: Slowdown) -> bool:
        return self.seconds >= LEAST_GAIN * (self.seconds - cause.saving.seconds)

    def _with_vectors_together(self) -> Causes:
        """Vectors for one loop come to its neighbours too, which alone would not be worth naming. The flags
        that a chain needs include all the others'."""
        kin = {
            rule: each
            for rule, each in self.causes.items()
            if each.saving.is_of_vectors and each.saving.is_promised
        }
        if len(kin) < 2:
            return self.causes
        named = [rule for rule, each in kin.items() if self._gains_enough(each)]
        chain = next((rule for rule in named if kin[rule].saving.is_direct), None)
        first = chain or max(kin, key=lambda rule: kin[rule].saving.seconds)
        total = _summed([each for rule, each in kin.items() if chain or rule is first or rule not in named])
        return self.causes | {first: kin[first].with_saving(*total.saving.amounts)}

    def scaled(self, share: float) -> "Breakdown":
        causes = {
            rule: each.with_saving(*(share * amount for amount in each.saving.amounts))
            for rule, each in self.causes.items()
        }
        return Breakdown(share * self.seconds, causes, self.unknown)


def of_evidence(seconds: float, evidence: object, location: Location) -> Breakdown:
    judged = catalogue.judged(evidence)
    return Breakdown(
        seconds,
        {
            rule: replace(each, location=each.location or location)
            for rule, each in judged
            if isinstance(each, Slowdown)
        },
        {rule: each for rule, each in judged if isinstance(each, Unknown)},
    )


def joined(seconds: float, parts: Iterable[Breakdown]) -> Breakdown:
    causes: list[Causes] = []
    unknown: dict[Rule, Unknown] = {}
    for part in parts:
        causes.append(part.causes)
        if part.seconds >= _NOTABLE_SHARE * seconds:
            unknown = part.unknown | unknown
    return Breakdown(seconds, added(causes), unknown)


def added(parts: Iterable[Causes]) -> Causes:
    """One for each rule, with the numbers of the part that has most to gain."""
    by_rule: defaultdict[Rule, list[Slowdown]] = defaultdict(list)
    for part in parts:
        for rule, cause in part.items():
            by_rule[rule].append(cause)
    return {rule: _summed(causes) for rule, causes in by_rule.items()}


def _summed(causes: list[Slowdown]) -> Slowdown:
    """A promise has no part in it that cannot be promised."""
    first = max(
        causes, key=lambda each: each.saving.seconds * (1 if each.saving.is_promised else _UNPROMISED)
    )
    savings = [each.saving for each in causes if each.saving.is_promised or not first.saving.is_promised]
    return first.with_saving(*map(sum, zip(*(each.amounts for each in savings), strict=True)))
