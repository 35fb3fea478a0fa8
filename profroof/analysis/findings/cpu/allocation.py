"""Time in the allocator, and in the page faults that its trimming of the heap brings back."""

from msgspec.structs import replace

from profroof.analysis.findings import libraries
from profroof.analysis.findings.evidence import TimedCode
from profroof.analysis.findings.modelled import ended
from profroof.analysis.findings.rule import (
    CLEAR,
    NEEDS_CPU_COUNTS,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.profile.calls import LibraryUse
from profroof.analysis.profile.scope import ScopeProfile
from profroof.analysis.roofline import time_parts
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run import quantities

RULE = Rule("allocation", Cause, NEEDS_CPU_COUNTS)

# Of that time, what is saved: at least, usually and at most. Memory that is used again may stay in a cache.
_SAVINGS = 0.5, 0.95, 1.3


class Allocations(Slowdown, frozen=True):
    used: libraries.Used
    language: str | None

    def statement(self) -> Statement:
        how = {
            "c++": " Keep containers outside the loop, and reserve their size.",
            "fortran": " Look for automatic arrays and array temporaries, which -Warray-temporaries shows.",
        }
        return Statement(
            f"It spends {units.percent(self.used.share)} of its time allocating and freeing, most of all in"
            f" {self.used.entry}.",
            f"Allocate once, and use that memory again.{how.get(self.language or '', '')}",
            {"library_seconds": self.used.seconds},
        )


class Trimming(Slowdown, frozen=True):
    faults: float
    seconds: float
    share: float

    def statement(self) -> Statement:
        return Statement(
            f"malloc gives freed memory back to Linux and takes it again, so it has {self.faults:,.0f} page"
            f" faults. Those and the allocator take {units.percent(self.share)} of its time.",
            "Run it with MALLOC_TRIM_THRESHOLD_=1000000000 MALLOC_MMAP_THRESHOLD_=1000000000, or allocate its"
            " arrays once.",
            {"page_faults": self.faults, "library_seconds": self.seconds},
        )


@RULE.on(TimedCode, order=10)
def _check(code: TimedCode) -> Outcome:
    def is_its_own_work(use: LibraryUse, callee: ScopeProfile) -> bool:
        """Not where it is the first to touch a heap that grows, as some code would have to."""
        if not libraries.allocates(use, callee):
            return False
        seconds = callee.timing.seconds if callee.timing else 0.0
        own = replace(code, scope=callee, account=time_parts.account(callee, seconds, 0.0, code.host))
        return code.program.trims or 2 * own.fault_seconds <= seconds

    used, whole = libraries.used(code, is_its_own_work), code.whole_seconds
    faulting = code.fault_seconds
    if code.program.trims and (faulting or used):
        seconds = faulting + (used.seconds if used else 0.0)
        count, callees = (
            code.scope.values.get(quantities.PAGE_FAULTS, 0.0),
            used.callees if used else frozenset(),
        )
        if 2 * faulting > seconds or _is_in_linux(code):
            return Trimming(
                count, seconds, seconds / whole, saving=ended(whole, seconds, *_SAVINGS), callees=callees
            )
    # Unmapping large blocks belongs with their page faults.
    if not used or (faulting > used.seconds and _is_in_linux(code)):
        return CLEAR
    saving = ended(whole, used.seconds, *_SAVINGS)
    return Allocations(
        used, code.toolchain.language, saving=saving, location=used.location, callees=used.callees
    )


def _is_in_linux(code: TimedCode) -> bool:
    used = libraries.used(code, libraries.allocates)
    mapping = libraries.used(code, libraries.maps)
    return bool(used and mapping and 2 * mapping.seconds > used.seconds)
