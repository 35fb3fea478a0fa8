"""The one shape of a rule: evidence in; found, clear or unknown out.

A rule has a check for each kind of evidence that it can judge. A check gives None where it has nothing to
look at. What it finds is numbers, which `Found.statement` puts into words afterwards.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from profroof.analysis.findings import ranges
from profroof.analysis.findings.ranges import Range
from profroof.data.results.assessment import Location
from profroof.data.results.findings import Finding, Gain

# A cause is worth naming from this gain on.
LEAST_GAIN = 1.3
LEAST_SAVED_SHARE = 1 - 1 / LEAST_GAIN
_MOST_SAVED_SHARE = 0.9999


class Statement(NamedTuple):
    message: str
    remedy: str
    evidence: dict[str, float] | None = None


class Found(Struct, frozen=True, eq=False, kw_only=True):
    """A rule's subclass holds its numbers."""

    location: Location | None = None
    """Where to make the change."""
    gain: Gain | None = None

    def statement(self) -> Statement:
        raise NotImplementedError


class Saving(Struct, frozen=True):
    seconds: float
    most_seconds: float
    """What the roofs allow."""
    is_direct: bool = True
    """It is what the kernel now waits for, and not only a way to go faster."""
    low_seconds: float = 0.0
    high_seconds: float | None = None
    """The range that should hold the real saving. With no model of the remedy, it is all that is possible."""
    is_modelled: bool = False
    is_promised: bool = True
    """Otherwise it only ranks the cause, which gets no gain."""
    is_of_vectors: bool = False
    """One change to the build brings all such savings."""
    is_by_flags: bool = False

    @property
    def amounts(self) -> tuple[float, float, float, float]:
        """Expected, low, high and most."""
        high = self.most_seconds if self.high_seconds is None else self.high_seconds
        return self.seconds, self.low_seconds, high, self.most_seconds

    def with_amounts(self, seconds: float, low: float, high: float, most: float) -> "Saving":
        return replace(self, seconds=seconds, low_seconds=low, high_seconds=high, most_seconds=most)


class Slowdown(Found, frozen=True, kw_only=True):
    """A cause, with the time that its remedy saves."""

    overrules: ClassVar[bool] = False
    """The other causes in the code are not worth telling beside it."""
    saving: Saving
    callees: frozenset[int] = frozenset()
    """The functions whose time it is about, beside the kernel's own."""

    def with_gain(self, seconds: float, program_seconds: float | None) -> Self:
        """Takes the time that the saving is a part of."""
        if not self.saving.is_promised:
            return self
        saved, low, high, most = (min(each, _MOST_SAVED_SHARE * seconds) for each in self.saving.amounts)
        own = Range(*(seconds / (seconds - each) for each in (min(low, saved), saved, max(high, saved))))
        own = own.narrowed if self.saving.is_modelled else own
        at_most, whole, whole_at_most = max(seconds / (seconds - most), own.high), None, None
        if program_seconds:
            share = min(seconds / program_seconds, 1.0)
            whole = ranges.of_program(
                [(share, own)], is_by_flags=self.saving.is_by_flags, is_rough=not self.saving.is_modelled
            )
            whole_at_most = max(1 / (1 - share + share / at_most), whole.high)
        gain = Gain(
            **own._asdict(),
            at_most=at_most,
            program_expected=whole.expected if whole else None,
            program_low=whole.low if whole else None,
            program_high=whole.high if whole else None,
            program_at_most=whole_at_most,
            seconds_saved=saved,
            is_by_flags=self.saving.is_by_flags,
        )
        return replace(self, gain=gain)

    def with_saving(self, seconds: float, low: float, high: float, most: float) -> Self:
        return replace(self, saving=self.saving.with_amounts(seconds, low, high, most))


class Clear(Struct, frozen=True, eq=False):
    """The evidence rules it out."""


class Unknown(Struct, frozen=True, eq=False):
    reason: str
    """In whole sentences, of the kernel or the run."""


Outcome = Found | Clear | Unknown

CLEAR = Clear()
NO_TIME = Unknown("Its time is unknown.")
TOO_SHORT = Unknown("It is too short to time. Run it for 0.1 s or more.")
SHORT_LAUNCH = Unknown("Its launches are too short to time.")
MISMATCHED = Unknown("Its counts do not belong with its time.")
NO_COUNTS = Unknown("Its FLOPs or its DRAM traffic are unknown.")
NO_ROOFS = Unknown("It has no roofs to be judged by.")
NO_BOUND = Unknown("It takes a time and a bound, and one is unknown.")
NO_MIX = Unknown("Its mix of instructions is unknown. Only the tracer and Valgrind count that.")
NO_CEILING = Unknown("It does too little work, or its machine has no ceilings to judge it by.")
NO_BENCHMARK = Unknown("Its machine has no ceiling to judge it by.")
NO_ACCESSES = Unknown("The counters of its accesses were not collected.")
UNREAD = Unknown("It takes the code and the footprint of its loops, which only the tracer reads, on x86-64.")
NO_TRACE = Unknown("It takes a trace, which only the tracer makes, on x86-64.")
NO_WINDOW = Unknown("The windows of the trace met too little of it.")
UNSAMPLED = Unknown("It takes samples of the native program, and there are too few.")
UNSEEN_PART = Unknown("Much of it is in code that has no counts or no time of its own.")
UNTIMED_STALL = Unknown("Its accesses point to it, but only its time can tell whether they hold it up.")
UNTIMED_CHAIN = Unknown("Its loop is short, and only a trace can tell whether its chains overlap.")

NEEDS_COUNTS = "It takes counts, and there are none."
NEEDS_CPU_COUNTS = "It takes a kernel that was counted on a CPU."
NEEDS_TRACE = "It takes a kernel that the tracer has recorded."
NEEDS_GPU_KERNEL = "It takes a GPU kernel, and none was measured."
NEEDS_MODEL = "It takes `report --model FILE`, with a model that gives that figure."

_Evidence = TypeVar("_Evidence")
_Check = Callable[[_Evidence], Outcome | None]


@dataclass(eq=False)
class Rule:
    code: str
    """Scripts and gates rely on it."""
    kind: type[Finding]
    needs: str = "There is no kernel to judge."
    """What a gate says if the rule applies, and had nothing to look at."""
    tells_all: bool = False
    """Each of its checks has a finding of its own. Else the first speaks for all."""
    spares_brief_kernels: bool = False
    """Any program has unseen functions that are too short to time. Those fail no gate with it."""
    checks: list[tuple[type, int, _Check[Any]]] = field(default_factory=list)

    def on(
        self, evidence: type[_Evidence], order: int = 50
    ) -> Callable[[_Check[_Evidence]], _Check[_Evidence]]:
        """Adds a check. Findings are listed by its `order`, from 0 to 100, and causes by what they save."""

        def add(check: _Check[_Evidence]) -> _Check[_Evidence]:
            self.checks.append((evidence, order, check))
            return check

        return add

    def judges(self, *evidence: type) -> bool:
        return any(kind in evidence for kind, _, _ in self.checks)


Judgement = tuple[Rule, Outcome]
