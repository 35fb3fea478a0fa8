"""What rules get to see. Each class is one kind of subject."""

import re

from msgspec import Struct

from profroof.analysis.findings.rule import (
    NO_CEILING,
    NO_COUNTS,
    NO_MIX,
    NO_ROOFS,
    NO_TIME,
    SHORT_LAUNCH,
    TOO_SHORT,
    Found,
    Unknown,
)
from profroof.analysis.findings.toolchain import Toolchain
from profroof.analysis.profile import Profile
from profroof.analysis.profile.calls import LibraryUse
from profroof.analysis.profile.scope import ScopeProfile, ScopeTiming
from profroof.analysis.roofline.benchmarks import Benchmarks
from profroof.analysis.roofline.ceilings import Matched
from profroof.analysis.roofline.costs import Costs
from profroof.analysis.roofline.demand import Demand
from profroof.analysis.roofline.time_parts import OPERATING_SYSTEM, Host, TimeAccount
from profroof.data.machine import DRAM, Machine
from profroof.data.results.assessment import Assessment, InstructionPoint, RooflinePosition
from profroof.data.results.quality import Qualities
from profroof.data.results.report import JobReport, RunReport
from profroof.data.run import quantities
from profroof.data.workload import Inference, Work

# Faults on so many times as much memory as is in use show that some is mapped again and again.
_PAGE_BYTES, _REFAULTS = 4096, 3
_PARALLEL_SHARE = 0.2
_BRK, _FREES = re.compile(r"_*s?brk"), re.compile(r"free|delete|dealloc")
# For each page fault, whose own time a host can multiply.
_TRIMMING_SECONDS = 3e-8


class Conditions(Struct, frozen=True, kw_only=True):
    """What holds for all kernels of a run."""

    profile: Profile
    machines: list[Machine]
    """The CPUs that its kernels are set against."""
    program_seconds: float | None
    was_sampled: bool
    has_counters: bool
    finished_collectors: frozenset[str]
    queued_share: float
    """Of the time that threads were ready to run, how much they had no CPU."""
    passes_differ: Found | None
    times_are_whole: bool
    is_as_timed: bool
    """The times belong with these machines and with the simulated caches."""


class RunEvidence(Struct, frozen=True, kw_only=True):
    conditions: Conditions
    variation: Found | None
    """Of the whole program's work."""
    has_gpu_kernels: bool


class JobEvidence(Struct, frozen=True, kw_only=True):
    conditions: Conditions
    job: JobReport


class CpuEvidence(Struct, frozen=True, kw_only=True):
    conditions: Conditions
    scope: ScopeProfile
    seconds: float | None
    """The time that the counts may be divided by."""
    timing: ScopeTiming | None
    """None if it is too short to judge by."""
    is_too_short: bool
    counts_are_finished: bool
    variation: Found | None
    benchmarks: Benchmarks | None
    demand: Demand
    bound: Demand | None
    """That Demand, if enough of it is known."""
    matched: Matched | None
    has_cause: bool = False
    account: TimeAccount | None = None
    """Of its time, where the run has a trace."""

    @property
    def no_timing(self) -> Unknown:
        return TOO_SHORT if self.is_too_short else NO_TIME

    @property
    def no_bound(self) -> Unknown:
        return NO_ROOFS if self.scope.flops and DRAM in self.scope.level_bytes else NO_COUNTS

    @property
    def no_ceiling(self) -> Unknown:
        if self.scope.flops and self.scope.flops.origin != "counted":
            return NO_MIX
        return NO_CEILING if self.bound else self.no_bound

    @property
    def has_counts(self) -> bool:
        return bool(self.scope.flops or self.scope.level_bytes)


class CodeEvidence(Struct, frozen=True, kw_only=True):
    """One loop, or one function with no loop, whose mix is known but which has no trace."""

    costs: Costs
    seconds: float
    """The part of its time that the code itself ran or, unless it `is_timed`, that of its ceilings."""
    is_timed: bool
    is_outer_loop: bool


class UnreadCode(Struct, frozen=True, kw_only=True):
    """Such code, if a chain or a stride in it would not be known."""

    costs: Costs
    is_fast: bool
    """It was timed near its ceiling, so nothing holds it up."""


