"""A time that is uncertain, or that other work or our own counting made longer."""

from typing import Literal

from profroof.analysis.findings.caveats.too_short import MARK_OUTSIDE
from profroof.analysis.findings.evidence import Conditions, CpuEvidence, GpuEvidence, RunEvidence
from profroof.analysis.findings.rule import CLEAR, Found, Outcome, Rule, Statement, Unknown
from profroof.data import units
from profroof.data.results.findings import Caveat
from profroof.data.run import quantities

RULE = Rule("noisy-timing", Caveat)
# As in pyperf, which calls a benchmark unstable from here.
_NOISE_SHARE = 0.1
_MOST_COUNTING_SHARE = 0.05
MEASURE_AGAIN = "Record again on a quiet machine, with --repeat 5 or a longer run."
_NO_SPREAD = Unknown("It was timed once, and nothing tells how steady that time is.")
TIMED_ONCE = Unknown("Nsight Compute times a run once, which says nothing of the noise between runs.")


class UncertainTime(Found, frozen=True):
    share: float
    source: Literal["repeats", "markers", "samples"]
    repeats: int = 1

    def statement(self) -> Statement:
        share = units.percent(self.share)
        message, remedy = {
            "repeats": (f"Its time varies by {share} over {self.repeats} repeats.", MEASURE_AGAIN),
            "markers": (f"Markers leave its time uncertain by {share}.", MARK_OUTSIDE),
            "samples": (f"Sampling leaves its time uncertain by {share}.", MEASURE_AGAIN),
        }[self.source]
        return Statement(message, remedy, {"spread": self.share})


class SlowedByCounting(Found, frozen=True):
    """The bound can be several times too high, so it is never taken off the time."""

    share: float
    seconds: float

    def statement(self) -> Statement:
        return Statement(
            f"Up to {units.percent(self.share)} of its time went on counting, which slows tiny calls,"
            " short loops and cold code. Its counts hold, and its rates may be too low.",
            "If the program is safe to run again, record with --rerun, which times a native run.",
            {"counting_share": self.share, "counting_seconds": self.seconds},
        )


class StarvedOfCpu(Found, frozen=True):
    share: float

    def statement(self) -> Statement:
        return Statement(
            f"The program's threads spent {units.percent(self.share)} of their time queued for a CPU:"
            " the machine was busy, or has fewer CPUs than the program has threads.",
            MEASURE_AGAIN,
            {"queued_share": self.share},
        )


class BesideAnother(Found, frozen=True):
    def statement(self) -> Statement:
        return Statement(
            "The machine was busy: another recording ran at the same time, and shared its memory.",
            "Record one program at a time.",
        )


def is_starved(conditions: Conditions) -> bool:
    return conditions.queued_share > _NOISE_SHARE


@RULE.on(CpuEvidence, order=80)
def on_cpu(kernel: CpuEvidence) -> Outcome:
    scope, timing = kernel.scope, kernel.timing
    if timing is None:
        return kernel.no_timing
    if (repeats := timing.repeats) and repeats.stdev > _NOISE_SHARE * timing.seconds:
        return UncertainTime(repeats.stdev / timing.seconds, "repeats", len(repeats.values))
    added = scope.values.get(quantities.COUNTING_SECONDS, 0.0)
    if timing.error > max(_NOISE_SHARE * timing.seconds, 2 * added):
        return UncertainTime(
            timing.error / timing.seconds, "markers" if scope.kind == "region" else "samples"
        )
    if added > _MOST_COUNTING_SHARE * timing.seconds:
        return SlowedByCounting(min(added / timing.seconds, 1.0), added)
    if is_starved(kernel.conditions):
        return StarvedOfCpu(kernel.conditions.queued_share)
    tells_spread = timing.error or repeats or timing.samples or quantities.QUEUED_SECONDS in scope.values
    return CLEAR if tells_spread or scope.kind != "program" else _NO_SPREAD


@RULE.on(GpuEvidence)
def _on_gpu(_: GpuEvidence) -> Outcome:
    return TIMED_ONCE


@RULE.on(RunEvidence, order=30)
def _of_run(run: RunEvidence) -> Outcome | None:
    """Only its kernels can clear a run."""
    if is_starved(run.conditions):
        return StarvedOfCpu(run.conditions.queued_share)
    passes = run.conditions.profile.run.passes
    return BesideAnother() if any(each.settings.get("beside_another") for each in passes) else None
