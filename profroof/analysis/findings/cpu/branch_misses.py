"""Branches that the core cannot predict."""

from profroof.analysis.findings.evidence import TimedCode
from profroof.analysis.findings.modelled import ModelledCode, ranged
from profroof.analysis.findings.rule import (
    CLEAR,
    LEAST_GAIN,
    NEEDS_TRACE,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.roofline import time_parts
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run.modelled import Part, Remedy, Seen

RULE = Rule("branch-misses", Cause, NEEDS_TRACE, spares_brief_kernels=True)

# Of its branches and indirect jumps; and of its mispredictions, those that are not of a loop's end.
_LEAST_MISSED_SHARE, _LEAST_INNER_SHARE = 0.01, 1 / 3
# Where no select pays, those must take this share of the model's time.
_LEAST_COST = 0.3


class Mispredictions(Slowdown, frozen=True):
    count: float
    missed_share: float
    time_share: float
    is_of_targets: bool

    def statement(self) -> Statement:
        what = "indirect jumps and calls" if self.is_of_targets else "branches"
        remedy = (
            "Sort or group the objects by their kind, so that the same target comes many times in a row."
            if self.is_of_targets
            else "Replace the branch by a select, arithmetic or a table, or sort the data by its outcome."
        )
        if not self.saving.is_promised:
            remedy = (
                "A select would cost what it saves. Sort the data by the branch's outcome, or list the items"
                " that pass the test first, and then work on those."
            )
        return Statement(
            f"About {units.with_prefix(self.count, '').strip()} of its {what} are mispredicted, which takes"
            f" {units.percent(self.time_share)} of its time.",
            remedy,
            {"mispredictions": self.count, "mispredicted_share": self.missed_share},
        )


@RULE.on(ModelledCode, order=5)
def _check(code: ModelledCode) -> Outcome:
    missed, targets = code.seen(Seen.MISPREDICTIONS), code.seen(Seen.MISPREDICTED_TARGETS)
    share = missed / max(code.seen(Seen.BRANCHES) + targets, 1)
    inner = 1 - code.seen(Seen.MISPREDICTED_EXITS) / max(missed, 1)
    if share < _LEAST_MISSED_SHARE or inner < _LEAST_INNER_SHARE or code.toolchain.is_installed:
        return CLEAR
    gain, cost = code.gain(Remedy.BRANCHLESS), inner * code.share(Part.BRANCHES)
    saving = code.unpromised(cost) if gain < LEAST_GAIN and cost >= _LEAST_COST else code.saving(gain)
    return Mispredictions(missed, share, code.share(Part.BRANCHES), 2 * targets > missed, saving=saving)


@RULE.on(TimedCode)
def _in_callees(code: TimedCode) -> Outcome | None:
    """The wait after a mispredicted call falls on the function that it should have gone to."""
    targets = time_parts.seen(code.scope, Seen.MISPREDICTED_TARGETS)
    reached = {
        index: (share * callee.timing.seconds, time_parts.saved_share(callee, Remedy.BRANCHLESS))
        for index, share, callee in code.callees
        if callee.timing
        and share * time_parts.seen(callee, Seen.MISPREDICTIONS) < targets / len(code.callees)
    }
    seconds, saved = sum(each for each, _ in reached.values()), sum(a * b for a, b in reached.values())
    missed = targets / max(time_parts.seen(code.scope, Seen.CALLS), targets, 1)
    if not 0 < saved < seconds or missed < _LEAST_MISSED_SHARE:
        return None
    saving = ranged(seconds, seconds / (seconds - saved))
    return Mispredictions(targets, missed, saved / seconds, True, saving=saving, callees=frozenset(reached))