class ProgramFacts(Struct, frozen=True, kw_only=True):
    """What the causes of one kernel need to know of the others."""

    seconds: float | None = None
    threads: int = 1
    """Of the kernels that run in parallel, if those have a notable share of the work."""
    has_trace: bool = True
    trims: bool = False
    """malloc keeps giving the top of its heap back, which shows as time in `brk` under `free`."""

    @classmethod
    def of(cls, profile: Profile, seconds: float | None, *, has_trace: bool) -> "ProgramFacts":
        scopes, passes = profile.run.scopes, profile.timed_passes

        def of_functions(quantity: str) -> dict[int, float]:
            found = profile.by_scope(quantity, passes).items()
            return {at: value / len(passes) for at, value in found if scopes[at].kind == "function"}

        times, threads = of_functions(quantities.SECONDS), of_functions(quantities.THREADS)
        work = {at: each * threads.get(at, 1) for at, each in times.items()}
        parallel = {at: each for at, each in work.items() if threads.get(at, 1) >= 2}
        is_parallel = (
            not profile.run.job
            and parallel
            and sum(parallel.values()) >= _PARALLEL_SHARE * sum(work.values())
        )
        # From few bursts a footprint can be many times too large, so only what they saw of it counts.
        footprints = profile.first_totals(quantities.FOOTPRINT_BYTES)
        largest = max(footprints, key=footprints.__getitem__, default=0)
        in_use = footprints.get(largest, 0.0) - (profile.error(largest, quantities.FOOTPRINT_BYTES) or 0.0)
        faults = sum(of_functions(quantities.PAGE_FAULTS).values())
        in_brk = sum(
            use.seconds
            for at, uses in profile.calls.uses.items()
            for use in uses
            if scopes[at].kind == "function"
            and _BRK.fullmatch(scopes[use.callee].name)
            and _FREES.search(use.entry)
        )
        return cls(
            seconds=seconds,
            threads=round(threads[max(parallel, key=parallel.__getitem__)]) if is_parallel else 1,
            has_trace=has_trace,
            trims=_PAGE_BYTES * faults > _REFAULTS * in_use and in_brk > _TRIMMING_SECONDS * faults,
        )


class TimedCode(Struct, frozen=True, kw_only=True):
    """A function or a loop that has a time, with what it calls."""

    scope: ScopeProfile
    account: TimeAccount
    host: Host = Host()
    program: ProgramFacts = ProgramFacts()
    toolchain: Toolchain = Toolchain()
    uses: list[tuple[LibraryUse, ScopeProfile]] = []
    """Each with the function that had the time."""
    callees: list[tuple[int, float, ScopeProfile]] = []
    """The user's own that it calls directly: the index of each, and the share of it that belongs here."""

    @property
    def refaults(self) -> bool:
        values = self.scope.values
        faulted = _PAGE_BYTES * values.get(quantities.PAGE_FAULTS, 0.0)
        return faulted > _REFAULTS * values.get(quantities.FOOTPRINT_BYTES, faulted)

    @property
    def fault_seconds(self) -> float:
        in_calls = min(self.scope.values.get(quantities.SYSTEM_CALL_SECONDS, 0.0), self.account.seconds)
        faulting = self.account.parts.get(OPERATING_SYSTEM, 0.0) - in_calls
        return (
            faulting / self.host.running_share
            if self.scope.values.get(quantities.PAGE_FAULTS) and faulting > 0
            else 0.0
        )

    @property
    def whole_seconds(self) -> float:
        return self.account.seconds + sum(each.seconds for each, _ in self.uses)


class LoopSequence(Struct, frozen=True, kw_only=True):
    """A function that is mostly its loops."""

    costs: Costs
    loops: list[ScopeProfile]
    seconds: float


class GpuEvidence(Struct, frozen=True, kw_only=True):
    scope: ScopeProfile
    roofs: Machine | None
    roofline: RooflinePosition
    demand: Demand
    """At its ceilings."""
    instructions: InstructionPoint | None
    quality: Qualities
    has_cause: bool = False

    @property
    def seconds(self) -> float | None:
        return self.scope.timing.seconds if self.scope.timing else None

    @property
    def no_timing(self) -> Unknown | None:
        return SHORT_LAUNCH if self.quality.is_too_short else None if self.seconds else NO_TIME


class ModelEvidence(Struct, frozen=True, kw_only=True):
    work: Work
    machine: Machine
    roofline: RooflinePosition


class InferenceEvidence(Struct, frozen=True):
    inference: Inference


class ModelAndMeasurement(Struct, frozen=True, kw_only=True):
    kernel: Assessment
    model: Assessment
    run: RunReport
    tolerance: float
